"""A job's supervised stage: cross-entropy on the assistant's tokens in its demonstrations.

A demonstration becomes the samples that the scorer's own policy would have drawn, had it played
those turns. So a model is trained on exactly the tokens that it is later sent.
"""

from itertools import cycle, islice
from statistics import fmean

import torch

from aitai import Demonstration, JobError, Request, Sampling, Training
from aitai_torch_engine import cross_entropy, grpo, memory, models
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
        lr = optimizer.param_groups[0]["lr"] = recipe.supervised_learning_rate(step)
        metrics = {"lr": lr, "cut_off": fmean(not turns[-1].finished for turns in batch)}
        # A turn that starts past seq_len has no tokens.
        fitting = [[turn for turn in turns if turn.tokens] for turns in batch if turns[0].tokens]
        if fitting:
            taught = True
            optimizer.zero_grad()
            with memory.trimming_if_large(base.model):
                loss = cross_entropy.backward(base.model, fitting, settings.micro_batch_tokens)
            metrics |= {"loss": loss, "grad_norm": grpo.clip_and_step(optimizer, recipe.max_norm)}
        else:
            metrics |= {"loss": 0.0, "grad_norm": 0.0}
        curve.report("supervised", metrics)
    if not taught:
        raise JobError(
            f"Every demonstration's prompt fills seq_len ({recipe.seq_len} tokens) or the model's "
            "context, which leaves nothing to learn. Raise seq_len, or shorten the prompts."
        )


def _length(turns: list[Sample]) -> int:
    """Tokens in the whole conversation, as for a rollout."""
    return max(len(turn.prompt) + len(turn.tokens) for turn in turns)
