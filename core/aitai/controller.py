"""Runs episodes: brief, agent, validation, queue, reward. An outer trainer decides when."""

import asyncio
import os
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean

from aitai.brief import write_brief
from aitai.chat import Policy
from aitai.episode import Desk, Episode, Submission, write_job
from aitai.errors import AitaiError
from aitai.family import Family
from aitai.job_folder import note_family
from aitai.jobs import Validation
from aitai.observer import Observer
from aitai.outcomes import record_of
from aitai.pool import Pool
from aitai.records import Baseline, EpisodeRecord, StepRecord
from aitai.rollout import map_concurrently
from aitai.run_folder import RunFolder
from aitai.seeds import derive_seed
from aitai.setup import Setup
from aitai.work import JOB, ModelInfo, Progress, Work


class Controller:
    def __init__(self, setup: Setup, folder: RunFolder, observer: Observer) -> None:
        self.setup, self.folder, self.seed = setup, folder, setup.seed
        self.steps = range(1, setup.settings.steps + 1)
        self.pool = Pool(setup.backend, folder, folder.info.settings, self._progress)
        self._observer = observer
        self._baselines: dict[str, dict[str, Baseline]] = defaultdict(dict)
        self._playing: set[str] = set()
        self._rewards: dict[int, list[float]] = defaultdict(list)
        # More probes than cores would run into their time caps through no fault of the job.
        self._probes = asyncio.Semaphore(os.cpu_count() or 1)

    async def measure_baselines(self, families: Sequence[Family]) -> list[Baseline]:
        models = self.setup.limits.models
        pairs = [(family.name, *each) for family in families for each in enumerate(models, 1)]
        return await map_concurrently(lambda pair: self._measure(*pair), pairs)

    def families_of(self, step: int) -> list[Family]:
        """One for each group. Every family comes once before any comes again."""
        families, groups = self.setup.families, self.setup.settings.groups
        drawn = []
        for index in range((step - 1) * groups, step * groups):
            lap, place = divmod(index, len(families))
            rng = random.Random(derive_seed(self.seed, "families", lap))
            drawn.append(rng.sample(families, len(families))[place])
        return drawn

    def groups(self, step: int) -> list[list[Episode]]:
        """A step's episodes. Those of a group share a brief, and each has a seed of its own."""
        size = self.setup.settings.group_size
        groups = []
        for group, family in enumerate(self.families_of(step), start=1):
            brief = write_brief(self.setup, family, derive_seed(self.seed, "brief", step, group))
            groups.append(
                [
                    Episode(
                        id=f"{step:03d}-{number:02d}",
                        step=step,
                        group=group,
                        seed=derive_seed(self.seed, "episode", step, number),
                        brief=brief,
                    )
                    for number in range((group - 1) * size + 1, group * size + 1)
                ]
            )
        return groups

    async def play(self, episode: Episode, model: Policy | None = None) -> EpisodeRecord:
        """One whole episode. `model` is what the agent thinks with, if it learns."""
        setup, brief = self.setup, episode.brief
        job = self.folder.episode_folder(episode.id) / JOB
        self._playing.add(episode.id)
        self._progress(episode.id, Progress(stage="writing"))
        if setup.agent.starts_from == "starter":
            family = setup.registry.family(brief.family)
            choices = setup.job_format.write_starter(
                job, family, brief.tier, brief.rules, brief.seed
            )
        else:
            choices = setup.job_format.write_template(job, brief.rules)

        async def validate() -> Validation:
            self._progress(episode.id, Progress(stage="validating"))
            async with self._probes:
                check = setup.job_format.validate
                validation = await asyncio.to_thread(check, job, brief.rules, setup.sandbox)
            if not validation.valid:
                self._progress(episode.id, Progress(stage="writing", note="the job was not valid"))
            return validation

        scores = {
            name: b.scores.accuracy.value for name, b in self._baselines[brief.family].items()
        }
        caps = setup.settings.episode
        submission = await write_job(
            episode,
            setup.agent.policy(brief, choices, model),
            Desk(job, scores, validate, caps.max_attempts),
            caps,
            partial(self.folder.add_message, episode.id),
        )
        return await self.finish(episode, submission, setup.agent.name)

    async def finish(
        self, episode: Episode, submission: Submission, agent: str | None = None
    ) -> EpisodeRecord:
        """Train and score the episode's job if it is valid, then record and reward the episode."""
        brief, folder = episode.brief, self.folder.episode_folder(episode.id)
        baselines = self._baselines[brief.family]
        note_family(folder / JOB, brief.family, brief.tier)
        self._playing.add(episode.id)
        result = None
        if job := submission.job:
            result = await self.pool.submit(
                Work(
                    id=episode.id,
                    kind="train",
                    folder=folder.relative_to(self.folder.root).as_posix(),
                    family=brief.family,
                    tier=brief.tier,
                    model=job.model,
                    revision=baselines[job.model].model.revision,
                    job=job,
                    seed=episode.seed,
                )
            )
        record = self.setup.reward.apply(record_of(episode, submission, result, baselines, agent))
        self._playing.remove(episode.id)
        self.folder.add_episode(record, result)
        if record.reward is not None:
            self._rewards[episode.step].append(record.reward)
        self._observer.on_episode(record)
        return record

    def end_step(
        self, step: int, checkpoint: Path | None = None, metrics: Mapping[str, float] | None = None
    ) -> None:
        rewards = self._rewards.pop(step, [])
        record = StepRecord(
            step=step,
            mean_reward=fmean(rewards) if rewards else None,
            checkpoint=checkpoint.relative_to(self.folder.root).as_posix() if checkpoint else None,
            metrics=dict(metrics or {}),
        )
        self.folder.add_step(record)
        self._observer.on_step(record)

    def note_model(self, model: ModelInfo) -> None:
        """Record in `run.json` that the run uses this revision."""
        self.folder.update_info(models=self.folder.info.models | {model.name: model})

    async def _measure(self, family: str, number: int, model: str) -> Baseline:
        tier, name = self.setup.settings.tier, f"baseline-{family}-{number}"
        work = Work(id=name, kind="baseline", folder=".", family=family, tier=tier, model=model)
        result = await self.pool.submit(work)
        if result.scores is None:
            raise AitaiError(result.error or f"The baseline of {model} was lost.")
        measured = result.model_dump(include={"model", "scorer", "key", "scores"})
        baseline = self._baselines[family][model] = Baseline(family=family, tier=tier, **measured)
        self.folder.add_baseline(baseline)
        self.note_model(baseline.model)
        self._observer.on_baseline(name, baseline)
        return baseline

    def _progress(self, name: str, progress: Progress) -> None:
        if name in self._playing:
            self.folder.set_progress(name, progress)
        self._observer.on_progress(name, progress)
