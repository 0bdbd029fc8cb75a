"""Serves a trained model on loopback, through the engine that scores models."""

import json
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import uvicorn
from pydantic import ValidationError
from starlette import requests
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from aitai import (
    AitaiError,
    InnerTrainer,
    ModelInfo,
    Policy,
    Request,
    RunPlugins,
    RunSettings,
    Syntax,
    UsageError,
    syntax_for,
)
from aitai_export.chat_api import BadRequest, ChatRequest, chunks, completion
from aitai_export.scored import CONFIG, ScoredModel, check_adapter
from aitai_export.task_files import read_opening, read_tool_calls

HOST = "127.0.0.1"
MAX_REQUEST_BYTES = 4 * 2**20

_ENGINE = "torch"


@dataclass(frozen=True)
class Served:
    """A model that is loaded, with what it was scored after."""

    name: str
    opening: Request
    policy: Policy
    syntax: Syntax


@contextmanager
def loaded(
    path: str | Path,
    episode: str | None = None,
    family: str | None = None,
    base: str | Path | None = None,
) -> Iterator[Served]:
    """A run's model, by default its best, or an export."""
    path = Path(path)
    weights: Path | None
    if (path / "run.json").exists():
        scored = ScoredModel.of(path, episode, family, base)
        name, opening, weights = scored.record.family, scored.opening, scored.weights
        engine, model = scored.plugins.make("inner_trainers", _ENGINE), scored.base
    elif not (path / "prompt.json").exists():
        raise UsageError(f"{path} is neither a run nor a model that `aitai export` wrote.")
    elif episode or family or base:
        raise UsageError("--episode, --family and --base are for a run, and this is an export.")
    else:
        name, opening = path.resolve().name, read_opening(path)
        engine, model, weights = _of_export(path)
    with engine.policy(model, weights) as policy:
        tokenizer, _ = engine.tokenizer(model.name, model.revision)
        yield Served(name, opening, policy, syntax_for(tokenizer, engine.tool_calls))


def serve(model: Served, port: int, on_ready: Callable[[str], None]) -> None:
    """Until it is interrupted. `on_ready` gets the base URL for an OpenAI client."""
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise UsageError(f"Can't listen on port {port}: {error.strerror}. Give --port.") from None
    with listener:
        on_ready(f"http://{HOST}:{listener.getsockname()[1]}/v1")
        uvicorn.Server(uvicorn.Config(application(model), log_level="warning")).run([listener])


def application(model: Served) -> Starlette:
    async def models(request: requests.Request) -> Response:
        listed = {"id": model.name, "object": "model", "created": 0, "owned_by": "aitai"}
        return JSONResponse({"object": "list", "data": [listed]})

    async def complete(request: requests.Request) -> Response:
        try:
            return await _complete(model, await _read(request))
        except BadRequest as error:
            return _error(400, "invalid_request_error", str(error), error.code)
        except AitaiError as error:
            return _error(500, "server_error", str(error))

    routes = [
        Route("/v1/models", models),
        Route("/v1/chat/completions", complete, methods=["POST"]),
    ]
    # Or a web page could reach it under a name of its own that resolves to this machine.
    hosts = Middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"])
    return Starlette(routes=routes, middleware=[hosts])


def _of_export(folder: Path) -> tuple[InnerTrainer, ModelInfo, Path | None]:
    """In float32, as `use.py` runs it."""
    table = {"dtype": "float32", "tool_calls": read_tool_calls(folder)}
    settings = RunSettings(inner_trainers={_ENGINE: table})
    engine: InnerTrainer = RunPlugins(settings).make("inner_trainers", _ENGINE)
    if not (folder / CONFIG).exists():
        return engine, engine.describe(str(folder)), None
    check_adapter(folder)
    config = json.loads((folder / CONFIG).read_bytes())
    base = engine.describe(config["base_model_name_or_path"], config.get("revision"))
    return engine, base, folder


async def _read(request: requests.Request) -> ChatRequest:
    body = bytearray()
    async for piece in request.stream():
        body += piece
        if len(body) > MAX_REQUEST_BYTES:
            raise BadRequest(f"The request is larger than {MAX_REQUEST_BYTES:,} bytes.")
    try:
        return ChatRequest.model_validate_json(body)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "The request"
        raise BadRequest(f"{place}: {fault['msg']}.") from None


async def _complete(model: Served, chat: ChatRequest) -> Response:
    request = chat.as_request(model.opening)
    prompt_tokens = len(model.syntax.prompt_tokens(request))
    reply = await model.policy.reply(request)
    if reply.cut_off and not reply.completion_tokens:
        message = f"The prompt has {prompt_tokens:,} tokens, which fills the model's context."
        raise BadRequest(message, "context_length_exceeded")
    whole = completion(reply, model.name, prompt_tokens)
    if not chat.stream:
        return JSONResponse(whole)
    with_usage = bool(chat.stream_options and chat.stream_options.include_usage)
    events = [*map(json.dumps, chunks(whole, with_usage=with_usage)), "[DONE]"]
    return StreamingResponse((f"data: {e}\n\n" for e in events), media_type="text/event-stream")


def _error(status: int, kind: str, message: str, code: str | None = None) -> Response:
    error = {"message": message, "type": kind, "param": None, "code": code}
    return JSONResponse({"error": error}, status)
