"""Rollouts as plain text, for an agent or a terminal."""

from aitai.chat.messages import shortened
from aitai.chat.rollout import Rollout
from aitai.families.scoring import Example
from aitai.jobs.work import KeptRollout

_MAX_CHARACTERS = 1500


def dev_reply_text(example: Example) -> str:
    verdict = example.verdict.replace("_", " ")
    score = f", score {example.score:.2f}" if example.score not in (None, 0, 1) else ""
    heading = f"[{verdict}{score}; the right answer is {_cut(example.answer)}]"
    return f"{heading}\n{_conversation(example.prompt, example.rollout)}"


def kept_rollout_text(step: int, kept: KeptRollout) -> str:
    terms = ", ".join(f"{name} {value:.2f}" for name, value in kept.grade.terms.items())
    heading = f"step {step}, reward {kept.grade.reward:.2f} ({terms})"
    if kept.advantage is not None:
        heading += f", advantage {kept.advantage:+.2f}"
    return f"[{heading}]\n{_conversation(kept.prompt, kept.rollout)}"


def _conversation(prompt: str, rollout: Rollout) -> str:
    lines = []
    for message in rollout.messages:
        if message.content or not message.tool_calls:
            lines.append(f"{message.role}: {message.content}")
        lines += [f"assistant calls {call.name}({call.arguments})" for call in message.tool_calls]
    ending = "" if rollout.stop == "answered" else f"\n(stopped at {rollout.stop})"
    return f"user: {_cut(prompt)}\n" + _cut("\n".join(lines)) + ending


def _cut(text: str) -> str:
    return shortened(text, _MAX_CHARACTERS)
