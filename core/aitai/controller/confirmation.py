"""Scores a run's best models again on the sealed set, which played no part in picking them."""

from collections.abc import Iterable

from aitai.base.concurrency import map_concurrently
from aitai.base.errors import AitaiError
from aitai.jobs.work import Result, Work
from aitai.pool.pool import Pool
from aitai.store.records import Baseline, Confirmation, EpisodeRecord


async def confirm(
    pool: Pool, episode: EpisodeRecord, baselines: Iterable[Baseline]
) -> Confirmation:
    """`baselines` are those of the episode's family, whose models are measured again too."""
    works = [
        Work(
            id=f"sealed-{episode.family}-{number}",
            kind="baseline",
            folder=".",
            family=episode.family,
            tier=episode.tier,
            model=baseline.model.name,
            revision=baseline.model.revision,
            scorer=baseline.scorer,
            split="sealed",
        )
        for number, baseline in enumerate(sorted(baselines, key=lambda b: b.model.name), start=1)
    ]
    own = next(index for index, work in enumerate(works) if work.model == episode.model)
    trained = {"id": f"sealed-{episode.id}", "kind": "score", "folder": f"episodes/{episode.id}"}
    results: list[Result] = await map_concurrently(
        pool.submit, [*works, works[own].model_copy(update=trained)]
    )
    if failed := next((result for result in results if result.scores is None), None):
        raise AitaiError(
            f"{episode.id} could not be scored on the sealed set: {failed.error} "
            "To end the run without that, add --set evaluation.confirm=false."
        )
    *before, after = (result.scores for result in results if result.scores)
    best = max(before, key=lambda scores: scores.accuracy.value)
    return Confirmation(
        episode=episode.id,
        family=episode.family,
        pre=before[own].accuracy,
        best_pre=best.accuracy,
        post=after.accuracy,
        gain=after.gain_over(before[own]),
        uplift=after.gain_over(best),
        scores=after,
    )
