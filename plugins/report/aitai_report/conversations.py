"""Transcripts and rollouts, as turns that are labelled with their roles."""

from collections.abc import Iterable, Sequence

from aitai import Example, KeptRollout, Message, TrainStep
from aitai_report.formats import Json, counted

MAX_TEXT = 40_000
_MAX_TRAINING_TEXT = 2_000


def cut(text: str, limit: int = MAX_TEXT) -> str:
    return text if len(text) <= limit else f"{text[:limit]}\n[the rest is in the run folder]"


def turns(messages: Iterable[Message], limit: int = MAX_TEXT) -> list[tuple[str, str]]:
    """Each message's role and text. A tool's result is labelled with the tool."""
    found, tools = [], dict[str, str]()
    for message in messages:
        tools |= {call.id: call.name for call in message.tool_calls}
        role: str = message.role
        if role == "tool" and tools.get(message.tool_call_id):
            role = f"tool: {tools[message.tool_call_id]}"
        thought = f"(thinking) {message.reasoning}" if message.reasoning else ""
        calls = [f"{call.name}({call.arguments})" for call in message.tool_calls]
        found.append(
            (role, cut("\n".join(filter(None, [thought, message.content, *calls])), limit))
        )
    return found


def dev_items(trained: Iterable[Example], untrained: Iterable[Example]) -> list[Json]:
    before = {example.prompt: example for example in untrained}
    return [
        {
            "prompt": cut(after.prompt),
            "answer": cut(after.answer),
            "before": _played(before[after.prompt]) if after.prompt in before else None,
            "after": _played(after),
        }
        for after in trained
    ]


def _played(example: Example) -> Json:
    verdict = example.verdict.replace("_", " ")
    if example.score and example.score < 1:
        verdict = f"partly right, with a score of {example.score:.2f}"
    return {"verdict": verdict, "turns": turns(example.rollout.messages)}


def from_training(curve: Sequence[TrainStep]) -> Json | None:
    """The rollouts that were kept of the first, the middle and the last step."""
    if not (steps := [point for point in curve if point.rollouts]):
        return None
    shown = [steps[place] for place in sorted({0, len(steps) // 2, len(steps) - 1})]
    note = "A run keeps each step's best and worst rollout, and one between."
    if len(shown) < len(steps):
        note += f" Those of {counted(len(steps) - len(shown), 'more step')} are in curve.jsonl."
    rollouts = [_kept(point.step, each) for point in shown for each in point.rollouts]
    return {"note": note, "rollouts": rollouts}


def _kept(step: int, kept: KeptRollout) -> Json:
    title = f"Step {step}: rubric {kept.grade.reward:.2f}"
    if terms := ", ".join(f"{name} {value:.2f}" for name, value in kept.grade.terms.items()):
        title += f" ({terms})"
    if kept.advantage is not None:
        title += f", advantage {kept.advantage:+.2f}"
    if kept.rollout.stop != "answered":
        title += ", cut off"
    messages = (Message(role="user", content=kept.prompt), *kept.rollout.messages)
    return {"title": title, "turns": turns(messages, _MAX_TRAINING_TEXT)}
