"""What a run shows, as data. The page's tables and the learning curve are drawn from it."""

from collections.abc import Sequence

from aitai import Frozen
from aitai_report.arms import Arm, arms
from aitai_report.reading import Run
from aitai_report.rounds import Round, rounds
from aitai_report.worth import Worth, best_choices, worth


class Findings(Frozen):
    """Each interval is a `value`, with the `low` and `high` ends of its 95% interval."""

    rounds: list[Round]
    options: list[Worth]
    best_choices: dict[str, str] | None
    arms: list[Arm]


def analyse(chain: Sequence[Run], evaluations: Sequence[Run]) -> Findings:
    """`chain` is a run after those that it was started from."""
    training = [each for run in chain for each in run.played if not each.record.evaluation]
    options = worth(training)
    return Findings(
        rounds=rounds(training),
        options=options,
        best_choices=best_choices(training, options),
        arms=arms(each for run in (*chain, *evaluations) for each in run.played),
    )
