"""What a job tells `lengthlab status`: that it runs, how far it is, or why it failed."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from lengthlab.artifacts.artifact import fingerprint_of
from lengthlab.storage import read_json, write_json


@dataclass(frozen=True)
class JobState:
    """A job holds its lock while it runs. Its note stays unless it succeeds."""

    folder: Path  # the run's .state
    key: str

    @classmethod
    def of(cls, folder: Path, output: Path | str) -> "JobState":
        return cls(folder, fingerprint_of(str(output)))

    @classmethod
    def all_in(cls, folder: Path) -> list["JobState"]:
        """Those of the jobs that run or have failed."""
        return [cls(folder, each.stem) for each in sorted(folder.glob("jobs/*.json"))]

    @property
    def lock(self) -> FileLock:
        return FileLock(self.folder / "locks" / self.key)

    @property
    def _note(self) -> Path:
        return self.folder / "jobs" / f"{self.key}.json"

    @property
    def is_running(self) -> bool:
        if not self._note.exists():
            return False
        try:
            with self.lock.acquire(blocking=False):
                return False
        except Timeout:
            return True

    def read(self) -> dict[str, Any]:
        """Empty if the job has not begun, or has succeeded."""
        try:
            return read_json(self._note)
        except FileNotFoundError:
            return {}

    def begin(self, failure: str) -> None:
        """`failure` is what to say if it is never heard of again."""
        write_json(self._note, {"failure": failure})

    def update(self, **news: Any) -> None:
        with suppress(OSError):  # A full disk must not hide the job's own error.
            write_json(self._note, {**self.read(), **news})

    def succeed(self) -> None:
        self._note.unlink(missing_ok=True)


class ProgressHandler(logging.Handler):
    """Notes each line that a job logs with the `seconds_left` that it expects, or None."""

    def __init__(self, state: JobState) -> None:
        super().__init__()
        self.state = state

    def emit(self, record: logging.LogRecord) -> None:
        if hasattr(record, "seconds_left"):
            ends = None if record.seconds_left is None else time.time() + record.seconds_left
            self.state.update(progress=record.getMessage(), ends=ends)
