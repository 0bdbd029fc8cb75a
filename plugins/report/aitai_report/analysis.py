"""What a run shows, as data."""

from aitai import Frozen
from aitai_report.arms import Arm, arms
from aitai_report.rounds import Rise, Round, rise, rounds
from aitai_report.subjects import Subject
from aitai_report.worth import Worth, best_choices, worth


class Findings(Frozen):
    """Each interval is a `value`, with the `low` and `high` ends of its 95% interval."""

    rounds: list[Round]
    rise: Rise | None
    options: list[Worth]
    best_choices: dict[str, str] | None
    arms: list[Arm]


def analyse(subject: Subject) -> Findings:
    options = worth(subject.training)
    return Findings(
        rounds=rounds(subject.training),
        rise=rise(subject.training),
        options=options,
        best_choices=best_choices(subject.training, options),
        arms=arms(subject.held_out),
    )
