"""What an allocation asks Slurm for."""

import datetime
import shlex
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from aitai import Adjustable, Settings
from aitai_backend_slurm.durations import seconds_of


def _as_text(value: object) -> object:
    """TOML reads 12345 as a number and 04:00:00 as a time of day, and Slurm wants both as typed."""
    return str(value) if type(value) in (int, datetime.time) else value


def _a_duration(text: str) -> str:
    if text and seconds_of(text) is None:
        raise ValueError("give minutes, HOURS:MINUTES:SECONDS or DAYS-HOURS, such as 4:00:00")
    return text


Text = Annotated[str, BeforeValidator(_as_text), Adjustable]
Lines = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda value: value.splitlines() if isinstance(value, str) else value),
    Adjustable,
]
Arguments = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda value: shlex.split(value) if isinstance(value, str) else value),
    Adjustable,
]


class SlurmSettings(Settings):
    partition: Text = ""
    """Default: the cluster's."""
    account: Text = ""
    """Default: your own default account."""
    qos: Text = ""
    """Default: your account's."""
    gpus: Annotated[Text, Field(pattern=r"^(([\w.-]+:)?\d+)?$")] = ""
    """For each worker: a number, or TYPE:NUMBER such as a100:2. Default: the inner trainer's."""
    cpus: Annotated[int, Adjustable] = Field(default=4, ge=1)
    """For each worker."""
    memory: Text = "16G"
    """For each worker. If empty, the cluster's default."""
    time: Annotated[Text, AfterValidator(_a_duration)] = "4:00:00"
    """An allocation's time limit, as sbatch takes it. If empty, the partition's."""
    setup: Lines = ()
    """Lines of bash that run before the worker. They are stored in run.json, so give no secret."""
    options: Arguments = ()
    """More arguments for sbatch, such as --constraint=ampere."""
    python: Text = ""
    """A Python on the nodes that has this environment's packages. Default: this one."""
    silence_minutes: Annotated[float, Adjustable] = Field(default=10.0, gt=0)
    """After this long with no word from the controller, an allocation ends itself."""
    poll_seconds: Annotated[float, Adjustable] = Field(default=1.0, gt=0)
    """Between two looks at the files through which the controller and a worker talk."""
    squeue_seconds: Annotated[float, Adjustable] = Field(default=20.0, gt=0)
    """Between two calls of squeue. One call covers every worker."""

    def gpus_for(self, trainer_needs: int) -> tuple[str, int]:
        """Their type, which may be empty, and their number."""
        kind, _, count = self.gpus.rpartition(":")
        return kind, int(count or trainer_needs)

    def sbatch_arguments(self, trainer_needs: int) -> list[str]:
        kind, count = self.gpus_for(trainer_needs)
        values = {
            "partition": self.partition,
            "account": self.account,
            "qos": self.qos,
            "cpus-per-task": self.cpus,
            "mem": self.memory,
            "time": self.time,
        }
        if count:
            values["gres"] = f"gpu:{kind}:{count}" if kind else f"gpu:{count}"
        return [*(f"--{flag}={value}" for flag, value in values.items() if value), *self.options]
