"""The worker's end of the proxy taskset: a socket in front of the job's host."""

import json
import socketserver
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from aitai import JobHost, KeptRollout, Rollout, ToolCall, chat_messages, chat_tools
from aitai_prime_rl.machine import PROGRAMS


class Bridge:
    """Also the meter: it sees every rollout, even those that prime-rl throws away."""

    def __init__(self, host: JobHost, tasks: int, max_turns: int) -> None:
        self._host, self._max_turns = host, max_turns
        self._count, self._tools = host.load_tasks(tasks), chat_tools(host.tools())
        self._lock = threading.Lock()
        self._tasks: dict[int, tuple[int, str]] = {}
        """The task and the prompt of each rollout that is under way, by its handle."""
        self._scored: list[tuple[int, KeptRollout]] = []
        self.has_begun = False
        self.tokens = 0
        self.failure: Exception | None = None
        """The first error of the job's code. prime-rl would only log it, and go on."""

    @property
    def has_scored(self) -> bool:
        return bool(self._scored)

    def take_scored(self) -> list[tuple[int, KeptRollout]]:
        """The rollouts since the last call, each with its task."""
        with self._lock:
            scored, self._scored = self._scored, []
        return scored

    def answer(self, line: bytes) -> dict[str, Any]:
        request = json.loads(line)
        with self._lock:
            try:
                if self.failure is None:
                    return {
                        "value": getattr(self, f"_on_{request['method']}")(**request["arguments"])
                    }
            except Exception as error:
                self.failure = error
            return {"error": str(self.failure)}

    def _on_count(self) -> int:
        return self._count

    def _on_begin(self, task: int) -> dict[str, Any]:
        handle, prompt = self._host.begin(task)
        asked = [message.content for message in prompt if message.role == "user"]
        self._tasks[handle], self.has_begun = (task, asked[-1] if asked else ""), True
        return {
            "handle": handle,
            "prompt": chat_messages(prompt, "reasoning"),
            "tools": self._tools,
            "max_turns": self._max_turns,
        }

    def _on_call(self, handle: int, call: dict[str, Any]) -> str:
        return self._host.call(handle, ToolCall.model_validate(call))

    def _on_score(self, handle: int, rollout: dict[str, Any], tokens: int) -> float:
        (task, prompt), played = self._tasks.pop(handle), Rollout.model_validate(rollout)
        grade = self._host.score(handle, played)
        self._scored.append((task, KeptRollout(prompt=prompt, rollout=played, grade=grade)))
        self.tokens += tokens
        return grade.reward

    @contextmanager
    def serving(self) -> Iterator[dict[str, str]]:
        """Gives the variables with which a program finds the proxy taskset, and that finds this."""
        answer = self.answer

        class Handler(socketserver.StreamRequestHandler):
            def handle(self) -> None:
                if (line := self.rfile.readline()).endswith(b"\n"):
                    self.wfile.write(json.dumps(answer(line)).encode() + b"\n")

        class Server(socketserver.ThreadingUnixStreamServer):
            request_queue_size = 1024

        # In /tmp, since a socket's path must be short.
        with (
            tempfile.TemporaryDirectory(prefix="aitai-", dir="/tmp") as folder,
            Server(path := f"{folder}/socket", Handler) as server,
        ):
            threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
            try:
                yield {"PYTHONPATH": str(PROGRAMS), "AITAI_PROXY_SOCKET": path}
            finally:
                server.shutdown()
