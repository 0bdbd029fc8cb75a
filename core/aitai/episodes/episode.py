"""The one loop in which every agent writes a job."""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path

from aitai.base.errors import ReplyLost
from aitai.base.seeds import derive_seed
from aitai.chat.messages import (
    Message,
    Policy,
    Request,
    Sampling,
    ToolCall,
    ToolSpec,
    tool_result,
    with_call_ids,
)
from aitai.chat.toolbox import Toolbox
from aitai.episodes.workspace import Workspace
from aitai.jobs.brief import Episode
from aitai.jobs.job import Choice, Submission, Validation
from aitai.settings import EpisodeSettings

_NO_ARGUMENTS = {"type": "object", "properties": {}}
_FILE_TOOLS = Toolbox(
    [Workspace.list_files, Workspace.read_file, Workspace.write_file, Workspace.edit_file]
)
TOOLS = (
    *_FILE_TOOLS.specs,
    ToolSpec(
        name="get_baseline_scores",
        description="Each allowed untrained model's score on the hidden evaluation.",
        parameters=_NO_ARGUMENTS,
    ),
    ToolSpec(
        name="submit_job",
        description="Validate the job. If it is valid, it is trained and the episode ends.",
        parameters=_NO_ARGUMENTS,
    ),
)
REMINDER = "You called no tool. Call submit_job when the job is ready."
CUT_OFF = "Your reply was cut off, so none of its calls ran. Think less, and write smaller files."


class Desk:
    """Answers an agent's calls, and counts its attempts."""

    def __init__(
        self,
        folder: Path,
        baselines: Mapping[str, float],
        validate: Callable[[], Awaitable[Validation]],
        max_attempts: int,
        choices: Sequence[Choice] = (),
    ) -> None:
        """A valid submission notes the option that the job has for each of `choices`."""
        self._workspace, self._choices = Workspace(folder), choices
        self._baselines, self._validate, self._max_attempts = baselines, validate, max_attempts
        self.submission = Submission(attempts=0, job=None)

    @property
    def closed(self) -> bool:
        return self.submission.job is not None or self.submission.attempts >= self._max_attempts

    async def answer(self, call: ToolCall) -> str:
        # Also keeps a later call in the same reply from changing a job that has been validated.
        if self.closed:
            return "error: the episode is over"
        if call.name == "get_baseline_scores":
            return json.dumps({model: round(score, 3) for model, score in self._baselines.items()})
        if not call.name:
            return "error: that tool call can't be read. Write it again, in the given format."
        if call.name not in (names := [tool.name for tool in TOOLS]):
            return f"error: unknown tool {call.name[:80]!r}. The tools are {', '.join(names)}."
        if call.name != "submit_job":
            return _FILE_TOOLS.call(self._workspace, call)
        validation = await self._validate()
        attempts = self.submission.attempts + 1
        if validation.valid:
            edits = self._workspace.edits
            made = {c.name: option for c in self._choices if (option := c.option_after(edits))}
            self.submission = Submission(
                attempts=attempts, job=validation.spec, choices=made or None
            )
            return str(validation)
        self.submission = Submission(attempts=attempts, job=None)
        return f"{validation}\nAttempts left: {self._max_attempts - attempts}."


async def write_job(
    episode: Episode,
    policy: Policy,
    desk: Desk,
    caps: EpisodeSettings,
    on_message: Callable[[Message], None],
) -> Submission:
    """Ask the policy for turns until it has a valid job or runs out of attempts, turns or tokens.

    Nothing here knows where replies come from, so another trainer's loop can supply each one.
    """
    messages: list[Message] = []

    def add(message: Message) -> None:
        messages.append(message)
        on_message(message)

    for message in episode.brief.messages:
        add(message)
    tokens_left = caps.max_tokens
    for turn in range(caps.max_turns):
        request = Request(
            messages=tuple(messages),
            tools=TOOLS,
            sampling=Sampling(max_tokens=min(tokens_left, caps.max_reply_tokens), thinking=True),
            seed=derive_seed(episode.seed, "turn", turn),
        )
        try:
            reply = await policy.reply(request)
        except ReplyLost as error:
            return desk.submission.model_copy(update={"lost": str(error)})
        tokens_left -= reply.completion_tokens
        warned = messages[-1].role == "user" and turn > 0
        # What a cut-off reply had begun may be half a file.
        message = reply.message.model_copy(update={"tool_calls": ()} if reply.cut_off else {})
        add(with_call_ids(message, turn))
        calls = messages[-1].tool_calls
        for call in calls:
            add(tool_result(call, await desk.answer(call)))
        context_full = reply.cut_off and not reply.completion_tokens
        if desk.closed or tokens_left <= 0 or context_full or (warned and not calls):
            break
        if not calls:
            add(Message(role="user", content=CUT_OFF if reply.cut_off else REMINDER))
    return desk.submission
