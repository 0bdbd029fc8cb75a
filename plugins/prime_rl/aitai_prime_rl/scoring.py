"""A model behind vLLM's OpenAI-compatible server, as the policy of the hidden evaluation."""

import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import openai

import aitai_hub
from aitai import (
    MachineBroken,
    Message,
    ModelInfo,
    Reply,
    Request,
    ToolCall,
    chat_messages,
    chat_tools,
)
from aitai_prime_rl import adapters, machine
from aitai_prime_rl.settings import PrimeSettings


def vllm_command(
    model: Path, adapter: Path | None, port: int, context: int, share: float
) -> list[str]:
    """The same engine before and after training, so that only the adapter differs."""
    flags = {
        "--served-model-name": "base",
        "--host": "127.0.0.1",
        "--port": port,
        "--dtype": "bfloat16",
        "--seed": 0,
        "--max-model-len": context,
        "--gpu-memory-utilization": share,
        "--generation-config": "vllm",  # Not the model's own, which has sampling defaults.
        "--tool-call-parser": "hermes",
        "--reasoning-parser": "qwen3",
        "--max-lora-rank": adapters.MAX_RANK,
    } | ({"--lora-modules": f"trained={adapter}"} if adapter else {})
    pairs = [str(part) for pair in flags.items() for part in pair]
    return ["vllm", "serve", str(model), "--enable-auto-tool-choice", "--enable-lora", *pairs]


def chat_request(request: Request, model: str) -> dict[str, Any]:
    sampling = request.sampling
    return {
        "model": model,
        "messages": chat_messages(request.messages, "reasoning"),
        "temperature": sampling.temperature,
        "max_tokens": sampling.max_tokens,
        "chat_template_kwargs": {"enable_thinking": sampling.thinking},
    } | ({"tools": chat_tools(request.tools)} if request.tools else {})


class Served:
    """Conversations come concurrently, and the server batches them."""

    def __init__(self, url: str, model: str) -> None:
        self._model = model
        # The server is on this machine, so a proxy from the environment would be wrong.
        direct = openai.DefaultAsyncHttpxClient(trust_env=False)
        self._client = openai.AsyncOpenAI(base_url=url, api_key="none", http_client=direct)

    async def reply(self, request: Request) -> Reply:
        body = chat_request(request, self._model)
        try:
            answer: Any = await self._client.post("/chat/completions", cast_to=object, body=body)
        except openai.OpenAIError as error:
            if "maximum context length" in str(error):
                return Reply(message=Message(role="assistant"), cut_off=True)
            raise MachineBroken(f"vLLM failed: {str(error)[:300]}") from None
        choice = answer["choices"][0]
        said = choice["message"]
        calls = [
            ToolCall(
                id=call["id"],
                name=call["function"]["name"],
                arguments=call["function"]["arguments"],
            )
            for call in said.get("tool_calls") or ()
        ]
        tokens = answer["usage"]["completion_tokens"]
        return Reply(
            message=Message(
                role="assistant",
                content=(said.get("content") or "").strip(),
                reasoning=said.get("reasoning") or "",
                tool_calls=tuple(calls),
            ),
            cut_off=choice["finish_reason"] == "length",
            completion_tokens=tokens,
        )


@contextmanager
def served(model: ModelInfo, weights: Path | None, settings: PrimeSettings) -> Iterator[Served]:
    base, port = aitai_hub.fetch(model.name, model.revision).absolute(), machine.free_port()
    with tempfile.TemporaryDirectory(prefix="aitai-vllm-") as folder:
        adapter, log = Path(folder, "adapter") if weights else None, Path(folder, "vllm.log")
        if weights and adapter:
            adapters.checked_copy(weights, adapter, model, base)
        command = vllm_command(
            base, adapter, port, settings.max_context, machine.share_of_gpu(settings)
        )
        # With no plugins, since prime-rl's patch vLLM for training.
        with machine.running(settings, command, log, {"VLLM_PLUGINS": ""}) as server:
            deadline = time.monotonic() + settings.start_seconds
            while not _is_up(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise MachineBroken(f"vLLM doesn't start: {machine.ending_of(log, size=400)}")
                time.sleep(0.2)
            yield Served(f"http://127.0.0.1:{port}/v1", "trained" if weights else "base")


def _is_up(port: int) -> bool:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError), direct.open(f"http://127.0.0.1:{port}/health", timeout=5):
        return True
    return False
