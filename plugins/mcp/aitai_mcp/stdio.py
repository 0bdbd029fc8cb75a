"""`aitai mcp`: the run on the main thread, where signals reach it, and the server beside it."""

import asyncio
import os
import signal
import threading
from pathlib import Path
from typing import IO

import anyio

import aitai
from aitai import RunFolder, RunPlugins, RunSettings
from aitai_mcp import server
from aitai_mcp.long_calls import LongCalls
from aitai_mcp.outside import GET_BRIEF
from aitai_mcp.served_run import GET_RESULT, SERVED, ServedRun

Streams = tuple[IO[str], IO[str]]


def reserve() -> Streams:
    """The client's streams, out of reach of a task file that prints and of a child that reads."""
    incoming = os.fdopen(os.dup(0), encoding="utf-8", errors="replace")
    outgoing = os.fdopen(os.dup(1), "w", encoding="utf-8")
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return incoming, outgoing


def serve(settings: RunSettings, out: Path, streams: Streams) -> None:
    """Until the client hangs up. That stops a run that is under way, as Ctrl-C would."""
    tools = (GET_BRIEF, *aitai.episode_tools(settings), GET_RESULT)
    run, running = ServedRun(RunFolder(out)), threading.Event()
    hung_up = threading.Event()
    SERVED.set(run)

    def answer_the_client(calls: LongCalls) -> None:
        try:
            asyncio.run(server.serve(tools, calls, *map(anyio.wrap_file, streams)))
        finally:
            hung_up.set()
            run.wanted.set()
            if running.is_set():
                os.kill(os.getpid(), signal.SIGTERM)

    with aitai.watching() as watcher:
        wait_seconds = RunPlugins(settings).agent.settings.wait_seconds
        calls = LongCalls(run.call, watcher.activity, wait_seconds)
        threading.Thread(target=answer_the_client, args=[calls], daemon=True).start()
        run.wanted.wait()
        running.set()
        if hung_up.is_set():
            return
        try:
            if (out / "run.json").exists():
                aitai.resume(out, settings, watcher)
            else:
                aitai.teach(settings, out, watcher)
        except Exception as error:
            running.clear()
            run.end(str(error))
            hung_up.wait()  # So that the client hears why.
            raise
        running.clear()
        run.end()
        hung_up.wait()
