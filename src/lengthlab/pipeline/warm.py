"""A stand-in for `python` that has its slow imports behind it.

A short job spends most of its time on imports. So a server makes them once, and forks a process for
each call of the stand-in, with the caller's arguments, folder, environment and streams. In that
process `sys.executable` is the stand-in too, so Snakemake starts its jobs in the same way.
"""

import atexit
import gc
import json
import os
import runpy
import select
import shlex
import socket
import subprocess
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

# What the jobs of any run import.
SLOW_IMPORTS = (
    *("snakemake.cli", "snakemake.workflow", "snakemake.executors.local"),
    *("lengthlab.pipeline.runner", "torch", "sacrebleu", "sacremoses", "seaborn"),
    *("matplotlib.backends.backend_agg", "matplotlib.backends.backend_pdf"),
)
# What the workflow tells its jobs, and they read as they start.
JOB_VARIABLES = {
    # A plug-in that loops over a set of words then sees the same order in every job.
    "PYTHONHASHSEED": "0",
    # Otherwise glibc returns each freed tensor to the system, and page faults take a tenth longer.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
}
# A process may fork only if it has started no threads, and has not opened CUDA to look for a card.
_SAFE_TO_FORK = {
    **{f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS", "RAYON")},
    "PYTORCH_NVML_BASED_CUDA_CHECK": "1",
}
# It goes to the socket's folder, as a socket's whole path may be too long to connect to.
_CLIENT = """
import json, os, socket, sys
call = [sys.argv[2:], os.getcwd(), dict(os.environ)]
os.chdir(sys.argv[1])
server = socket.socket(socket.AF_UNIX)
server.connect("socket")
socket.send_fds(server, [b" "], [0, 1, 2])
server.sendall(json.dumps(call).encode() + b"\\n")
os._exit((server.recv(1) or [1])[0])
"""


@contextmanager
def warm_python(
    modules: Iterable[str],
    environment: Mapping[str, str],
    under: Path | None = None,
    process_group: int | None = None,
) -> Iterator[str]:
    """Yield the path of a stand-in that has imported these modules. Its jobs have one thread."""
    with TemporaryDirectory(prefix="warm-", dir=under) as scratch:
        folder = Path(scratch).absolute()
        client = [sys.executable, "-I", "-S", "-c", _CLIENT, str(folder)]
        stand_in = folder / "python"
        stand_in.write_text(f'#!/bin/sh\nexec {shlex.join(client)} "$@"\n', encoding="utf-8")
        stand_in.chmod(0o755)
        # Some disks run no programs, and macOS's own libraries do not survive a fork.
        if sys.platform != "linux" or not os.access(stand_in, os.X_OK):
            yield sys.executable
            return
        with subprocess.Popen(
            [sys.executable, "-P", __file__, *modules],
            cwd=folder,
            env=JOB_VARIABLES | dict(environment) | _SAFE_TO_FORK,
            stdin=subprocess.PIPE,  # It stops when this closes.
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            process_group=process_group,
        ) as server:
            assert server.stdout
            # If it fails, as on a disk with no sockets, each job starts afresh.
            is_ready = any(line.endswith(b"ready\n") for line in server.stdout)
            yield str(stand_in) if is_ready else sys.executable


def _serve() -> socket.socket:
    """Fork for each caller, and send it the exit status. Only the forked processes return."""
    listener = socket.socket(socket.AF_UNIX)
    listener.bind("socket")
    listener.listen()
    print("ready", flush=True)
    callers: dict[int, socket.socket] = {}  # by the id of the process that works for each
    while True:
        ready, _, _ = select.select([0, listener.fileno()], [], [], 0.005 if callers else None)
        if 0 in ready:
            os._exit(0)
        if listener.fileno() in ready:
            caller, _ = listener.accept()
            if (process := os.fork()) == 0:
                return caller
            callers[process] = caller
        for process in list(callers):
            has_ended, status = os.waitpid(process, os.WNOHANG)
            if has_ended:
                with callers.pop(process) as caller, suppress(BrokenPipeError):
                    caller.send(bytes([os.waitstatus_to_exitcode(status) % 256]))


def _take_the_place_of(caller: socket.socket) -> list[str]:
    """Take on its streams, folder and environment, and return its arguments."""
    _, streams, _, _ = socket.recv_fds(caller, 1, 3)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    arguments, folder, environment = json.loads(caller.makefile().readline())
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    # As in a new interpreter, so that a draw that nobody seeded does not repeat.
    import_module("numpy").random.seed()
    import_module("torch").default_generator.seed()
    return list(arguments)


def _run(arguments: list[str]) -> int:
    """Do what `python` does with these arguments, and return the exit status."""
    try:
        match arguments:
            case ["-m", module, *rest]:
                sys.argv = [module, *rest]
                runpy.run_module(module, run_name="__main__", alter_sys=True)
            case ["-c", code, *rest]:
                sys.argv = ["-c", *rest]
                exec(code, {"__name__": "__main__"})
            case [script, *_]:
                sys.argv = arguments
                runpy.run_path(script, run_name="__main__")
    except SystemExit as stop:
        if isinstance(stop.code, int | None):
            return stop.code or 0
        print(stop.code, file=sys.stderr)
        return 1
    except Exception:
        traceback.print_exc()
        return 1
    return 0


def _main(modules: list[str]) -> None:
    def leave() -> None:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError):
                stream.flush()
        os._exit(status)

    for name in modules:
        import_module(name)
    gc.freeze()  # Otherwise each process's first collection would copy all the shared pages.
    stand_in = str(Path("python").absolute())
    caller = _serve()
    sys.executable = stand_in
    # It runs after the program's own exit handlers, and saves taking the modules apart.
    atexit.register(leave)
    status = 1
    status = _run(_take_the_place_of(caller))


if __name__ == "__main__":
    _main(sys.argv[1:])
