"""An episode while its agent works: the workspace, the tools and the attempts."""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path

from aitai.chat.messages import ToolCall, ToolSpec
from aitai.chat.toolbox import Toolbox
from aitai.episodes.workspace import Workspace
from aitai.jobs.brief import Episode
from aitai.jobs.job import Choice, Submission, Validation

_NO_ARGUMENTS = {"type": "object", "properties": {}}
_FILE_TOOLS = Toolbox(
    [Workspace.list_files, Workspace.read_file, Workspace.write_file, Workspace.edit_file]
)
_BASELINES = ToolSpec(
    name="get_baseline_scores",
    description="Each allowed untrained model's score on the hidden evaluation.",
    parameters=_NO_ARGUMENTS,
)
_SUBMIT = ToolSpec(
    name="submit_job",
    description="Validate the job. If it is valid, it is trained and the episode ends.",
    parameters=_NO_ARGUMENTS,
)


class OpenEpisode:
    """Answers an agent's tool calls, whoever makes them. `Controller.open` gives one.

    opened = controller.open(episode)
    while not opened.closed:
        result = await opened.call(my_agent.next_call(opened.brief, opened.tools))
    record = await controller.finish(episode, opened.submission)
    """

    def __init__(
        self,
        episode: Episode,
        job: Path,
        *,
        baselines: Mapping[str, float],
        validate: Callable[[], Awaitable[Validation]],
        max_attempts: int,
        choices: Sequence[Choice] = (),
        notes_choices: bool = False,
    ) -> None:
        self.episode, self.brief = episode, episode.brief
        self.workspace = Workspace(job)
        self.choices = choices
        """The decisions that the workspace's job leaves open."""
        self.tools = (*_FILE_TOOLS.specs, _BASELINES, _SUBMIT)
        self.submission = Submission(attempts=0, job=None)
        """What the episode has come to so far."""
        self._baselines, self._validate = baselines, validate
        self._max_attempts, self._notes_choices = max_attempts, notes_choices

    @property
    def closed(self) -> bool:
        """Whether it has a valid job, or no attempt left."""
        return self.submission.job is not None or self.submission.attempts >= self._max_attempts

    async def call(self, call: ToolCall) -> str:
        """The tool's result. A bad call gets an error text, so the agent can try again."""
        # Also keeps a later call in the same reply from changing a job that has been validated.
        if self.closed:
            return "error: the episode is over"
        if not call.name:
            return "error: that tool call can't be read. Write it again, in the given format."
        if call.name not in (names := [tool.name for tool in self.tools]):
            return f"error: unknown tool {call.name[:80]!r}. The tools are {', '.join(names)}."
        if call.name == _BASELINES.name:
            return json.dumps({model: round(score, 3) for model, score in self._baselines.items()})
        if call.name == _SUBMIT.name:
            return await self._submit()
        return _FILE_TOOLS.call(self.workspace, call)

    async def _submit(self) -> str:
        validation = await self._validate()
        attempts = self.submission.attempts + 1
        if not validation.valid:
            self.submission = Submission(attempts=attempts, job=None)
            return f"{validation}\nAttempts left: {self._max_attempts - attempts}."
        self.submission = Submission(attempts=attempts, job=validation.spec, choices=self._chosen())
        return str(validation)

    def _chosen(self) -> dict[str, str] | None:
        if not self._notes_choices:
            return None
        options = {c.name: c.option_after(self.workspace.edits) for c in self.choices}
        return {name: option for name, option in options.items() if option} or None
