"""The starter job's settings, sized to its data and to the run's caps."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from aitai import JobLimits, Rules, Value
from aitai_verifiers_jobs import parameters as keys

# For a family that generates its items. RL is left out, since demonstrations teach more for the
# same tokens. In batches of 4 at this rate, a model may learn nothing but the commonest answer.
GENERATED: dict[str, Value] = {
    keys.SUPERVISED_STEPS: 48,
    keys.SUPERVISED_BATCH: 8,
    keys.SUPERVISED_LR: 1.6e-3,
    keys.STEPS: 0,
    keys.LR: 2e-4,
}
FEWEST_BATCHES = 6
# The same where `job.short` is off, so that stored runs and recorded tables keep their jobs.
BOTH_STAGES = GENERATED | {keys.SUPERVISED_STEPS: 32, keys.SUPERVISED_BATCH: 4, keys.STEPS: 2}

# For a fixed list of rows. RL is left out: the rows already hold all that a rubric could pay for.
FIXED_ROWS: dict[str, Value] = {
    keys.SUPERVISED_BATCH: 8,
    keys.SUPERVISED_LR: 1.2e-3,
    keys.STEPS: 0,
}
PASSES = 5
FEWEST_STEPS = 24

_OF_RL = (keys.STEPS, keys.BATCH, keys.GROUP, keys.TEMPERATURE, keys.LR)


@dataclass(frozen=True)
class Material:
    """The demonstrations that a starter job has."""

    lengths: Sequence[int]
    """About how many tokens each has, with its prompt."""
    shared: int
    """Those of them that a batch counts only once."""
    fixed: bool
    """Whether they are all that there are."""

    def cost(self, batch: int) -> float:
        """About how many tokens a batch of this size counts."""
        return self.shared + batch * (fmean(self.lengths) - self.shared)


def rl_alone(rules: Rules) -> dict[str, Value]:
    return {key: rules.parameters[key].default for key in _OF_RL if key in rules.parameters}


def with_demonstrations(material: Material, rules: Rules) -> dict[str, Value]:
    generated = GENERATED if rules.limits.short else BOTH_STAGES
    values = rl_alone(rules) | (FIXED_ROWS if material.fixed else generated)
    if "rl" not in keys.stages(rules.limits):
        values = _without_rl(values)
    batch = int(values[keys.SUPERVISED_BATCH])
    affordable = batch * rules.limits.max_tokens / material.cost(batch)
    most_steps = int(rules.parameters[keys.SUPERVISED_STEPS].high or rules.limits.max_steps)
    if material.fixed:
        values |= _passes_over(len(material.lengths), batch, affordable, most_steps)
    elif rules.limits.short and rules.limits.max_tokens < JobLimits().max_tokens:
        values |= _spending(material, batch, most_steps, rules)
    else:
        values |= _shortened(values, affordable, most_steps)
    if keys.SEQ_LEN in rules.parameters:
        usual = int(rules.parameters[keys.SEQ_LEN].default)
        if (roomy := 2 * max(material.lengths)) > usual:
            values[keys.SEQ_LEN] = roomy
    return {key: _in_range(key, values[key], rules) for key in values if key in rules.parameters}


def _without_rl(values: dict[str, Value]) -> dict[str, Value]:
    """The supervised stage gets a demonstration for each rollout that RL would have had."""
    rollouts = int(values[keys.STEPS]) * int(values.get(keys.BATCH, 0))
    kept = {key: value for key, value in values.items() if key not in _OF_RL}
    if rollouts:
        more = rollouts // int(values[keys.SUPERVISED_BATCH])
        kept[keys.SUPERVISED_STEPS] = int(values[keys.SUPERVISED_STEPS]) + more
    return kept | {keys.STEPS: 0}


def _passes_over(rows: int, batch: int, affordable: float, most_steps: int) -> dict[str, Value]:
    """Where steps run short, batches grow. Where tokens do, there are fewer passes."""
    wanted = min(max(PASSES * rows, FEWEST_STEPS * batch), affordable)
    batch = max(batch, math.ceil(wanted / most_steps))
    return {keys.SUPERVISED_STEPS: max(1, int(wanted / batch)), keys.SUPERVISED_BATCH: batch}


def _spending(material: Material, batch: int, most_steps: int, rules: Rules) -> dict[str, Value]:
    """A cap below the default is a budget. Up to a batch stays unspent, so long ones shrink."""
    while (paid := rules.limits.max_tokens / material.cost(batch)) < FEWEST_BATCHES and batch > 1:
        batch -= 1
    is_auto = paid < 2 * most_steps and rules.parameters[keys.SUPERVISED_STEPS].allows(keys.AUTO)
    steps = keys.AUTO if is_auto else max(1, min(int(paid), most_steps))
    return {keys.SUPERVISED_STEPS: steps, keys.SUPERVISED_BATCH: batch}


def _shortened(values: dict[str, Value], affordable: float, most_steps: int) -> dict[str, Value]:
    """Each stage's steps. If the cap on tokens can't pay for both, they shrink alike."""
    supervised = min(int(values[keys.SUPERVISED_STEPS]), most_steps)
    rl = min(int(values[keys.STEPS]), most_steps)
    demonstrations, rollouts = int(values[keys.SUPERVISED_BATCH]), int(values.get(keys.BATCH, 0))
    share = affordable / (supervised * demonstrations + rl * rollouts)
    if share < 1:
        rl = max(1, int(rl * share)) if rl else 0
        supervised = max(1, min(supervised, int((affordable - rl * rollouts) / demonstrations)))
    return {keys.SUPERVISED_STEPS: supervised, keys.STEPS: rl}


def _in_range(key: str, value: Value, rules: Rules) -> Value:
    """A trainer may take a narrower range than the format's."""
    parameter = rules.parameters[key]
    if not isinstance(value, str):
        if parameter.low is not None and value < parameter.low:
            return parameter.low
        if parameter.high is not None and value > parameter.high:
            return parameter.high
    return value
