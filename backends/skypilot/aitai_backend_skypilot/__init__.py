"""Runs workers on any cloud or cluster that SkyPilot reaches.

SkyPilot's dependencies clash with other plugins', so the user's own `sky` is run as a program.
"""

import json
import re
import shlex
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from aitai import Adjustable, AitaiError, Backend, NoStock, RunSettings, WorkerLost, hookimpl
from aitai_backend_skypilot.accelerators import names_of
from aitai_backend_ssh import (
    IMAGE_VARIABLES,
    WAIT_FOR_SILENCE,
    Checklist,
    CloudBackend,
    CloudSettings,
    Host,
    Machine,
    Offer,
    Rental,
    is_ours,
    last_words,
    run_program,
)
from aitai_prime_rl import IMAGE

_END_WHEN_IDLE = ("--down", "--idle-minutes-to-autostop", "1", "--wait-for", "jobs")
LAUNCH = ("launch", "--yes", "--detach-run", *_END_WHEN_IDLE, "--cluster")
STATUS = ("status", "--output", "json")
DOWN = ("down", "--yes")
CONTAINER_VARIABLES = "/proc/1/environ"
"""The container's first process has the variables that its image set."""

_NO_STOCK = re.compile(r"ResourcesUnavailableError|No resource satisfying|Failed to provision")
_NO_CLOUD = re.compile(r"NoCloudAccessError|access is not set up|not enabled")


class SkySettings(CloudSettings):
    sky: Annotated[str, Adjustable] = "sky"
    """The program, in an environment of its own."""
    resources: dict[str, Any] = Field(default_factory=dict)
    """More keys for the task's `resources`, such as infra or use_spot."""
    user: str = ""
    """The image's user, to log in as on Runpod. Default: appuser, or root if you name an image."""


def task(offer: Offer, settings: SkySettings, image: str = IMAGE) -> dict[str, Any]:
    """Its one job waits for the controller's silence. SkyPilot then finds it idle, and ends it."""
    resources = {
        "accelerators": dict.fromkeys(names_of(offer.gpu), offer.count),
        "max_hourly_cost": offer.usd_per_hour,
        "disk_size": settings.disk_gb,
        "image_id": f"docker:{settings.image or image}",
    }
    wait = WAIT_FOR_SILENCE.format(seconds=round(settings.silence_minutes * 60))
    user = settings.user or ("root" if settings.image else "appuser")
    return {
        "resources": resources | settings.resources,
        "envs": {"SKYPILOT_RUNPOD_DOCKER_USERNAME": user},
        "run": wait,
    }


class SkyBackend(CloudBackend):
    """Workers run on clusters that your own SkyPilot launches as they are needed."""

    name = "skypilot"
    Settings = SkySettings
    settings: SkySettings
    default_image = IMAGE

    def missing(self, run: RunSettings) -> list[str]:
        fix = "Install SkyPilot in an environment of its own, and set backends.skypilot.sky."
        absent = (
            [] if shutil.which(self.settings.sky) else [f"There is no {self.settings.sky}. {fix}"]
        )
        return super().missing(run) + absent

    async def create(self, machine: Machine) -> Machine:
        """SkyPilot doesn't report a price, so the machine is billed at its rung's ceiling."""
        path = self.machines.private / f"{machine.name}.yaml"
        path.write_text(json.dumps(task(machine, self.settings, self.image)))  # JSON is YAML.
        command = [self.settings.sky, *LAUNCH, machine.name, str(path)]
        code, output, errors = await run_program(command, seconds=self.settings.boot_minutes * 60)
        if code:
            said = re.sub(rb"\x1b\[[0-9;]*m", b"", output + errors)
            if _NO_CLOUD.search(said.decode(errors="replace")):
                self.machines.discard(machine.name)
                raise AitaiError(
                    f"SkyPilot has no cloud to use: {last_words(said)} Run `sky check`."
                )
            if _NO_STOCK.search(said.decode(errors="replace")):
                await self.destroy(machine)  # A launch that failed may have left its record.
                raise NoStock(last_words(said, 1))
            raise WorkerLost(f"sky launch failed: {last_words(said)}")
        return machine.model_copy(update={"id": machine.name})

    async def address(self, machine: Machine) -> Host:
        config = Path.home() / ".sky/generated/ssh" / machine.name
        return Host(destination=machine.name, options=("-F", str(config)))

    async def prepare(self, host: Host, checklist: Checklist) -> None:
        """A login lacks the image's variables, so they are put where every command reads them."""
        read = f"{{ cat {CONTAINER_VARIABLES} || sudo -n cat {CONTAINER_VARIABLES}; }} 2> /dev/null"
        pick = f"tr '\\0' '\\n' | grep -E '^({'|'.join(IMAGE_VARIABLES)})='"
        found = await host.run(f"{read} | {pick} || true")
        exports = "".join(f"export {shlex.quote(line)}\n" for line in found.decode().splitlines())
        await host.run('cat > "$HOME/.aitai/environment"', exports.encode())
        await super().prepare(host, checklist)

    async def exists(self, machine: Machine) -> bool:
        try:
            found = await self._clusters("--refresh", machine.name)
        except WorkerLost:
            return True
        return any(
            cluster.name == machine.name and cluster.status != "STOPPED" for cluster in found
        )

    async def rentals(self) -> list[Rental]:
        return await self._clusters()

    async def end(self, rental: Rental) -> None:
        await self._sky(*DOWN, rental.name)

    async def _clusters(self, *more: str) -> list[Rental]:
        output = (await self._sky(*STATUS, *more)).decode(errors="replace")
        # Notices may come before it, such as that SkyPilot's server is starting.
        start = re.search(r"(?m)^\[(\]|$)", output)
        if not start:
            raise WorkerLost(f"sky status gave no list: {output[-300:]}")
        return [
            Rental(
                name=each["name"],
                id=each["name"],
                status=each["status"],
                gpu=each.get("resources_str") or "",
            )
            for each in json.JSONDecoder().raw_decode(output[start.start() :])[0]
            if is_ours(each["name"])
        ]

    async def _sky(self, *arguments: str) -> bytes:
        code, output, errors = await run_program([self.settings.sky, *arguments])
        if code:
            raise WorkerLost(f"sky {arguments[0]} failed: {last_words(output + errors)}")
        return output


@hookimpl
def register_backends(register: Callable[[type[Backend]], None]) -> None:
    register(SkyBackend)
