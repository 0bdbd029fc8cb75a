"""The `command` agent: a user's own program, started anew for each episode."""

import asyncio
import os
import re
import shlex
import shutil
import signal
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from aitai import Adjustable, AitaiError, OpenEpisode, ReplyLost, RunSettings, ToolCall
from aitai_mcp.long_calls import LongCalls
from aitai_mcp.outside import GET_BRIEF, OutsideAgent, OutsideSettings, SharedEpisode

PROMPT = (
    "Use the tools of the MCP server aitai, and no others. Call get_brief, write the training "
    "job that it asks for, and submit it with submit_job. Then stop."
)
_SECONDS_TO_LEAVE = 10
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD", re.IGNORECASE)
_SHORTEST_SECRET = 8


class Program(OutsideAgent):
    """Runs your own agent program for each episode, with the episode's tools as an MCP server."""

    name = "command"

    class Settings(OutsideSettings):
        run: str = ""
        """Its command line, with {mcp_config} or {mcp_command}, and {prompt}. Give no secret."""
        seconds: Annotated[float, Adjustable] = Field(default=7200.0, gt=0)
        """A program that hasn't submitted by then is stopped. Its pilots' time counts."""
        at_once: Annotated[int, Adjustable] = Field(default=1, ge=1)
        """How many of the programs may run at a time."""

    settings: Settings

    def missing(self, run: RunSettings) -> list[str]:
        try:
            words = shlex.split(self.settings.run)
        except ValueError as error:
            return [f"agents.command.run is no command line: {error}."]
        if not any(name in self.settings.run for name in ("{mcp_config}", "{mcp_command}")):
            return [
                "The command agent needs agents.command.run, with {mcp_config} or {mcp_command} "
                "in it. For example: claude -p {prompt} --mcp-config {mcp_config}"
            ]
        if not shutil.which(words[0]):
            return [f"agents.command.run starts {words[0]}, and there is no such program."]
        return []

    async def drive(self, episode: OpenEpisode) -> None:
        from aitai_mcp.local_server import listening  # The SDK is slow to import.

        shared, called = SharedEpisode(episode), False

        async def answer(call: ToolCall) -> str:
            nonlocal called
            called = True
            return await shared.call(call)

        calls = LongCalls(answer, lambda: "", self.settings.wait_seconds)
        async with self._slots:
            with tempfile.TemporaryDirectory(prefix="aitai-") as name:
                folder = Path(name)
                async with listening(folder, (GET_BRIEF, *episode.tools), calls) as paths:
                    status = await self._run(folder, paths | {"prompt": PROMPT}, shared.over)
                last_words = _last_words(folder / "output")
        if shared.over.done():
            return shared.over.result()
        ending = "ran out of time" if status is None else f"exited with {status}"
        if not called:  # It is set up wrongly, and every other episode would go the same way.
            raise AitaiError(f"The agent's program {ending}, and had called no tool.{last_words}")
        if status:
            raise ReplyLost(f"The agent's program {ending}.{last_words}")
        return None

    @cached_property
    def _slots(self) -> asyncio.Semaphore:
        return asyncio.Semaphore(self.settings.at_once)

    async def _run(
        self, folder: Path, values: Mapping[str, str], over: asyncio.Future[None]
    ) -> int | None:
        """Its exit status, or None if it had to be stopped."""
        (home := folder / "work").mkdir()
        with (folder / "output").open("wb") as output:
            process = await asyncio.create_subprocess_exec(
                *_command(self.settings.run, values),
                cwd=home,
                env=_environment(home),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        exited = asyncio.create_task(process.wait())
        try:
            endings: list[asyncio.Future[Any]] = [exited, over]
            await asyncio.wait(
                endings, timeout=self.settings.seconds, return_when=asyncio.FIRST_COMPLETED
            )
            if over.done():
                await asyncio.wait([exited], timeout=_SECONDS_TO_LEAVE)
            return process.returncode
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await exited


def _command(line: str, values: Mapping[str, str]) -> list[str]:
    """No shell reads it. The program runs elsewhere, so files that it names get their full path."""
    placeholder = re.compile(rf"\{{({'|'.join(values)})\}}")
    words = [
        str(Path(word).absolute()) if os.path.isfile(word) else word  # noqa: PTH113 (never raises)
        for word in shlex.split(line)
    ]
    return [placeholder.sub(lambda found: values[found[1]], word) for word in words]


def _environment(home: Path) -> dict[str, str]:
    """The user's own, for its login, without what points to the run or to aitai's cache."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("AITAI_")}
    return kept | {"PWD": str(home), "OLDPWD": str(home)}


def _last_words(output: Path) -> str:
    """For a record, so without any secret that the program has from the environment."""
    text = output.read_text(encoding="utf-8", errors="replace")
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name) and len(value) >= _SHORTEST_SECRET:
            text = text.replace(value, f"${name}")
    text = " ".join(text.split())[-300:]
    return f" Its output ends: {text}" if text else ""
