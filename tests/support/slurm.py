"""A real one-node SLURM on the loopback address, with four fake GPUs."""

import os
import shutil
import socket
import stat
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

# .ci/run puts the plugin here. Installed as usual, it would slow every other Snakemake call.
PLUGIN = Path(sys.prefix) / "slurm-plugin"


def why_unavailable():
    for program in ("slurmctld", "slurmd", "sbatch", "munged"):
        if not shutil.which(program):
            return f"SLURM is not installed (no {program})"
    if os.geteuid():
        return "starting SLURM needs root"
    return None if PLUGIN.is_dir() else "the SLURM plugin is not where .ci/run installs it"


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)
    return result


def _settings(folder):
    host = socket.gethostname().split(".")[0]
    with socket.socket() as first, socket.socket() as second:
        first.bind(("127.0.0.1", 0))
        second.bind(("127.0.0.1", 0))
        ports = first.getsockname()[1], second.getsockname()[1]
    return f"""\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser=root
SlurmdUser=root
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
GresTypes=gpu
JobCompType=jobcomp/filetxt
JobCompLoc={folder}/jobs.txt
NodeName={host} NodeAddr=127.0.0.1 CPUs=8 RealMemory=64000 Gres=gpu:4
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
PartitionName=main Nodes=ALL Default=YES State=UP
PartitionName=urgent Nodes=ALL PriorityTier=9 State=UP
"""


@contextmanager
def slurm_cluster():
    """Yields the environment that reaches it."""
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        for name in ("state", "spool", "bin"):
            (folder / name).mkdir()
        for index in range(4):
            os.mknod(folder / f"gpu{index}", stat.S_IFCHR | 0o666, os.makedev(1, 3))
        (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-3]\n")
        (folder / "slurm.conf").write_text(_settings(folder))
        # The plugin strips SLURM_CONF before its inner srun.
        wrapper = f'#!/bin/sh\nSLURM_CONF={folder}/slurm.conf exec {shutil.which("srun")} "$@"\n'
        (folder / "bin/srun").write_text(wrapper)
        (folder / "bin/srun").chmod(0o755)
        env = {
            **os.environ,
            "SLURM_CONF": f"{folder}/slurm.conf",
            "PATH": f"{folder}/bin:{os.environ['PATH']}",
            "PYTHONPATH": str(PLUGIN),
        }

        def start(*command):
            log = cleanup.enter_context((folder / f"{command[0]}.log").open("w"))
            daemon = cleanup.enter_context(
                subprocess.Popen(command, env=env, stdout=log, stderr=log)
            )
            cleanup.callback(daemon.terminate)

        subprocess.run(["mungekey", f"--keyfile={folder}/munge.key"], check=True)
        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        start("munged", "--force", "--foreground", f"--socket={folder}/munge.sock", *files)
        wait_for((folder / "munge.sock").exists, 30)
        start("slurmctld", "-D")
        start("slurmd", "-D")
        wait_for(
            lambda: (
                "idle" in subprocess.run(["sinfo"], env=env, capture_output=True, text=True).stdout
            ),
            60,
        )
        cleanup.callback(subprocess.run, ["scancel", "--me"], env=env)
        yield env
