"""Plays a taskset's tools, stops and rubric in this process, as verifiers' runner would."""

import asyncio
import threading
from collections.abc import Coroutine, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import verifiers.v1 as vf
from verifiers.v1.session import call_hook
from verifiers.v1.utils.decorators import invoke

from aitai import Item, Message, RawTool, Rollout, ToolCall, UsageError, World, explain
from aitai_verifiers_jobs.process import traces
from aitai_verifiers_jobs.process.tools import Tools

T = TypeVar("T")

_SECONDS = 120
_SESSION = "session"


@dataclass
class _Session:
    """One rollout. It lives in that rollout's copy of its item's world."""

    task: Any
    trace: Any
    tools: Tools
    states: list[Any]
    """After the task's setup, and then after each call."""


class Player:
    def __init__(
        self, name: str, taskset: Any, tasks: Sequence[Any], rewards: tuple[float, float] | None
    ) -> None:
        self._name, self._tasks, self._rewards = name, tasks, rewards
        self._shared = Tools(prefixed=True)
        for toolset in taskset.toolsets(taskset.config):
            _wait(self._shared.add(toolset))
        specs = _wait(self._open(0)).tools.specs if tasks else []
        self.tools = [RawTool(spec, self._call) for spec in specs]

    def turns_allowed(self, most: int) -> int:
        """Fewer, where a stop ends every rollout after so many replies, whatever they say."""
        if not (self.tools and self._tasks):
            return 1
        call = ToolCall(id="1", name=self.tools[0].spec.name, arguments="{}")
        turn = [
            Message(role="assistant", tool_calls=(call,)),
            Message(role="tool", tool_call_id="1"),
        ]
        session = _wait(self._open(0))
        for turns in range(1, most):
            # With the state untouched and no words, only the count of turns can stop it.
            if _wait(
                self._stop(session, Rollout(messages=tuple(turn * turns), stop="max_turns"), 0)
            ):
                return turns
        return most

    def judge(self, world: World, item: Item, rollout: Rollout) -> float:
        """The taskset's own rubric scores the whole conversation."""
        try:
            session = self._session(world)
            reward = _wait(self._reward(session, rollout))
        except Exception as error:
            cause = explain(error.__cause__ or error)
            raise UsageError(f"The rubric of {self._name} fails: {cause}") from None
        weights = (getattr(hook, "_vf_weight", 1.0) for hook in session.task.hooks("reward"))
        low, high = self._rewards or (0.0, max(1.0, sum(w for w in weights if w > 0)))
        if not low - 1e-9 <= reward <= high + 1e-9 or low >= high:
            raise UsageError(
                f"{self._name} gave a reward of {reward:g}, outside {low:g} to {high:g}. Give its "
                "range as family_sources.verifiers.rewards = [LOW, HIGH]."
            )
        return min(1.0, max(0.0, (reward - low) / (high - low)))

    def _call(self, world: World, call: ToolCall) -> str:
        session = self._session(world)
        try:
            return _wait(session.tools.call(session.trace, call))
        except TimeoutError:
            return f"error: {call.name} took more than {_SECONDS} s"
        finally:
            session.states.append(session.trace.state)

    def _session(self, world: World) -> _Session:
        if _SESSION not in world:
            world[_SESSION] = _wait(self._open(world["task"]))
        session: _Session = world[_SESSION]
        return session

    async def _open(self, number: int) -> _Session:
        drawn = self._tasks[number]
        task = type(drawn)(drawn.data.model_copy(deep=True), drawn.config)
        trace, tools = traces.new_trace(task), self._shared.fork()
        await invoke(task.setup, {"trace": trace, "runtime": None})
        for toolset in type(task).toolsets(task.config):
            await tools.add(toolset, task.data)
        return _Session(task, trace, tools, [trace.state])

    async def _reward(self, session: _Session, rollout: Rollout) -> float:
        """A stop is checked before each further reply, and what came after it doesn't count."""
        messages, stop, calls = rollout.messages, None, 0
        known = {spec.name for spec in session.tools.specs}
        for end, message in enumerate(messages):
            if end and message.role == "assistant":
                so_far = Rollout(messages=messages[:end], stop="max_turns")
                if stop := await self._stop(session, so_far, calls):
                    rollout = so_far
                    break
            calls += sum(call.name in known for call in message.tool_calls)
        if not stop and rollout.stop == "max_turns":
            stop = await self._stop(session, rollout, calls)
        trace = self._trace(session, rollout, calls)
        trace.stop_condition = stop or trace.stop_condition
        await invoke(session.task.finalize, {"trace": trace, "runtime": None})
        await session.task.score(trace)
        return float(trace.reward)

    async def _stop(self, session: _Session, so_far: Rollout, calls: int) -> str | None:
        trace = self._trace(session, so_far, calls)
        trace.stop_condition, trace.is_completed = None, False
        for hook in session.task.hooks("stop"):
            if await call_hook(hook, {vf.Trace: trace}):
                return str(hook.__name__)
        return None

    @staticmethod
    def _trace(session: _Session, rollout: Rollout, calls: int) -> Any:
        trace = session.trace.model_copy(update={"nodes": [], "calls": []})
        trace.state = session.states[min(calls, len(session.states) - 1)]
        trace.tools = [vf.Tool(**spec.model_dump()) for spec in session.tools.specs]
        traces.record(trace, traces.prompt_of(session.task.data), rollout)
        return trace


def _wait(work: Coroutine[Any, Any, T]) -> T:
    """A family is called from within an event loop, so the taskset's code has one of its own."""
    return asyncio.run_coroutine_threadsafe(asyncio.wait_for(work, _SECONDS), _loop()).result()


@cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop
