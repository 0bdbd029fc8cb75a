"""Commands on another machine, through the user's own `ssh`."""

import asyncio
import contextlib
import os
import shlex
import signal
from collections.abc import AsyncIterator, Awaitable, Mapping, Sequence
from typing import TypeVar

from aitai import Frozen, WorkerLost

T = TypeVar("T")

SSH_FAILED = 255
_OPTIONS = ("BatchMode=yes", "ConnectTimeout=20", "ServerAliveInterval=10", "LogLevel=ERROR")
# A container's own variables don't reach a login, so its first process leaves them there.
_PRELUDE = '[ -f "$HOME/.aitai/environment" ] && . "$HOME/.aitai/environment"\n'


class Disconnected(WorkerLost):
    """ssh itself failed, so the machine may still be well."""


class Host(Frozen):
    destination: str
    """As ssh takes it: a name from a configuration file, user@host or ssh://user@host:port."""
    options: tuple[str, ...] = ()

    def command(self, script: str) -> list[str]:
        defaults = [part for option in _OPTIONS for part in ("-o", option)]
        remote = f"sh -c {shlex.quote(_PRELUDE + script)}"
        # A job runs there, so the user's agent stays here whatever their configuration says.
        return ["ssh", "-T", "-a", *self.options, *defaults, "--", self.destination, remote]

    async def run(self, script: str, feed: bytes = b"", seconds: float | None = 600) -> bytes:
        code, output, said = await run_program(self.command(script), feed, seconds)
        if code:
            failure = Disconnected if code == SSH_FAILED else WorkerLost
            raise failure(f"{self.destination}: {last_words(said) or f'exit code {code}'}")
        return output


def last_words(output: bytes, lines: int = 3) -> str:
    return " ".join(output.decode(errors="replace").strip().splitlines()[-lines:])[-600:]


@contextlib.asynccontextmanager
async def started(
    command: Sequence[str], env: Mapping[str, str] | None = None
) -> AsyncIterator[asyncio.subprocess.Process]:
    """Out of the terminal's reach, so that Ctrl-C can't cut a clean-up short."""
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *command, stdin=pipe, stdout=pipe, stderr=pipe, env=env, limit=2**26, start_new_session=True
    )
    try:
        yield process
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGKILL)
            await process.wait()


async def run_program(
    command: Sequence[str],
    feed: bytes = b"",
    seconds: float | None = 600,
    env: Mapping[str, str] | None = None,
) -> tuple[int, bytes, bytes]:
    """Its exit code, output and errors. One that takes too long counts as a failed connection."""
    async with started(command, env) as process:
        try:
            output, said = await asyncio.wait_for(process.communicate(feed), seconds)
        except TimeoutError:
            return SSH_FAILED, b"", f"no answer in {seconds:g} s".encode()
        return await process.wait(), output, said


async def to_the_end(work: Awaitable[T]) -> T:
    """Machines cost money, so no cancellation cuts their clean-up short."""
    task = asyncio.ensure_future(work)
    while not task.done():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.shield(task)
    return task.result()
