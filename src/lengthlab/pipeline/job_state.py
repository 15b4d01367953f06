"""What a job tells `lengthlab status`: that it runs, how far it is, or why it failed."""

import errno
import fcntl
import logging
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from lengthlab.storage import read_json, write_json
from lengthlab.store.digests import fingerprint_of

DISK_IS_FULL = "the disk is full; free some space and run again"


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
        """The states of the jobs that run or have failed."""
        return [cls(folder, note.stem) for note in sorted(folder.glob("jobs/*.json"))]

    @property
    def lock(self) -> FileLock:
        return FileLock(self._lock_file)

    @property
    def _lock_file(self) -> Path:
        return self.folder / "locks" / self.key

    @property
    def _note(self) -> Path:
        return self.folder / "jobs" / f"{self.key}.json"

    @property
    def is_running(self) -> bool:
        return self._note.exists() and is_locked(self._lock_file)

    @property
    def _full_disk_mark(self) -> Path:
        """An empty file, which a full disk still has room for."""
        return self._note.with_suffix(".full")

    def read(self) -> dict[str, Any]:
        """The job's note. It is empty if the job has not begun, or has succeeded."""
        try:
            note = read_json(self._note)
        except FileNotFoundError:
            note = {}
        if self._full_disk_mark.exists():
            note["failure"] = f"{note.get('title', 'a job')} failed: {DISK_IS_FULL}"
        return note

    def begin(self, failure: str, title: str = "a job") -> None:
        """Note that it runs. `failure` is what to say if it is never heard of again."""
        self._full_disk_mark.unlink(missing_ok=True)
        write_json(self._note, {"failure": failure, "title": title})

    def update(self, **news: Any) -> None:
        with suppress(OSError):  # A full disk must not stop the job here.
            write_json(self._note, {**self.read(), **news})

    def fail(self, failure: str) -> None:
        try:
            write_json(self._note, {"failure": failure})
        except OSError as error:
            if is_full_disk(error):
                with suppress(OSError):
                    self._full_disk_mark.touch()

    def succeed(self) -> None:
        self._note.unlink(missing_ok=True)


def is_locked(path: Path) -> bool:
    """Whether some process holds this FileLock. Asking needs no right to write."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def is_full_disk(error: BaseException) -> bool:
    """Whether a write failed for lack of space, a quota, or a limit on a file's size."""
    return getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class ProgressHandler(logging.Handler):
    """Notes each line that a job logs with the `seconds_left` that it expects, or None."""

    def __init__(self, state: JobState) -> None:
        super().__init__()
        self.state = state

    def emit(self, record: logging.LogRecord) -> None:
        if hasattr(record, "seconds_left"):
            ends = None if record.seconds_left is None else time.time() + record.seconds_left
            share_done = getattr(record, "share_done", 0)
            self.state.update(progress=record.getMessage(), ends=ends, share_done=share_done)
