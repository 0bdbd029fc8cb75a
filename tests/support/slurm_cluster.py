"""A real Slurm with one node and two made-up GPUs.

It has its own network, with loopback alone, and its own processes, which all end with it. Its
configuration and state are in one folder. `bin/` there has Slurm's commands, which enter it.
"""

import os
import shutil
import subprocess
from pathlib import Path

import psutil

from support.machines import script, wait_for

PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
COMMANDS = ("sbatch", "scancel", "scontrol", "sinfo", "squeue")
NEEDED = (*COMMANDS, "slurmctld", "slurmd", "munged", "ip", "unshare", "nsenter")
UNSHARE = ["unshare", "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]

CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={root}/munge.socket
StateSaveLocation={root}/state
SlurmdSpoolDir={root}/spool
SlurmctldPidFile={root}/slurmctld.pid
SlurmdPidFile={root}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
SlurmdParameters=config_overrides
MessageTimeout=30
KillWait=10
ReturnToService=2
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs=16 RealMemory=64000 Gres=gpu:made_up:2
PartitionName=gpu Nodes=localhost Default=YES MaxTime=1-0 PriorityTier=1
PartitionName=urgent Nodes=localhost PriorityTier=2 PreemptMode=OFF
PartitionName=closed Nodes=localhost State=DOWN
"""


def why_not():
    """The reason that there can be no such cluster here, if there is one."""
    if absent := [program for program in NEEDED if not shutil.which(program, path=PATH)]:
        return f"needs {absent[0]}: apt-get install iproute2 munge slurm-client slurmctld slurmd"
    if subprocess.run([*UNSHARE, "true"], env={"PATH": PATH}, capture_output=True).returncode:
        return "needs root, to give Slurm a network namespace of its own"
    return None


class Slurm:
    def __init__(self, root):
        self.root = Path(root)
        self.bin, self._daemons = self.root / "bin", {}
        self._env = {"PATH": PATH, "SLURM_CONF": str(self.root / "slurm.conf")}

    def __enter__(self):
        root = self.root
        (root / "slurm.conf").write_text(CONFIGURATION.format(root=root))
        (root / "gres.conf").write_text(f"Name=gpu Type=made_up File={root}/gpu[0-1]\n")
        for name in ("gpu0", "gpu1"):
            (root / name).symlink_to(os.devnull)
        for name in ("state", "spool"):
            (root / name).mkdir()
        (root / "munge.key").touch(0o600)
        (root / "munge.key").write_bytes(os.urandom(128))

        # Slurm resolves no IPv4 address on a machine whose only one is 127.0.0.1.
        network = "ip link set lo up && ip address add 127.0.0.2/8 dev lo && hostname localhost"
        # The first process lives until its input closes, so even a killed pytest leaves nothing.
        first = f"{network} && echo up && read line"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._first = subprocess.Popen([*UNSHARE, "bash", "-c", first], env=self._env, **pipes)
        assert self._first.stdout.readline() == b"up\n"
        [inside] = psutil.Process(self._first.pid).children()
        self._enter = ["nsenter", f"--target={inside.pid}", "--net", "--uts"]
        for command in COMMANDS:
            line = " ".join([*self._enter, shutil.which(command, path=PATH)])
            script(self.bin / command, f'SLURM_CONF={root}/slurm.conf exec {line} "$@"')

        files = [f"--{kind}-file={root}/munge.{kind}" for kind in ("key", "pid", "seed")]
        self.start("munged", "--foreground", "--force", f"--socket={root}/munge.socket", *files)
        wait_for((root / "munge.socket").exists)
        self.start("slurmctld", "-D")
        self.start("slurmd", "-D")
        wait_for(lambda: self("sinfo", "--noheader", "--partition=gpu", "--format=%T") == ["idle"])
        return self

    def __exit__(self, *_):
        self._first.communicate()
        for daemon in self._daemons.values():
            daemon.wait()

    def __call__(self, command, *arguments):
        """The lines that one of Slurm's commands prints."""
        done = subprocess.run([self.bin / command, *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    def start(self, daemon, *arguments):
        with (self.root / f"{daemon}.log").open("ab") as log:
            self._daemons[daemon] = subprocess.Popen(
                [*self._enter, "--pid", "--mount", daemon, *arguments],
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def stop(self, daemon):
        entered = self._daemons.pop(daemon)
        psutil.Process(entered.pid).children()[0].terminate()
        entered.wait()

    def queue(self, states="pending,running,suspended,completing"):
        """The ids of the jobs in these states."""
        return self("squeue", "--noheader", "--all", f"--states={states}", "--format=%i")
