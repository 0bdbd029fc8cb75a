"""What there is to know about the agent's model on Tinker before it is used."""

from dataclasses import dataclass

import tinker
from tinker_cookbook import model_info, renderers
from tinker_cookbook.exceptions import TinkerCookbookError
from tinker_cookbook.rl import train as cookbook
from tinker_cookbook.tokenizer_utils import get_tokenizer
from tinker_cookbook.utils.cost_estimation import TokenCostRates

from aitai import AitaiError, Frozen, UsageError, closest
from aitai_tinker.settings import TinkerSettings

_USUAL_CONTEXT = 32_768


class Saved(Frozen):
    """The names under which Tinker keeps the agent's weights."""

    model: str
    state_path: str | None = None
    """The weights with the optimizer's state. None until the agent's first update."""
    sampler_path: str | None = None


@dataclass(frozen=True)
class Model:
    name: str
    renderer_name: str
    renderer: renderers.Renderer
    context: int
    rates: TokenCostRates | None

    @property
    def unpriced(self) -> str | None:
        """What to tell a user who gave a cap, if it can't hold."""
        if self.rates:
            return None
        return (
            f"--max-usd needs prices, and Tinker's list gives none for {self.name}. Set the "
            "three usd_per_million prices of outer_trainers.tinker."
        )


def describe(saved: Saved, settings: TinkerSettings) -> Model:
    """The model of a checkpoint that Tinker still has, or of an agent that has none yet."""
    name, service = saved.model, tinker.RestClient(base_url=settings.url)
    offered = service.get_server_capabilities().result().supported_models
    try:
        if saved.state_path:
            service.get_weights_info_by_tinker_path(saved.state_path).result()
    except tinker.NotFoundError:
        raise AitaiError(
            f"Tinker no longer has {saved.state_path}. aitai gave it no expiry, so it was "
            "deleted, or it belongs to another account."
        ) from None
    limits = {str(model.model_name): model.max_context_length for model in offered}
    if name not in limits:
        guess = closest(name, limits)
        hint = f"Did you mean '{guess}'?" if guess else f"It has {', '.join(limits)}."
        raise UsageError(f"Tinker doesn't offer the model '{name}'. {hint}")
    try:
        renderer_name = settings.renderer or model_info.get_recommended_renderer_name(name)
        renderer = renderers.get_renderer(renderer_name, get_tokenizer(name))
    except (OSError, ValueError, KeyError, TinkerCookbookError) as error:
        raise AitaiError(
            f"Can't set up the chat format of '{name}': {str(error)[:300]} "
            "Check the network, and outer_trainers.tinker.renderer."
        ) from None
    context = settings.max_context or limits[name] or _USUAL_CONTEXT
    return Model(name, renderer_name, renderer, context, _rates(name, settings))


def _rates(name: str, settings: TinkerSettings) -> TokenCostRates | None:
    prefill, sample = settings.usd_per_million_prefill, settings.usd_per_million_sample
    train = settings.usd_per_million_train
    if prefill is not None and sample is not None and train is not None:
        return TokenCostRates(prefill, prefill, sample, train)
    if (prefill, sample, train) != (None, None, None):
        raise UsageError("Set all three usd_per_million prices of outer_trainers.tinker, or none.")
    # Under the name that the loop calls, so that one replacement keeps both off the network.
    return cookbook.fetch_model_pricing(name)  # type: ignore[attr-defined]
