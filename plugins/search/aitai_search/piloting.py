"""Spends an episode's pilots on a study's picks, and submits the best of them."""

import json
from collections.abc import Mapping

from aitai import OpenEpisode, PilotRecord, ReplyLost, ToolCall
from aitai_search.study import ChoiceStudy

_MOST_MISSES = 3
"""Picks in a row that give no new pilot: a repeat of an earlier one, or a pilot that was lost."""


async def pilot_and_submit(episode: OpenEpisode, study: ChoiceStudy) -> None:
    """The job that it submits was piloted, so its weights are reused and it needs no tokens."""
    misses = 0
    while misses < _MOST_MISSES:
        await _change_to(episode, study.ask())
        before = len(episode.pilots)
        answer = await episode.call(ToolCall.of("run_pilot"))
        misses = 0 if len(episode.pilots) > before else misses + 1
        if answer.startswith("error"):
            study.tell(None)
            continue
        result = json.loads(answer)
        pilot = episode.pilots[result["pilot"] - 1]
        study.tell(pilot)
        if not (result["pilots_left"] and _leaves_a_step(pilot, result["tokens_left"])):
            break
    if not episode.pilots:
        raise ReplyLost(f"None of the search's pilots could be run. The last one gave {answer}")
    await _change_to(episode, max(episode.pilots, key=_merit).choices or {})
    await episode.call(ToolCall.of("submit_job"))


async def _change_to(episode: OpenEpisode, picks: Mapping[str, str]) -> None:
    current = episode.chosen() or {}
    for choice in episode.choices:
        for edit in choice.edits(picks.get(choice.name), instead_of=current.get(choice.name)):
            await episode.call(ToolCall.of("edit_file", **edit.model_dump()))


def _steps(pilot: PilotRecord) -> int:
    return pilot.usage.steps if pilot.usage else 0


def _leaves_a_step(pilot: PilotRecord, tokens_left: int) -> bool:
    """Whether the tokens that are left would pay for one more step of this pilot's size."""
    if pilot.usage and pilot.usage.steps:
        return tokens_left >= pilot.usage.tokens / pilot.usage.steps
    return pilot.outcome == "crashed"  # Otherwise its first step was already past the cap.


def _merit(pilot: PilotRecord) -> tuple[bool, bool, float]:
    """A pilot that had no tokens for a step is the untrained model, and no job to submit."""
    return pilot.outcome == "scored", _steps(pilot) > 0, pilot.post or 0.0
