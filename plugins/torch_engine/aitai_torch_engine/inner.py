"""The inner loop: a job's supervised stage and then its RL, on one LoRA."""

from aitai import Training
from aitai_torch_engine import models, rl, supervised
from aitai_torch_engine.curve import Curve
from aitai_torch_engine.recipe import Recipe
from aitai_torch_engine.settings import EngineSettings


def train(base: models.Base, training: Training, settings: EngineSettings) -> None:
    recipe = Recipe.model_validate(training.job.parameters)
    curve = Curve(training, steps=recipe.supervised_steps + recipe.max_steps)
    with base.with_lora(recipe.rank, recipe.alpha, training.seed) as adapter:
        if recipe.supervised_steps:
            supervised.train(base, training, recipe, settings, curve)
        if recipe.max_steps and not curve.past_cap:
            rl.train(base, training, recipe, settings, curve)
        models.save(adapter, training.weights)
