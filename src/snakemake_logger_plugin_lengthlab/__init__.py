"""The console of a run: Snakemake's log without a block for each job, and with less progress.

Snakemake finds a logger plug-in by its package's name, and profiles/default asks for this one.
The log file under .snakemake/log/ keeps every line.
"""

import sys
import time
from contextlib import suppress
from io import TextIOWrapper
from logging import ERROR, WARNING, LogRecord
from typing import cast

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent

_ROUTINE_EVENTS = {
    LogEvent.WORKFLOW_STARTED,
    LogEvent.JOB_INFO,
    LogEvent.GROUP_INFO,
    LogEvent.JOB_STARTED,
    LogEvent.JOB_FINISHED,
}
_PROGRESS_LINES = 20
_PROGRESS_SECONDS = 60
_ANSI_COLOURS = {WARNING: 33, ERROR: 31}


class LogHandler(LogHandlerBase):
    """Prints Snakemake's lines. A dry run, --printshellcmds and --verbose get all of them."""

    writes_to_stream = True
    writes_to_file = False
    needs_rulegraph = False
    # Snakemake then supplies its own, so --quiet works and each line looks as usual.
    has_filter = False
    has_formatter = False

    def __post_init__(self) -> None:
        settings = self.common_settings
        self._shows_all = settings.dryrun or settings.printshellcmds or settings.verbose
        self._stream = cast(TextIOWrapper, sys.stdout if settings.stdout else sys.stderr)
        # A letter that the locale lacks would end Snakemake's logging thread.
        self._stream.reconfigure(errors="backslashreplace")
        self._has_colour = self._stream.isatty() and not settings.nocolor
        self._shown_step, self._shown_at = 0, time.monotonic()

    def emit(self, record: LogRecord) -> None:
        if not (self._shows_all or self._is_news(record)):
            return
        text = self.format(record)
        if text in ("", "None"):  # A job may have no shell command to show.
            return
        if getattr(record, "event", None) == LogEvent.JOB_INFO:
            text = f"\n{text}"
        if self._has_colour and record.levelno in _ANSI_COLOURS:
            text = f"\033[{_ANSI_COLOURS[record.levelno]}m{text}\033[0m"
        with suppress(BrokenPipeError):  # as in `snakemake --dry-run | head`
            self._stream.write(f"{text}\n")
            self._stream.flush()

    def _is_news(self, record: LogRecord) -> bool:
        """Progress is news at each twentieth of the jobs, or after a minute."""
        event = getattr(record, "event", None)
        if event != LogEvent.PROGRESS:
            return event not in _ROUTINE_EVENTS and record.msg != "Select jobs to execute..."
        step = _PROGRESS_LINES * vars(record)["done"] // max(1, vars(record)["total"])
        now = time.monotonic()
        if step == self._shown_step and now - self._shown_at < _PROGRESS_SECONDS:
            return False
        self._shown_step, self._shown_at = step, now
        return True
