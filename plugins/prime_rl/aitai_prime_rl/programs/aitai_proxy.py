"""The only taskset that prime-rl ever imports. It passes everything on to the confined job.

This file runs in prime-rl's environment, so it imports nothing of aitai. It brings its own harness,
which needs no process for each rollout, no MCP server and no download.
"""

import asyncio
import json
import os
import socket
from collections.abc import Iterator
from typing import Any

import openai
import verifiers.v1 as vf
from verifiers.v1.configs.harness import HarnessConfig
from verifiers.v1.runtimes import ProgramResult

__all__ = ["Loop", "Tasks"]

SOCKET = "AITAI_PROXY_SOCKET"


def _ask(method: str, **arguments: Any) -> Any:
    with socket.socket(socket.AF_UNIX) as bridge, bridge.makefile("rb") as answers:
        bridge.connect(os.environ[SOCKET])
        bridge.sendall(json.dumps({"method": method, "arguments": arguments}).encode() + b"\n")
        answer = json.loads(answers.readline())
    if "error" in answer:
        raise RuntimeError(answer["error"])
    return answer["value"]


class State(vf.State):  # type: ignore[misc]
    handle: int = -1
    messages: list[dict[str, Any]] = []  # noqa: RUF012
    stop: str = "max_tokens"


class Task(vf.Task[vf.TaskData, State]):  # type: ignore[misc]
    @vf.reward  # type: ignore[untyped-decorator]
    async def rubric(self, trace: Any) -> float:
        state = trace.state
        rollout = {"messages": state.messages or [{"role": "assistant"}], "stop": state.stop}
        tokens = trace.num_total_tokens
        return float(
            await asyncio.to_thread(
                _ask, "score", handle=state.handle, rollout=rollout, tokens=tokens
            )
        )


class Tasks(vf.Taskset[Task, vf.TasksetConfig]):  # type: ignore[misc]
    def load(self) -> Iterator[Task]:
        for index in range(_ask("count")):
            yield Task(vf.TaskData(idx=index, prompt=f"task {index}"), self.config.task)


class Loop(vf.Harness[HarnessConfig]):  # type: ignore[misc]
    """Plays a rollout by the same rules as aitai's evaluation."""

    APPENDS_SYSTEM_PROMPT = True
    EXECUTES_CODE = NEEDS_CONTAINER = False

    async def launch(
        self,
        ctx: Any,
        trace: Any,
        runtime: Any,
        endpoint: str,
        secret: str,
        mcp_urls: Any,
        data: Any,
    ) -> Any:
        state, begun = trace.state, await asyncio.to_thread(_ask, "begin", task=data.idx)
        state.handle, state.messages, wire = begun["handle"], [], begun["prompt"]
        async with openai.AsyncOpenAI(base_url=endpoint, api_key=secret, timeout=None) as client:
            for _ in range(begun["max_turns"]):
                try:
                    answer = await client.chat.completions.create(
                        model=ctx.model, messages=wire, tools=begun["tools"] or openai.omit
                    )
                except openai.BadRequestError:
                    if trace.stop_condition is None:
                        raise
                    break  # verifiers found the context full.
                said = answer.choices[0].message.model_dump(exclude_none=True)
                calls = [{"id": c["id"], **c["function"]} for c in said.get("tool_calls", ())]
                wire.append(said)
                state.messages.append(
                    {
                        "role": "assistant",
                        "content": said.get("content", ""),
                        "reasoning": said.get("reasoning_content", ""),
                        "tool_calls": calls,
                    }
                )
                if answer.choices[0].finish_reason == "length":
                    break
                if not calls:
                    state.stop = "answered"
                    break
                for call in calls:
                    text = await asyncio.to_thread(_ask, "call", handle=state.handle, call=call)
                    result = {"role": "tool", "tool_call_id": call["id"], "content": text}
                    wire.append(result)
                    state.messages.append(result)
            else:
                state.stop = "max_turns"
        return ProgramResult(exit_code=0, stdout="", stderr="")
