"""The inner loop: a job's supervised stage and then its RL, on one LoRA."""

from aitai import Training
from aitai_torch_engine import adapters, rl, supervised
from aitai_torch_engine.curve import Curve
from aitai_torch_engine.models import Base
from aitai_torch_engine.recipe import Recipe


def train(base: Base, training: Training) -> None:
    recipe = Recipe.model_validate(training.job.parameters)
    curve = Curve(training, steps=recipe.supervised_steps + recipe.max_steps)
    with base.with_lora(recipe.rank, recipe.alpha, training.seed) as adapter:
        if recipe.supervised_steps:
            supervised.train(base, training, recipe, curve)
        if recipe.max_steps and not curve.past_cap:
            rl.train(base, training, recipe, curve)
        adapters.save(adapter, training.weights)
