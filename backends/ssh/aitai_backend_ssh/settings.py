"""The settings that every backend with other machines has."""

import shlex
from typing import Annotated

from pydantic import Field

from aitai import Adjustable, Settings


class RemoteSettings(Settings):
    python: Annotated[str, Adjustable] = "python3"
    """A Python of 3.11 to 3.13 there. The worker gets an environment of its own from it."""
    env: dict[Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")], str] = Field(default_factory=dict)
    """Variables for the worker, such as HF_HOME. They are stored in run.json, so give no secret."""
    boot_minutes: Annotated[float, Adjustable] = Field(default=15.0, gt=0)
    """A machine that can't be logged in to by then is given up."""
    reconnect_seconds: Annotated[float, Adjustable] = Field(default=300.0, ge=0)
    """How long a dropped connection is tried again, while its job goes on."""
    transfer_minutes: Annotated[float, Adjustable] = Field(default=30.0, gt=0)
    """A machine is given up if sending it a job, or fetching the weights, takes longer."""
    silence_minutes: Annotated[float, Adjustable] = Field(default=20.0, gt=0)
    """After this long with no word from the controller, a worker or a rented machine ends."""
    poll_seconds: Annotated[float, Adjustable] = Field(default=5.0, gt=0)
    """Between two looks at a machine that isn't answering yet."""

    @property
    def exports(self) -> str:
        """`env` as shell commands, to go before another."""
        pairs = self.env.items()
        return "".join(f"export {name}={shlex.quote(value)} && " for name, value in pairs)
