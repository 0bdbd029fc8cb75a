"""Runs episodes: brief, agent, validation, queue, reward. An outer trainer decides when."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean

from aitai.base.concurrency import map_concurrently
from aitai.chat.messages import Policy
from aitai.controller.baselines import Baselines
from aitai.controller.confirmation import confirm
from aitai.controller.observer import Observer
from aitai.episodes import schedule
from aitai.episodes.episode import Desk, write_job
from aitai.episodes.outcomes import record_of
from aitai.families.family import Family
from aitai.jobs.brief import Episode
from aitai.jobs.folder import note_family, noted_family
from aitai.jobs.job import Submission, Validation
from aitai.jobs.work import JOB, ModelInfo, Progress, Work
from aitai.plugins.run_control import RunControl
from aitai.plugins.run_plugins import RunPlugins
from aitai.pool.pool import Pool
from aitai.store import pruning
from aitai.store.ledger import Billed, Ledger
from aitai.store.records import Baseline, EpisodeRecord, StepRecord
from aitai.store.run_folder import RunFolder


class Controller(RunControl):
    """It starts from what the run folder holds, so resuming takes no path of its own."""

    def __init__(self, setup: RunPlugins, folder: RunFolder, observer: Observer) -> None:
        plugins = self.plugins = setup
        self.setup = setup
        """Another name for `plugins`."""
        self.settings, self.folder, self.seed = plugins.settings, folder, plugins.seed
        self.steps = range(len(folder.steps()) + 1, folder.info.planned_steps + 1)
        """Those that are still to do."""
        self.ledger = Ledger(folder, plugins.settings.max_usd, observer.on_spend)
        self.pool = Pool(
            plugins.backend,
            folder,
            folder.info.settings,
            self._progress,
            self.ledger,
            observer.on_warning,
        )
        self._observer = observer
        self._agent = folder.info.settings.agent or None
        self._baselines = Baselines(plugins, folder, self.pool, observer)
        self._playing: set[str] = set()
        self._writing: dict[str, asyncio.Event] = {}
        stored = folder.episodes()
        self._finished = {e.id: e for e in stored if e.step in self.steps or e.evaluation}
        """The episodes of evaluations, and of steps that haven't ended."""
        self._last_step = 0
        self._ended: dict[int, asyncio.Event] = defaultdict(asyncio.Event)
        self._with_weights = {e.id: e for e in stored if e.weights}
        # More probes than cores would run into their time caps through no fault of the job.
        self._probes = asyncio.Semaphore(os.cpu_count() or 1)

    async def measure_baselines(self, families: Sequence[Family]) -> list[Baseline]:
        return await self._baselines.measure([family.name for family in families])

    def families_of(self, step: int) -> list[Family]:
        """One for each group. Every family comes once before any comes again."""
        return schedule.families_of(self.plugins, step)

    def groups(self, step: int) -> list[list[Episode]]:
        """A step's episodes. Those of a group share a brief, and each has a seed of its own."""
        return schedule.groups(self.plugins, step)

    async def play(self, episode: Episode, model: Policy | None = None) -> EpisodeRecord:
        """One whole episode. `model` is what the agent thinks with, if it learns.

        In a resumed run, an agent that had submitted isn't asked again. What an outer trainer
        needs of its replies belongs in the episode's folder, which is emptied if it starts over.
        """
        if episode.id in self._finished:
            return self._finished[episode.id]
        written = self._writing[episode.id] = asyncio.Event()
        try:
            submission = self.folder.submission(episode.id) or await self._write(episode, model)
        finally:
            self._writing.pop(episode.id, None)
            written.set()
        del model  # It may hold this conversation's cache, and the job can be hours in the queue.
        return await self.finish(episode, submission, self._agent)

    async def agents_done(self) -> None:
        """Waits for the agents that are writing now. Their model may then be updated in place."""
        for written in list(self._writing.values()):
            await written.wait()

    async def _write(self, episode: Episode, model: Policy | None) -> Submission:
        plugins, brief = self.plugins, episode.brief
        self.folder.restart_episode(episode.id)
        job = self.folder.episode_folder(episode.id) / JOB
        self._playing.add(episode.id)
        self._progress(episode.id, Progress(stage="writing"))
        family = plugins.family(brief.family)
        if plugins.agent.starts_from == "starter":
            choices = plugins.job_format.write_starter(
                job, family, brief.tier, brief.rules, brief.seed
            )
        else:
            choices = plugins.job_format.write_template(job, brief.rules)
            if family.splits and plugins.agent.writes_code:
                plugins.job_format.write_rows(job, family, brief.tier)

        async def validate() -> Validation:
            self._progress(episode.id, Progress(stage="validating"))
            async with self._probes:
                check = plugins.job_format.validate
                validation = await asyncio.to_thread(check, job, brief.rules, plugins.sandbox)
            if not validation.valid:
                self._progress(episode.id, Progress(stage="writing", note="the job was not valid"))
            return validation

        baselines = self._baselines.of(brief.family)
        scores = {name: baselines[name].scores.accuracy.value for name in brief.rules.limits.models}
        caps = plugins.settings.episode
        # An agent that writes code can get around an option's edit.
        noted = () if plugins.agent.writes_code else choices
        return await write_job(
            episode,
            Billed(plugins.agent.policy(brief, choices, model), self.ledger, episode.id),
            Desk(job, scores, validate, caps.max_attempts, noted),
            caps,
            partial(self.folder.add_message, episode.id),
        )

    async def finish(
        self, episode: Episode, submission: Submission, agent: str | None = None
    ) -> EpisodeRecord:
        """Train and score the episode's job if it is valid, then record and reward the episode."""
        brief, folder = episode.brief, self.folder.episode_folder(episode.id)
        baselines = self._baselines.of(brief.family)
        noted = noted_family(folder / JOB)
        by_model = self.plugins.agent.writes_code if agent else bool(noted and noted.by_model)
        if self.folder.submission(episode.id) is None:
            family = self.settings.family_files.get(brief.family, brief.family)
            note_family(folder / JOB, str(family), brief.tier, by_model=by_model)
            self.folder.add_submission(episode.id, submission)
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
                    scorer=baselines[job.model].scorer,
                    split=self.settings.evaluation.split,
                    job=job,
                    confined=by_model,
                    seed=episode.seed,
                    step=episode.step,
                    size=self.plugins.job_format.size(job) * baselines[job.model].model.parameters,
                )
            )
        record = record_of(episode, submission, result, baselines, agent)
        record = record.model_copy(update={"usd": self.ledger.spent_on(episode.id)})
        record = self.plugins.reward.apply(record)
        self._playing.remove(episode.id)
        self.folder.add_episode(record, result)
        self._finished[record.id] = record
        if record.weights:
            self._with_weights[record.id] = record
        self._observer.on_episode(record)
        return record

    def end_step(
        self, step: int, checkpoint: Path | None = None, metrics: Mapping[str, float] | None = None
    ) -> None:
        """Commit a step. Until then, a resumed run starts it again from the last checkpoint."""
        groups: dict[int, list[float]] = {}
        for episode in [e for e in self._finished.values() if e.step == step and not e.evaluation]:
            rewards = groups.setdefault(episode.group, [])
            rewards += [] if episode.reward is None else [episode.reward]
            del self._finished[episode.id]
        rewards = [reward for group in groups.values() for reward in group]
        record = StepRecord(
            step=step,
            mean_reward=fmean(rewards) if rewards else None,
            checkpoint=checkpoint.relative_to(self.folder.root).as_posix() if checkpoint else None,
            metrics=dict(metrics or {}),
            skipped_groups=sum(len(set(group)) < 2 for group in groups.values()),
        )
        self._prune(step, evaluation=False)
        self.folder.add_step(record)
        self._observer.on_step(record)
        if step in self._ended:
            self._ended[step].set()
        self._last_step = step

    async def step_ended(self, step: int) -> None:
        if step in self.steps and step > self._last_step:
            await self._ended[step].wait()

    async def evaluate(self, step: int, weights: str | None) -> None:
        """Play the held-out episodes with the agent as it was after `step`."""
        episodes = schedule.held_out_episodes(self.plugins, step)
        if self.plugins.agent.learns and not all(self.folder.submission(e.id) for e in episodes):
            async with self.plugins.outer_trainer.models(weights) as model:
                await map_concurrently(lambda episode: self.play(episode, model()), episodes)
        else:
            await map_concurrently(self.play, episodes)
        self._prune(step, evaluation=True)

    def _prune(self, step: int, *, evaluation: bool) -> None:
        kept = [e for e in self._with_weights.values() if e.evaluation == evaluation]
        old = pruning.to_prune(kept, step, self.settings.keep)
        self.folder.prune(old)
        for name in old:
            del self._with_weights[name]

    async def confirm_best(self) -> None:
        """Score each family's best model on the sealed set, once."""

        async def one(episode: EpisodeRecord) -> None:
            confirmation = await confirm(
                self.pool, episode, self._baselines.of(episode.family).values()
            )
            self.folder.add_confirmation(confirmation)
            self._observer.on_confirmation(confirmation)

        done = {confirmation.episode for confirmation in self.folder.confirmations()}
        ranked = pruning.ranked(e for e in self._with_weights.values() if not e.evaluation)
        await map_concurrently(one, (best for best, *_ in ranked.values() if best.id not in done))

    def note_model(self, model: ModelInfo) -> None:
        """Record in `run.json` that the run uses this revision."""
        self.folder.note_model(model)

    def _progress(self, name: str, progress: Progress) -> None:
        if name in self._playing:
            self.folder.set_progress(name, progress)
        self._observer.on_progress(name, progress)
