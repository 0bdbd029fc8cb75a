"""Makes, finds and ends pods."""

import asyncio
import base64
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import quote

from pydantic import Field

from aitai import (
    Adjustable,
    Diagnosis,
    NoStock,
    RunSettings,
    WorkerLost,
)
from aitai_backend_runpod import prices
from aitai_backend_runpod.api import Api, Refused, Unanswered, api_key
from aitai_backend_ssh import (
    IMAGE_VARIABLES,
    WAIT_FOR_SILENCE,
    CloudBackend,
    CloudSettings,
    Host,
    Machine,
    NotCreated,
    Offer,
    Rental,
    TooDear,
    is_ours,
)
from aitai_prime_rl import IMAGE

_MARK = "AITAI_PUBLIC_KEY"
_NO_KEY = "Runpod has no key. Set RUNPOD_API_KEY."
_ENDED = ("EXITED", "ERROR", "TERMINATED")


class RunpodSettings(CloudSettings):
    user: str = "appuser"
    """The image's user. It is root, or has sudo with no password."""
    cloud: Annotated[Literal["SECURE", "COMMUNITY"], Adjustable] = "SECURE"
    """Runpod's tier. Community hosts are cheaper, and not all have a public address."""
    api_seconds: Annotated[float, Adjustable] = Field(default=60.0, gt=0)
    """Time for one request to Runpod."""


class RunpodBackend(CloudBackend):
    """Workers run on pods that are rented from Runpod as they are needed."""

    name = "runpod"
    Settings = RunpodSettings
    settings: RunpodSettings
    default_image = IMAGE
    advice = (
        "If every pod does this, check in the pod's log on Runpod's console that the image can be "
        "pulled. prime-rl's has about 20 GB, in zstd layers that need Docker 23 on the host. "
        "backends.runpod.image names another."
    )

    @property
    def _api(self) -> Api:
        return Api(self.settings.api_seconds, self.settings.poll_seconds)

    def missing(self, run: RunSettings) -> list[str]:
        lacking = super().missing(run)
        return lacking if api_key() else [*lacking, _NO_KEY]

    def hourly_price(self, offers: Sequence[Offer]) -> tuple[float, str]:
        if (price := prices.expected_price(offers)) is None:
            return super().hourly_price(offers)
        return price, f"from secure prices of {prices.DATE}, by how often each GPU is in stock"

    def diagnose(self) -> list[Diagnosis]:
        if api_key():
            return [Diagnosis(subject="Runpod", status="ok", detail="a key is set, and not tried")]
        fix = "Set RUNPOD_API_KEY if you train there."
        return [Diagnosis(subject="Runpod", status="warning", detail="no key", fix=fix)]

    async def create(self, machine: Machine) -> Machine:
        try:
            await self._check_stock(machine)
            pod = await self._ask_for(machine)
        except Refused as error:
            if error.status in (400, 403, 404):
                raise NoStock(f"{error.detail.rstrip('.')}.") from None
            self.machines.discard(machine.name)
            raise
        except Unanswered as error:
            raise NotCreated(str(error)) from None
        if pod["cost"] > machine.usd_per_hour:
            await self.end(_rental(pod))
            raise _too_dear(pod["cost"], machine)
        price = pod["cost"] or machine.usd_per_hour
        return machine.model_copy(update={"id": pod["id"], "usd_per_hour": price})

    async def address(self, machine: Machine) -> Host | None:
        try:
            pod = await self._pod(machine)
        except Unanswered:
            return None
        if pod is None or pod["status"] in _ENDED:
            state = pod["status"] if pod else "gone"
            raise WorkerLost(f"The pod {machine.name} is {state} before it served. {self.advice}")
        if not (direct := pod["ssh"]["direct"]):
            return None
        known = self.machines.private / "known_hosts"
        # Addresses are reused among pods, so a host's key is remembered by the pod's name.
        options = [f'UserKnownHostsFile="{known}"', f"HostKeyAlias={machine.name}"]
        options += ["StrictHostKeyChecking=accept-new", "IdentitiesOnly=yes"]
        flags = ["-F", os.devnull, "-i", str(self.machines.key()), "-p", str(direct["port"])]
        flags += [part for option in options for part in ("-o", option)]
        return Host(destination=f"{self.settings.user}@{direct['host']}", options=tuple(flags))

    async def exists(self, machine: Machine) -> bool:
        try:
            pod = await self._pod(machine, tries=1) if machine.id else None
        except Unanswered:
            return True
        return pod is not None and pod["status"] not in _ENDED

    async def rentals(self) -> list[Rental]:
        return [_rental(pod) for pod in await self._pods()]

    async def end(self, rental: Rental) -> None:
        try:
            await self._api.call("DELETE", f"/v2/pods/{rental.id}")
        except Refused as error:
            if error.status != 404:
                raise

    async def _check_stock(self, machine: Machine) -> None:
        """The catalog reserves nothing, but it spares a request that can only fail."""
        query = {"include": "AVAILABILITY", "product": "POD", "count": machine.count}
        query |= {"cloud": self.settings.cloud, "minCudaVersion": self.least_cuda}
        gpu = await self._api.call("GET", f"/v2/catalog/gpus/{quote(machine.gpu, safe='')}", query)
        price = gpu["price"][self.settings.cloud.lower()] * machine.count
        if price > machine.usd_per_hour:
            raise _too_dear(price, machine)
        if gpu.get("availability") == "NONE":
            raise NoStock("out of stock.")

    async def _ask_for(self, machine: Machine) -> dict[str, Any]:
        settings = self.settings
        boot = Path(__file__).with_name("boot.sh").read_text()
        wait = WAIT_FOR_SILENCE.format(seconds=round(settings.silence_minutes * 60))
        boot = boot.replace("wait_for_silence\n", wait)
        boot = boot.replace("image_variables", " ".join(IMAGE_VARIABLES))
        # As base64, so that it doesn't matter how the arguments are split and expanded.
        encoded = base64.b64encode(boot.encode()).decode()
        body = {
            "name": machine.name,
            "image": self.image,
            "args": shlex.join(["bash", "-c", f"echo {encoded} | base64 -d | bash"]),
            "cloud": settings.cloud,
            "disk": settings.disk_gb,
            "ports": ["22/tcp"],
            "env": {
                _MARK: self.machines.key().with_suffix(".pub").read_text().strip(),
                "AITAI_API": self._api.url,
            },
            "gpu": {"id": machine.gpu, "count": machine.count, "minCudaVersion": self.least_cuda},
        }

        async def made_anyway() -> dict[str, Any] | None:
            return next((pod for pod in await self._pods() if pod["name"] == machine.name), None)

        request = asyncio.ensure_future(
            self._api.call("POST", "/v2/pods", body=body, before_retry=made_anyway)
        )
        try:
            return await asyncio.shield(request)
        except asyncio.CancelledError:
            # The pod may be on its way, and the clean-up that follows has to find it.
            await asyncio.wait([request], timeout=settings.api_seconds)
            request.cancel()
            raise

    async def _pods(self) -> list[dict[str, Any]]:
        found: list[dict[str, Any]] = []
        query: dict[str, Any] = {}
        while True:
            page = await self._api.call("GET", "/v2/pods", query)
            found += page["pods"]
            if not (page.get("pagination") or {}).get("hasNextPage"):
                break
            query = {"cursor": page["pagination"]["nextCursor"]}
        ours = [pod for pod in found if is_ours(pod["name"]) and _MARK in (pod["env"] or {})]
        return [pod for pod in ours if pod["status"] != "TERMINATED"]

    async def _pod(self, machine: Machine, tries: int = 6) -> dict[str, Any] | None:
        try:
            return await self._api.call("GET", f"/v2/pods/{machine.id}", tries=tries)
        except Refused as error:
            if error.status == 404:
                return None
            raise


def _too_dear(price: float, machine: Machine) -> TooDear:
    return TooDear(f"${price:.2f} an hour is above the ceiling of ${machine.usd_per_hour:.2f}.")


def _rental(pod: dict[str, Any]) -> Rental:
    gpu = f"{pod['gpu'].get('count', 1)} x {pod['gpu']['id']}" if pod.get("gpu") else ""
    return Rental(
        name=pod["name"], id=pod["id"], status=pod["status"], gpu=gpu, usd_per_hour=pod["cost"]
    )
