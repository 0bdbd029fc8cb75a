"""The agent at a checkpoint, as a policy for episodes that teach it nothing."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import tinker
from tinker_cookbook.completers import TinkerTokenCompleter

from aitai import PaidPolicy, Policy, Reply, Request
from aitai_tinker import checkpoints
from aitai_tinker.conversation import CONTEXT_FULL, Conversation
from aitai_tinker.failures import explained
from aitai_tinker.service import Model, Saved, describe
from aitai_tinker.settings import TinkerSettings


class _Sampled(PaidPolicy):
    def __init__(self, model: Model, completer: TinkerTokenCompleter) -> None:
        self._conversation, self._completer = Conversation(model), completer
        self.unpriced = model.unpriced

    def most_usd(self, request: Request) -> float:
        return self._conversation.most_usd(request)

    async def reply(self, request: Request) -> Reply:
        talk = self._conversation
        if (room := talk.room(request)) < 1:
            return CONTEXT_FULL
        prompt = tinker.ModelInput.from_ints(talk.prompt(request))
        return talk.reply(request, await self._completer(prompt, talk.stop, max_tokens=room))


@asynccontextmanager
async def models(
    settings: TinkerSettings, weights: str | None
) -> AsyncIterator[Callable[[], Policy]]:
    saved = checkpoints.read(weights) if weights else Saved(model=settings.model)
    with explained(), tinker.ServiceClient(base_url=settings.url) as service:
        model = await asyncio.to_thread(describe, saved, settings)
        if saved.sampler_path:
            client = await service.create_sampling_client(model_path=saved.sampler_path)
        else:
            client = await service.create_sampling_client(base_model=saved.model)
        completer = TinkerTokenCompleter(client, model.context, settings.temperature)
        yield lambda: _Sampled(model, completer)
