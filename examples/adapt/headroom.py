"""How much an agent could gain by adapting. It reads the training families, and no held-out one."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations
from statistics import fmean

import click
import design
from outcomes import Rewards, rewards
from scipy import stats

from aitai_backend_recorded import Table


def best(recipes: Mapping[str, Sequence[float]]) -> str:
    return max(recipes, key=lambda recipe: fmean(recipes[recipe]))


def leads(found: Rewards, budget: int) -> dict[str, float]:
    """By family: the reward of its own best recipe over that of the best for all families.

    Both recipes are picked on one seed and judged on the other, each way round. Judged on the
    seed that it was picked on, a family's best would lead by its luck alone.
    """
    twice = {
        case.family: recipes
        for case, recipes in found.items()
        if case.budget == budget and all(len(seeds) > 1 for seeds in recipes.values())
    }
    each_way = defaultdict(list)
    for picking, judging in permutations(range(2)) if twice else ():
        names = next(iter(twice.values()))
        single = best({name: [each[name][picking] for each in twice.values()] for name in names})
        for family, recipes in twice.items():
            own = best({name: [seeds[picking]] for name, seeds in recipes.items()})
            each_way[family].append(recipes[own][judging] - recipes[single][judging])
    return {family: fmean(values) for family, values in each_way.items()}


def recipe_rows(found: Rewards) -> Iterator[Sequence[str]]:
    yield ["Recipe", *(f"{what} at {b:,}" for b in design.BUDGETS for what in ("Reward", "Best"))]
    for name in design.settings().job_formats["verifiers"]["recipes"]:
        row = [f"`{name}`"]
        for budget in design.BUDGETS:
            cases = [recipes for case, recipes in found.items() if case.budget == budget]
            row.append(f"{fmean(fmean(recipes[name]) for recipes in cases):.3f}")
            row.append(str(sum(best(recipes) == name for recipes in cases)))
        yield row


def headroom_rows(found: Rewards) -> Iterator[Sequence[str]]:
    yield ["Budget", "Families with two seeds", "Headroom"]
    for budget in design.BUDGETS:
        values, figure = list(leads(found, budget).values()), "not measured"
        if len(values) > 1:
            low, high = stats.ttest_1samp(values, 0).confidence_interval()
            figure = f"{fmean(values):+.3f} [{low:+.3f}, {high:+.3f}]"
        yield [f"{budget:,}", str(len(values)), figure]


def markdown(header: Sequence[str], *rows: Sequence[str]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


@click.command()
def main() -> None:
    """Print each recipe's mean reward and the headroom, as Markdown."""
    found = rewards(Table.read(design.TABLE), design.TRAINING)
    click.echo("\n\n".join(markdown(*rows(found)) for rows in (recipe_rows, headroom_rows)))


if __name__ == "__main__":
    main()
