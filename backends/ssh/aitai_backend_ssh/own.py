"""The `ssh` backend, for machines that the user already has."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

from pydantic import BeforeValidator, Field

from aitai import Adjustable, Expense, RunSettings, WorkerLost
from aitai_backend_ssh.connection import Host
from aitai_backend_ssh.machines import Machine, Offer, home_of
from aitai_backend_ssh.remote import RemoteBackend
from aitai_backend_ssh.settings import RemoteSettings

Words = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda v: v.split(",") if isinstance(v, str) else v),
    Adjustable,
]


class SshSettings(RemoteSettings):
    hosts: Words = ()
    """One worker runs on each: user@host, ssh://user@host:port, or a name in your SSH config."""
    options: Words = ()
    """More arguments for ssh, such as -i and a key's path."""
    usd_per_hour: Annotated[float, Adjustable] = Field(default=0.0, ge=0)
    """What one of them costs you, if anything."""
    boot_minutes: Annotated[float, Adjustable] = Field(default=0.5, gt=0)
    """A host that can't be logged in to by then is tried again after the others."""


class SshBackend(RemoteBackend):
    """Workers run on machines that you can log in to with ssh."""

    name = "ssh"
    preset = "quick"
    Settings = SshSettings
    settings: SshSettings
    advice = "Check that `ssh` reaches it with no question and no password."

    def missing(self, run: RunSettings) -> list[str]:
        hosts = (
            [] if self.settings.hosts else ["The ssh backend has no host. Set backends.ssh.hosts."]
        )
        return super().missing(run) + hosts

    def estimate(self, run: RunSettings, episodes: int) -> list[Expense]:
        price, hours = self.settings.usd_per_hour, run.job.max_seconds / 3600
        assumed = f"each job takes its cap of {hours:g} hours, at ${price:.2f} an hour"
        usd = max(episodes, 1) * hours * price
        return [Expense(what="your machines", usd=usd, assumptions=assumed)] if price else []

    def offers(self) -> Sequence[Offer]:
        busy = [machine.gpu for machine in self.machines.living.values()]
        free = [
            host for host in dict.fromkeys(map(str.strip, self.settings.hosts)) if host not in busy
        ]
        return [Offer(gpu=host, usd_per_hour=self.settings.usd_per_hour) for host in free]

    async def create(self, machine: Machine) -> Machine:
        return machine.model_copy(update={"id": machine.gpu})

    async def address(self, machine: Machine) -> Host:
        return Host(destination=machine.gpu, options=self.settings.options)

    async def exists(self, machine: Machine) -> bool:
        return True

    async def destroy(self, machine: Machine) -> None:
        """Its keeper then ends. If the host is out of reach, the silence does that."""
        with suppress(WorkerLost):
            if machine.host:
                await machine.host.run(f"rm -rf {home_of(machine.name)}", seconds=60)
