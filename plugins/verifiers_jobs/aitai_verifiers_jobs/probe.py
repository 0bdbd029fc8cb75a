"""Validation: the settings, the source, the demonstrations and a few scripted rollouts."""

import asyncio
import random
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from aitai import (
    JobError,
    JobSpec,
    Problem,
    Reply,
    Request,
    Rules,
    Sandbox,
    ToolCall,
    ToolSpec,
    Validation,
    WorkerLost,
    closest,
    final_answer,
    roll_out,
    say,
)
from aitai_verifiers_jobs import host, job_toml, source
from aitai_verifiers_jobs.parameters import (
    STEPS,
    SUPERVISED,
    SUPERVISED_BATCH,
    SUPERVISED_STEPS,
    stages,
)
from aitai_verifiers_jobs.wire import JobFault

DRAWN_TASKS = 64
DRAWN_DEMONSTRATIONS = 256
PLAYED_TASKS = 3
MAX_PROBLEMS = 30


def validate(folder: Path, rules: Rules, sandbox: Sandbox) -> Validation:
    if links := source.check_links(folder):
        return Validation(problems=tuple(links))
    spec, problems = job_toml.check(folder, rules)
    problems += source.check(folder) or _try_code(folder, spec, rules, sandbox)
    # One report for each place: a broken line fails in every rollout, in different words.
    unique: dict[object, Problem] = {}
    for problem in sorted(problems, key=lambda problem: problem.severity):
        unique.setdefault((problem.place, problem.fix) if problem.line else problem, problem)
    return Validation(problems=tuple(unique.values())[:MAX_PROBLEMS], spec=spec)


def _try_code(
    folder: Path, spec: JobSpec | None, rules: Rules, sandbox: Sandbox, tries: int = 2
) -> list[Problem]:
    problems: list[Problem] = []
    try:
        with host.start(folder, rules.limits, sandbox, log=None) as job:
            job.limit_to(rules.limits.validation_seconds)
            problems.extend(_run(job, spec, rules))  # Keeps what it got before an exception.
    except JobFault as fault:
        problems += fault.problems
    except JobError as breach:
        problems.append(Problem(file=source.FILE, message=str(breach), fix="Keep under that cap."))
    except WorkerLost:
        if tries > 1:  # Once may be the machine's doing. Twice is the job's.
            return _try_code(folder, spec, rules, sandbox, tries - 1)
        message, fix = "the job's process was killed", "Use less memory, and send no signal."
        problems.append(Problem(file=source.FILE, message=message, fix=fix))
    return problems


def _run(job: host.Host, spec: JobSpec | None, rules: Rules) -> Iterator[Problem]:
    structural = job.load(seed=0)
    yield from structural
    yield from compare_tools(job.tools(), rules.tools)
    contents = job.contents()
    has_demonstrations = bool(contents.demonstrations) and SUPERVISED in stages(rules.limits)
    if spec is None:  # With faulty settings, check whatever the job has.
        needed = DRAWN_DEMONSTRATIONS if has_demonstrations else 0
        with_rl = contents.taskset
    else:
        values = spec.parameters
        needed = int(values.get(SUPERVISED_STEPS, 0)) * int(values.get(SUPERVISED_BATCH, 1))
        with_rl = values.get(STEPS) != 0
    if needed:
        yield from _check_demonstrations(job, min(needed, DRAWN_DEMONSTRATIONS), rules)
    elif has_demonstrations:
        message = "the job has demonstrations, and no supervised step to train on them"
        yield _warning(message, "To use them, set max_steps under [supervised].", job_toml.FILE)
    if with_rl:
        yield from _play(job, rules, has_structural_faults=bool(structural))


def _check_demonstrations(job: host.Host, limit: int, rules: Rules) -> Iterator[Problem]:
    """The host refuses malformed ones. These are well formed, and teach what can't score."""
    try:
        drawn = job.demonstrations(limit)
    except host.HostDied:
        raise
    except JobFault as fault:
        yield from fault.problems
        return
    unanswered, too_long = [], []
    for number, demonstration in enumerate(drawn, start=1):
        if final_answer(demonstration.messages[-1].content) is None:
            unanswered.append(number)
        if sum(message.role == "assistant" for message in demonstration.messages) > rules.max_turns:
            too_long.append(number)

    def warning(numbers: list[int], fault: str, fix: str) -> Problem:
        some = f"{len(numbers)} of the first {len(drawn)} demonstrations"
        message = f"{some}, such as number {numbers[0]}, {fault}"
        return _warning(message, fix, job.contents().demonstrations)

    if unanswered:
        fix = "End each with 'Answer:' and the answer, which is what the evaluation reads."
        yield warning(unanswered, "have no 'Answer:' in their last turn", fix)
    if too_long:
        fault = f"take more than the evaluation's {rules.max_turns} turns"
        yield warning(too_long, fault, "Show a shorter way to the answer.")


def _play(job: host.Host, rules: Rules, *, has_structural_faults: bool) -> Iterator[Problem]:
    tools = job.tools()
    tasks = job.load_tasks(DRAWN_TASKS)
    rewards: set[float] = set()
    failed = False
    for task in sorted({tasks * i // PLAYED_TASKS for i in range(PLAYED_TASKS)}):
        for script in _scripts(tools, job.guesses(task)):
            try:
                handle, prompt = job.begin(task)
                opening = Request(messages=prompt, tools=tools, seed=task)
                turns = min(len(script.turns), rules.max_turns)
                rollout = asyncio.run(roll_out(script, opening, partial(job.call, handle), turns))
                rewards.add(job.score(handle, rollout).reward)
            except host.HostDied:
                raise
            except JobFault as fault:
                failed = True
                # With no line, it is most likely an echo of a fault that `load` has placed.
                yield from (p for p in fault.problems if p.line or not has_structural_faults)
    yield from job.tool_problems()
    if len(rewards) == 1 and not failed:
        yield _warning(
            f"the rubric gave {rewards.pop():g} to every trial rollout",
            "Rollouts that score alike teach nothing. If success is rare, add partial credit.",
        )


def compare_tools(job: Sequence[ToolSpec], evaluation: Sequence[ToolSpec]) -> Iterator[Problem]:
    """A model that learns other tools than the evaluation's gains nothing there."""
    wanted = {tool.name: tool for tool in evaluation}
    missing = [name for name in wanted if name not in {tool.name for tool in job}]
    for tool in job:
        match = tool.name if tool.name in wanted else closest(tool.name, missing)
        if match and tool.signature != wanted[match].signature:
            message = f"the tool {tool.signature} differs from the evaluation's"
            fix = f"Define it as {wanted[match].signature}."
            yield Problem(file=source.FILE, message=message, fix=fix)
            missing = [name for name in missing if name != match]
        elif not match and evaluation:
            yield _warning(f"the evaluation has no tool {tool.name}", "Remove it or rename it.")
    for name in missing:
        message = f"the job lacks the evaluation's tool {wanted[name].signature}"
        yield _warning(message, "Add it, so that the model can practise with it.")


class _Script:
    """A policy that plays fixed turns. A tool's spec stands for a call with made-up arguments."""

    def __init__(self, *turns: Reply | ToolSpec) -> None:
        self.turns = turns
        self._next = iter(turns)

    async def reply(self, request: Request) -> Reply:
        turn = next(self._next)
        if isinstance(turn, Reply):
            return turn
        prompt = next((m.content for m in reversed(request.messages) if m.role == "user"), "")
        words = re.findall(r"\w+", prompt) or ["x"]
        rng = random.Random(request.seed)
        arguments = {name: _made_up(s, words, rng) for name, s in turn.arguments.items()}
        return say("", ToolCall.of(turn.name, **arguments))


def _scripts(tools: Sequence[ToolSpec], guesses: Sequence[str]) -> Iterator[_Script]:
    """What a small model does: nothing, ramble, guess, call tools, and never stop calling them."""
    yield _Script(say(""))
    yield _Script(say("I am not sure.\n" * 20).model_copy(update={"cut_off": True}))
    for guess in ("unknown", *guesses[:4]):
        yield _Script(say(guess))
        yield _Script(say(f"Answer: {guess}"))
    for tool in tools:
        yield _Script(tool, tool, say("Answer: 0"))
        yield _Script(say("", ToolCall(name=tool.name, arguments="{}")), tool)


def _made_up(schema: dict[str, Any], words: Sequence[str], rng: random.Random) -> Any:
    if schema.get("enum"):
        return rng.choice(schema["enum"])
    number = rng.choice([int(word) for word in words if re.fullmatch("[0-9]{1,9}", word)] or [1])
    by_type = {"integer": number, "number": number, "boolean": True, "array": [], "object": {}}
    return by_type.get(str(schema.get("type")), rng.choice(words))


def _warning(message: str, fix: str, file: str = source.FILE) -> Problem:
    return Problem(file=file, message=message, fix=fix, severity="warning")
