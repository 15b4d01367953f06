"""What a run shows on the console. Snakemake's own log file keeps every line."""

import logging
import time

# Snakemake's names for the events that it reports for every job.
_FOR_EACH_JOB = {"job_info", "group_info", "job_started", "job_finished", "workflow_started"}
_PROGRESS_LINES = 20
_PROGRESS_SECONDS = 60


class Calm(logging.Filter):
    """Leaves out each job's block, and shows progress at each twentieth, or after a minute."""

    def __init__(self) -> None:
        super().__init__()
        self._shown_step, self._shown_at = 0, time.monotonic()

    def filter(self, record: logging.LogRecord) -> bool:
        event = getattr(record, "event", None)
        if event == "progress":
            return self._is_news(vars(record)["done"], vars(record)["total"])
        return event not in _FOR_EACH_JOB and record.msg != "Select jobs to execute..."

    def _is_news(self, done: int, total: int) -> bool:
        step, now = _PROGRESS_LINES * done // max(1, total), time.monotonic()
        if step == self._shown_step and now - self._shown_at < _PROGRESS_SECONDS:
            return False
        self._shown_step, self._shown_at = step, now
        return True


class Outcome(logging.Filter):
    """Lets every line pass, and notes whether Snakemake ran all that it was asked for."""

    is_success = False

    def filter(self, record: logging.LogRecord) -> bool:
        if getattr(record, "event", None) == "progress":
            self.is_success = vars(record)["done"] == vars(record)["total"]
        elif str(record.msg).startswith("Nothing to be done"):
            self.is_success = True
        return True
