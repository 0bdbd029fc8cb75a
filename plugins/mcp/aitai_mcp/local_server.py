"""Serves one episode to a program on this machine, through a socket that only its user can open."""

import asyncio
import json
import shlex
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from aitai import ToolSpec, cancel
from aitai_mcp import relay, server
from aitai_mcp.long_calls import LongCalls

_MAX_MESSAGE_BYTES = 16 * 2**20


class _Outgoing:
    """A socket's sending half, with the two methods of a file that the SDK uses."""

    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self._writer = writer

    async def write(self, text: str) -> None:
        self._writer.write(text.encode())

    async def flush(self) -> None:
        with suppress(ConnectionError):  # The program has gone, which its exit will show.
            await self._writer.drain()


@asynccontextmanager
async def listening(
    folder: Path, tools: Sequence[ToolSpec], calls: LongCalls
) -> AsyncIterator[dict[str, str]]:
    """Gives the paths that lead a program to the server, by their placeholders' names."""
    address, command, config = folder / "socket", folder / "aitai-mcp", folder / "mcp.json"
    line = shlex.join([sys.executable, "-I", relay.__file__, str(address)])
    command.write_text(f"#!/bin/sh\nexec {line}\n", encoding="utf-8")
    command.chmod(0o700)
    servers = {"mcpServers": {"aitai": {"command": str(command), "args": []}}}
    config.write_text(json.dumps(servers), encoding="utf-8")
    sessions: list[asyncio.Task[None]] = []

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        sessions.append(asyncio.create_task(server.serve(tools, calls, reader, _Outgoing(writer))))
        sessions[-1].add_done_callback(lambda _: writer.close())

    listener = await asyncio.start_unix_server(accept, address, limit=_MAX_MESSAGE_BYTES)
    try:
        yield {"mcp_command": str(command), "mcp_config": str(config)}
    finally:
        listener.close()
        await cancel(*sessions)
        await calls.cancel()
