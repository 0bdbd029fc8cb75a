"""The agent's part of a run's episodes, from an empty folder to a submission."""

import asyncio
import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from aitai.chat.messages import Policy
from aitai.episodes.open_episode import OpenEpisode
from aitai.episodes.turns import take_turns
from aitai.jobs.brief import Brief, Episode
from aitai.jobs.job import Choice, Submission, Validation
from aitai.jobs.work import JOB, Progress
from aitai.plugins.run_plugins import RunPlugins
from aitai.store.ledger import Billed, Ledger
from aitai.store.records import Baseline
from aitai.store.run_folder import RunFolder


class JobWriting:
    def __init__(
        self,
        plugins: RunPlugins,
        folder: RunFolder,
        ledger: Ledger,
        on_progress: Callable[[str, Progress], None],
    ) -> None:
        self._plugins, self._folder, self._ledger = plugins, folder, ledger
        self._on_progress = on_progress
        self._under_way: set[asyncio.Event] = set()
        # More probes than cores would run into their time caps through no fault of the job.
        self._probes = asyncio.Semaphore(os.cpu_count() or 1)

    def open(self, episode: Episode, baselines: Mapping[str, Baseline]) -> OpenEpisode:
        """A fresh workspace, in place of any that a stopped run left."""
        self._folder.restart_episode(episode.id)
        job = self._folder.episode_folder(episode.id) / JOB
        self._on_progress(episode.id, Progress(stage="writing"))
        models = episode.brief.rules.limits.models
        return OpenEpisode(
            episode,
            job,
            choices=self._write_first_job(job, episode.brief),
            # An agent that writes code can get around an option's edit.
            notes_choices=not self._plugins.agent.writes_code,
            baselines={model: baselines[model].scores.accuracy.value for model in models},
            validate=partial(self._validate, episode, job),
            max_attempts=self._plugins.settings.episode.max_attempts,
        )

    async def write(self, opened: OpenEpisode, model: Policy | None) -> Submission:
        """Let the run's agent take its turns. `model` is what it thinks with, if it learns."""
        name, done = opened.episode.id, asyncio.Event()
        self._under_way.add(done)
        try:
            policy = self._plugins.agent.policy(opened.brief, opened.choices, model)
            return await take_turns(
                opened,
                Billed(policy, self._ledger, name),
                self._plugins.settings.episode,
                partial(self._folder.add_message, name),
            )
        finally:
            self._under_way.remove(done)
            done.set()

    async def all_done(self) -> None:
        """Waits for the agents that are writing now."""
        for done in list(self._under_way):
            await done.wait()

    def _write_first_job(self, job: Path, brief: Brief) -> list[Choice]:
        agent, job_format = self._plugins.agent, self._plugins.job_format
        family = self._plugins.family(brief.family)
        if agent.starts_from == "starter":
            return job_format.write_starter(job, family, brief.tier, brief.rules, brief.seed)
        choices = job_format.write_template(job, brief.rules)
        if family.splits and agent.writes_code:
            job_format.write_rows(job, family, brief.tier)
        return choices

    async def _validate(self, episode: Episode, job: Path) -> Validation:
        self._on_progress(episode.id, Progress(stage="validating"))
        check, sandbox = self._plugins.job_format.validate, self._plugins.sandbox
        async with self._probes:
            validation = await asyncio.to_thread(check, job, episode.brief.rules, sandbox)
        if not validation.valid:
            self._on_progress(episode.id, Progress(stage="writing", note="the job was not valid"))
        return validation
