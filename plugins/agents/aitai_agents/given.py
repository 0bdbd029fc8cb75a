"""A control that submits jobs which were written beforehand."""

import shutil
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

import aitai
from aitai import DrivingAgent, OpenEpisode, RunPlugins, RunSettings, ToolCall


class Given(DrivingAgent):
    """Submits the jobs in a folder of yours: one for all families, or one for each."""

    name = "given"
    starts_from = "template"

    class Settings(aitai.Settings):
        jobs: Annotated[Path, AfterValidator(Path.absolute)] | None = None
        """A job's folder, or a folder of them, each named as its family is, without `SOURCE:`."""

    settings: Settings

    def missing(self, run: RunSettings) -> list[str]:
        jobs = self.settings.jobs
        if not (jobs and jobs.is_dir()):
            found = f"{jobs} is no folder" if jobs else "The given agent has no jobs"
            return [f"{found}. Name a job's folder: --set agents.given.jobs=DIR"]
        if _is_job(jobs):
            return []
        plugins = RunPlugins(run)
        families = plugins.families + (plugins.held_out_families if run.held_out.every else [])
        places = (self._job(family.name) for family in families)
        return [f"There is no job in {jobs}, or in {each}." for each in places if not _is_job(each)]

    async def drive(self, episode: OpenEpisode) -> None:
        shutil.rmtree(episode.workspace.root)
        shutil.copytree(self._job(episode.brief.family), episode.workspace.root)
        await episode.call(ToolCall.of("submit_job"))

    def _job(self, family: str) -> Path:
        jobs = self.settings.jobs or Path()
        return jobs if _is_job(jobs) else jobs / family.rpartition(":")[2]


def _is_job(folder: Path) -> bool:
    return (folder / "job.toml").is_file()
