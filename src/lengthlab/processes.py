"""Child processes that never outlive the command that started them."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def group_that_ends_with_us() -> Iterator[int]:
    """A new process group. Its leader kills it when the block ends, or this process does."""
    # `read` returns when the pipe closes, which the system sees to even after `kill -9`.
    watch = ["sh", "-c", "read _; kill -KILL 0"]
    with subprocess.Popen(watch, stdin=subprocess.PIPE, process_group=0) as leader:
        yield leader.pid
