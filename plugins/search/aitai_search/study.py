"""A starter job's choices as an Optuna study. The same seed and scores give the same picks."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from aitai import Choice, PilotRecord

_SIGNIFICANT_DIGITS = 3


class ChoiceStudy:
    def __init__(
        self,
        choices: Sequence[Choice],
        *,
        sampler: Literal["tpe", "random"],
        startup: int,
        seed: int,
        earlier: Sequence[PilotRecord] = (),
    ) -> None:
        """It goes on from the `earlier` pilots. With none, its first picks are the starter's."""
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        seed %= 2**32  # The most that NumPy takes.
        samplers = {
            "tpe": optuna.samplers.TPESampler(n_startup_trials=startup, seed=seed),
            "random": optuna.samplers.RandomSampler(seed=seed),
        }
        self._study = optuna.create_study(direction="maximize", sampler=samplers[sampler])
        self._space = {c.name: _distribution(c) for c in choices if len(c.options) > 1}
        for pilot in earlier:
            self._add(pilot)
        if not earlier:
            self._study.enqueue_trial(self._values({c.name: c.kept for c in choices if c.kept}))

    def ask(self) -> dict[str, str]:
        """An answer to each choice. Call `tell` before asking again."""
        self._trial = self._study.ask(self._space)
        return {name: _answer(value) for name, value in self._trial.params.items()}

    def tell(self, pilot: PilotRecord | None) -> None:
        """What came of the latest picks. None if no pilot was run on them."""
        if pilot is None:
            self._study.tell(self._trial, state=optuna.trial.TrialState.FAIL)
        else:
            self._study.tell(self._trial, _score(pilot))

    def _add(self, pilot: PilotRecord) -> None:
        values = self._values(pilot.choices or {})
        space = {name: self._space[name] for name in values}
        # Each try's starter is sized to its own items, so a value may be out of this one's range.
        with suppress(ValueError):
            trial = optuna.trial.create_trial(
                params=values, distributions=space, value=_score(pilot)
            )
            self._study.add_trial(trial)

    def _values(self, answers: Mapping[str, str]) -> dict[str, Any]:
        kinds = {IntDistribution: int, FloatDistribution: float, CategoricalDistribution: str}
        return {
            name: kinds[type(distribution)](answers[name])
            for name, distribution in self._space.items()
            if name in answers
        }


def _distribution(choice: Choice) -> BaseDistribution:
    """A number may be any from the lowest option to the highest.

    A setting's whole range, such as 1e-7 to 0.01, is far more than a few pilots could cover.
    """
    if choice.numbers is None or choice.numbers.sparse:
        return CategoricalDistribution(list(choice.options))
    low, *_, high = sorted(map(float, choice.options))
    if isinstance(choice.numbers.allowed.default, int):
        return IntDistribution(int(low), int(high))
    return FloatDistribution(low, high, log=low > 0)


def _answer(value: object) -> str:
    if isinstance(value, float):
        value = float(f"{value:.{_SIGNIFICANT_DIGITS}g}")
    return str(value)


def _score(pilot: PilotRecord) -> float:
    """A job that crashed is as bad as can be."""
    return pilot.post or 0.0
