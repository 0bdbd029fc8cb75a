"""How a run tells whoever is watching what it is doing."""

from pathlib import Path

from aitai.controller.planning import Plan
from aitai.jobs.work import Progress
from aitai.store.records import Baseline, Confirmation, EpisodeRecord, StepRecord
from aitai.store.run_folder import RunFolder


class Observer:
    """Override what you want to hear about."""

    def approves(self, plan: Plan) -> bool:
        """Whether a run that costs money may start with no `max_usd`."""
        return False

    def on_plan(self, plan: Plan) -> None:
        """Before a new run's checks."""

    def on_start(self, folder: RunFolder) -> None: ...

    def on_progress(self, name: str, progress: Progress) -> None:
        """`name` is the id of an episode, or of a baseline's work."""

    def on_warning(self, message: str) -> None: ...

    def on_baseline(self, name: str, baseline: Baseline) -> None: ...

    def on_episode(self, episode: EpisodeRecord) -> None: ...

    def on_step(self, step: StepRecord) -> None: ...

    def on_confirmation(self, confirmation: Confirmation) -> None: ...

    def on_spend(self, usd: float) -> None:
        """What the run has spent so far, in all."""

    def on_report(self, path: Path) -> None: ...
