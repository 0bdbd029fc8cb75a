"""Turns a submission and a worker's result into an episode's record."""

from collections.abc import Mapping
from typing import Any

from aitai.jobs.brief import Episode
from aitai.jobs.job import Submission
from aitai.jobs.work import WEIGHTS, Result
from aitai.store.records import Baseline, Cost, EpisodeRecord


def record_of(
    episode: Episode,
    submission: Submission,
    result: Result | None,
    baselines: Mapping[str, Baseline],
    agent: str | None,
) -> EpisodeRecord:
    """All but the reward. `baselines` has each allowed model's, on the episode's family."""
    fields: dict[str, Any] = episode.model_dump(
        include={"id", "step", "group", "seed", "evaluation"}
    ) | {
        "family": episode.brief.family,
        "tier": episode.brief.tier,
        "agent": agent,
        "attempts": submission.attempts,
        "choices": submission.choices,
        "best_pre": max(baseline.scores.accuracy.value for baseline in baselines.values()),
    }
    job = submission.job
    if submission.lost:
        return EpisodeRecord(**fields, outcome="lost", error=submission.lost)
    if job is None or result is None:
        return EpisodeRecord(
            **fields, outcome="invalid" if submission.attempts else "no_submission"
        )

    before = baselines[job.model]
    fields |= {"model": job.model, "parameters": job.parameters, "usage": result.usage}
    fields |= {"pre": before.scores.accuracy.value, "overlap": result.overlap}
    if result.scores is None:
        return EpisodeRecord(**fields, outcome=result.status, error=result.error)
    if result.key != before.key:
        error = f"The scorer or the family changed after the baseline ({before.scorer})."
        return EpisodeRecord(**fields, outcome="lost", error=error)

    after, limits = result.scores.accuracy, episode.brief.rules.limits
    if result.usage:
        fields["cost"] = Cost(
            work=result.usage.tokens * before.model.parameters,
            max_work=limits.max_tokens * max(b.model.parameters for b in baselines.values()),
            seconds=result.usage.seconds,
            max_seconds=limits.max_seconds,
        )
    return EpisodeRecord(
        **fields,
        outcome="scored",
        post=after.value,
        n=after.n,
        post_interval=(after.low, after.high),
        gain=result.scores.gain_over(before.scores),
        failures=result.scores.failures,
        weights=f"episodes/{episode.id}/{WEIGHTS}",
    )
