"""A stand-in for `python` that has its slow imports behind it.

A tiny job spends most of its time on imports. So a server makes them once, and forks a process for
each call of the stand-in, with the caller's arguments, folder, environment and streams. In that
process `sys.executable` is the stand-in too, so Snakemake starts its jobs in the same way.

The process is no child of its caller: signals, limits and dropped privileges do not reach it. Nor
does a variable that is read at import, such as PYTHONPATH, unless the server was started with it.
"""

import atexit
import gc
import json
import os
import pkgutil
import runpy
import select
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import traceback
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

# Beside the whole library. torch imports _dynamo for its first optimiser.
_SLOW_IMPORTS = (
    "snakemake.cli",
    "snakemake.workflow",
    "snakemake.executors.local",
    "torch._dynamo",
    "seaborn",
    "matplotlib.backends.backend_agg",
    "matplotlib.backends.backend_pdf",
    "sacrebleu",
    "sacremoses",
)
# The workflow gives these to its jobs. One thread also makes it safe to fork.
_AS_IN_A_JOB = {
    **{f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS", "RAYON")},
    "PYTHONHASHSEED": "0",
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
}
_CLIENT = """
import json, os, socket, sys
address, *arguments = sys.argv[1:]
server = socket.socket(socket.AF_UNIX)
server.connect(address)
socket.send_fds(server, [b" "], [0, 1, 2])
server.sendall(json.dumps([arguments, os.getcwd(), dict(os.environ)]).encode() + b"\\n")
os._exit(server.recv(1)[0])
"""
_ENVIRONMENT = dict(os.environ)  # before any test has patched it


@cache
def warm_python(**variables):
    """The stand-in's path. Each set of extra environment variables has a server of its own."""
    folder = Path(tempfile.mkdtemp(prefix="warm-"))
    server = subprocess.Popen(
        [sys.executable, "-P", __file__, folder],
        cwd=folder,
        env=_ENVIRONMENT | _AS_IN_A_JOB | variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    atexit.register(server.communicate)  # It stops when its input closes.
    said = ""
    while not said.endswith("ready\n"):
        line = server.stdout.readline()
        assert line, f"the server did not start: {said}"
        said += line
    client = [sys.executable, "-I", "-S", "-c", _CLIENT, str(folder / "socket")]
    stand_in = folder / "python"
    stand_in.write_text(f'#!/bin/sh\nexec {shlex.join(client)} "$@"\n')
    stand_in.chmod(0o755)
    return str(stand_in)


def _import_everything():
    library = pkgutil.walk_packages(import_module("lengthlab").__path__, "lengthlab.")
    for name in (*_SLOW_IMPORTS, *(module.name for module in library)):
        if not name.endswith("__main__"):
            import_module(name)
    gc.freeze()  # Otherwise each process's first collection would copy all the shared pages.


def _serve(folder):
    """Fork for each caller, and send it the exit status. Only the forked processes return."""
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(folder / "socket"))
    listener.listen()
    print("ready", flush=True)
    callers = {}  # by the id of the process that works for each
    while True:
        ready, _, _ = select.select([sys.stdin, listener], [], [], 0.005 if callers else None)
        if sys.stdin in ready:
            shutil.rmtree(folder)
            os._exit(0)
        if listener in ready:
            caller, _ = listener.accept()
            if (process := os.fork()) == 0:
                return caller
            callers[process] = caller
        for process in list(callers):
            has_ended, status = os.waitpid(process, os.WNOHANG)
            if has_ended:
                with callers.pop(process) as caller, suppress(BrokenPipeError):
                    caller.send(bytes([os.waitstatus_to_exitcode(status) % 256]))


def _take_the_place_of(caller):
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
    return arguments


def _run(arguments):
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


def _main(folder):
    def leave():
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError):
                stream.flush()
        os._exit(status)

    _import_everything()
    caller = _serve(folder)
    sys.executable = str(folder / "python")
    # It runs after the program's own exit handlers, and saves taking the modules apart.
    atexit.register(leave)
    status = 1
    status = _run(_take_the_place_of(caller))


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
