"""Drives an open episode with a policy's replies: the loop that every built-in agent runs in."""

from collections.abc import Callable

from aitai.base.errors import ReplyLost
from aitai.base.seeds import derive_seed
from aitai.chat.messages import (
    Message,
    Policy,
    Request,
    Sampling,
    tool_result,
    with_call_ids,
)
from aitai.episodes.open_episode import OpenEpisode
from aitai.jobs.job import Submission
from aitai.settings import EpisodeSettings

REMINDER = "You called no tool. Call submit_job when the job is ready."
CUT_OFF = "Your reply was cut off, so none of its calls ran. Think less, and write smaller files."


async def take_turns(
    opened: OpenEpisode,
    policy: Policy,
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

    for message in opened.brief.messages:
        add(message)
    tokens_left = caps.max_tokens
    for turn in range(caps.max_turns):
        request = Request(
            messages=tuple(messages),
            tools=opened.tools,
            sampling=Sampling(max_tokens=min(tokens_left, caps.max_reply_tokens), thinking=True),
            seed=derive_seed(opened.episode.seed, "turn", turn),
        )
        try:
            reply = await policy.reply(request)
        except ReplyLost as error:
            return opened.submission.model_copy(update={"lost": str(error)})
        tokens_left -= reply.completion_tokens
        warned = messages[-1].role == "user" and turn > 0
        # What a cut-off reply had begun may be half a file.
        message = reply.message.model_copy(update={"tool_calls": ()} if reply.cut_off else {})
        add(with_call_ids(message, turn))
        calls = messages[-1].tool_calls
        for call in calls:
            add(tool_result(call, await opened.call(call)))
        context_full = reply.cut_off and not reply.completion_tokens
        if opened.closed or tokens_left <= 0 or context_full or (warned and not calls):
            break
        if not calls:
            add(Message(role="user", content=CUT_OFF if reply.cut_off else REMINDER))
    return opened.submission
