"""A job's supervised stage: cross-entropy on the assistant's tokens in its demonstrations.

A demonstration becomes the samples that the scorer's own policy would have drawn, had it played
those turns. With an advantage of 1, the policy gradient's loss on them is the cross-entropy. So
both stages share one rendering, one prefix tree and one backward pass.
"""

from itertools import cycle, islice
from statistics import fmean

import torch

from aitai import Demonstration, JobError, Request, Sampling, Training
from aitai_torch_engine import grpo, models
from aitai_torch_engine.curve import Curve
from aitai_torch_engine.policy import ModelPolicy
from aitai_torch_engine.recipe import Recipe
from aitai_torch_engine.sampler import Sample
from aitai_torch_engine.settings import EngineSettings


def train(
    base: models.Base, training: Training, recipe: Recipe, settings: EngineSettings, curve: Curve
) -> None:
    steps, batch_size = recipe.supervised_steps, recipe.supervised_batch_size
    demonstrations = cycle(training.host.demonstrations(steps * batch_size))
    policy = ModelPolicy(base.model, base.tokenizer, settings.batch_size)
    tools = training.host.tools()
    sampling = Sampling(
        max_tokens=recipe.seq_len, max_context=recipe.seq_len, thinking=training.thinking
    )
    optimizer = torch.optim.AdamW(models.trainable(base.model), weight_decay=recipe.weight_decay)

    def turns_of(demonstration: Demonstration) -> list[Sample]:
        opening = Request(messages=demonstration.prompt, tools=tools, sampling=sampling)
        return policy.demonstrated(opening, demonstration.messages)

    taught = False
    for step in range(steps):
        batch = [turns_of(demonstration) for demonstration in islice(demonstrations, batch_size)]
        curve.count(sum(min(_length(turns), recipe.seq_len) for turns in batch))
        if curve.past_cap:
            return
        weighted = [(turn, 1.0) for turns in batch for turn in turns if turn.tokens]
        taught = taught or bool(weighted)
        lr = optimizer.param_groups[0]["lr"] = recipe.supervised_learning_rate(step)
        metrics = grpo.update(
            base.model,
            optimizer,
            weighted,
            max_norm=recipe.max_norm,
            max_nodes=settings.micro_batch_tokens,
        )
        metrics |= {"lr": lr, "cut_off": fmean(not turns[-1].finished for turns in batch)}
        curve.report("supervised", metrics)
    if not taught:
        raise JobError(
            f"Every demonstration's prompt fills seq_len ({recipe.seq_len} tokens) or the model's "
            "context, which leaves nothing to learn. Raise seq_len, or shorten the prompts."
        )


def _length(turns: list[Sample]) -> int:
    """Tokens in the whole conversation, as for a rollout."""
    return max(len(turn.prompt) + len(turn.tokens) for turn in turns)
