"""How much an agent could gain by adapting. It reads the training families, and no held-out one."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations
from statistics import fmean

import design
import estimates
import numpy as np
import outcomes
from outcomes import Rewards

from aitai_backend_recorded import Table


def best(recipes: Mapping[str, Sequence[float]]) -> str:
    return max(recipes, key=lambda recipe: fmean(recipes[recipe]))


def leads(found: Rewards, budget: int, names: Sequence[str]) -> dict[str, float]:
    """By family: the reward of its own best recipe over that of the best for all families.

    Both recipes are picked on one seed and judged on the other, each way round. Judged on the
    seed that it was picked on, a family's best would lead by its luck alone.
    """
    twice = {
        case.family: {name: recipes[name] for name in names}
        for case, recipes in found.items()
        if case.budget == budget and all(len(recipes[name]) > 1 for name in names)
    }
    each_way = defaultdict(list)
    for picking, judging in permutations(range(2)) if twice else ():
        single = best({name: [each[name][picking] for each in twice.values()] for name in names})
        for family, recipes in twice.items():
            own = best({name: [seeds[picking]] for name, seeds in recipes.items()})
            each_way[family].append(recipes[own][judging] - recipes[single][judging])
    return {family: fmean(values) for family, values in each_way.items()}


def recipe_rows(found: Rewards) -> Iterator[Sequence[str]]:
    yield ["Recipe", *(f"{what} at {b:,}" for b in design.BUDGETS for what in ("Reward", "Best"))]
    for name in design.RECIPES:
        row = [f"`{name}`"]
        for budget in design.BUDGETS:
            cases = [recipes for case, recipes in found.items() if case.budget == budget]
            row.append(f"{fmean(fmean(recipes[name]) for recipes in cases):.3f}")
            row.append(str(sum(best(recipes) == name for recipes in cases)))
        yield row


def headroom_rows(found: Rewards) -> Iterator[Sequence[str]]:
    small = [name for name, recipe in design.RECIPES.items() if recipe["model"] == design.MODELS[0]]
    yield ["Budget", "Families with two seeds", "Headroom without `larger`", "With it"]
    for budget in design.BUDGETS:
        both = [list(leads(found, budget, names).values()) for names in (small, [*design.RECIPES])]
        figures = (estimates.text(estimates.mean(np.array(each)[:, None])) for each in both)
        yield [f"{budget:,}", str(len(both[-1])), *figures]


def tables() -> Iterator[Iterator[Sequence[str]]]:
    found = outcomes.rewards(outcomes.jobs(Table.read(design.TABLE), design.TRAINING))
    yield recipe_rows(found)
    yield headroom_rows(found)
