"""The first screen: a few questions about a run, each with a short answer and its grounds."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from aitai_report import arms, formats, ranking, rounds
from aitai_report.arms import Sample
from aitai_report.formats import counted, figure, listed, number
from aitai_report.held_out import Samples
from aitai_report.rounds import Span
from aitai_report.subjects import Subject

_WORDS = {"good": "Yes", "bad": "It got worse", "unclear": "Unclear"}
_MAX_SETS = 2
"""With more sets of items, the answer only counts the leads, and the table names them."""


class Answer(NamedTuple):
    question: str
    headline: str
    text: str
    tone: str = "unclear"
    """As `formats.tone` gives it."""


def learning(subject: Subject) -> Answer:
    question, run = "Did the agent learn?", subject.run
    rewards = [each.reward.value for each in subject.training if each.reward]
    mean = "No training episode has a reward."
    if rewards:
        mean = f"Its mean reward is {fmean(rewards):.3f}, over {counted(len(rewards), 'episode')}."
    if not run.learns:
        return Answer(question, f"No: {run.info.settings.agent} is not trained", mean)
    if not (rise := rounds.rise(subject.training)):
        needed = f"It takes {2 * rounds.length(run)} steps to see every family twice."
        return Answer(question, "Too early to tell", f"{needed} {mean}")
    tone = formats.tone(rise.change)
    text = (
        f"Its reward went from {rise.early:.3f} in {_steps(rise.early_steps)} "
        f"to {rise.late:.3f} in {_steps(rise.late_steps)}."
    )
    if rise.change.low is None:
        text += " That is too few episodes for an interval."
    elif tone == "unclear":
        text += " The 95% interval includes zero, so that could be chance."
    else:
        text += " The 95% interval excludes zero."
    return Answer(question, f"{_WORDS[tone]}: {figure(rise.change, '+')}", text, tone)


def _steps(span: Span) -> str:
    first, last = span
    return f"step {first}" if first == last else f"steps {first} to {last}"


def held_out(subject: Subject, samples: Samples) -> Answer:
    question = "How did it do on held-out families?"
    if subject.run.info.kind == "evaluate":
        question = "How did the agent do?"
    if not samples:
        advice = "aitai eval RUN measures it there, and with --agent random adds a control."
        if subject.run.info.kind == "evaluate":
            advice = "No episode has a reward."
        return Answer(question, "Not measured", advice)
    groups = [arms.main_ones(group) for group in samples.values()]
    tones = [tone for group in groups for tone in _leads(group).values()]
    text = " ".join(_about(group) for group in groups)
    if len(groups) > _MAX_SETS:
        text = f"It was measured on {listed(dict.fromkeys(items.family for items in samples))}."
    if tones:
        headline = f"Clearly ahead in {tones.count('good')} of {counted(len(tones), 'comparison')}"
        if "good" not in tones:
            headline = "No clear lead"
        return Answer(question, headline, text, tones[0] if len(set(tones)) == 1 else "unclear")
    if len(groups) == len(groups[0]) == 1:
        return Answer(question, f"Reward {figure(groups[0][0].arm().reward)}", text)
    for found in ranking.rankings([(subject.name, subject.run.folder)]):
        headline = f"Room gained {figure(found.standings[0].room_gained, digits=2)}"
        return Answer(question, headline, f"Over {found.heading} {ranking.MEANING}")
    return Answer(question, "No lead was measured", text)


def _leads(group: Sequence[Sample]) -> dict[str, str]:
    """The tone of the last checkpoint's lead over each of the others."""
    if not (last := arms.last_of(group)):
        return {}
    return {each.label: formats.tone(last.lead_over(each)) for each in group if each is not last}


def _about(group: Sequence[Sample]) -> str:
    arm, leads = group[0].arm(), _leads(group)
    text = f"On {arm.family}, no job of {group[0].label} was scored."
    if arm.post is not None:
        text = (
            f"On {arm.family}, the models of {group[0].label} score {arm.post:.2f}, "
            f"and the best untrained one {number(arm.best_pre, 2)}."
        )
        if arm.floor != arm.best_pre:
            text += f" With no model at all, the floor is {number(arm.floor, 2)}."
    phrases = {
        "good": "In reward it clearly leads",
        "unclear": "It shows no clear lead over",
        "bad": "It is clearly behind",
    }
    for tone, phrase in phrases.items():
        if labels := [label for label in leads if leads[label] == tone]:
            text += f" {phrase} {listed(labels)}."
    return text


def job(subject: Subject) -> Answer:
    question = "Did the job teach the model?"
    if not subject.training:
        return Answer(question, "No result", "The job has not ended.")
    record = subject.training[0].record
    if record.gain is None:
        return Answer(question, f"No result: {record.outcome}", "Open its episode for the error.")
    gain = record.gain if record.floor is None else record.uplift or record.gain
    tone = formats.tone(gain)
    text = (
        f"{formats.model(record.model)} went from {number(record.pre, 2)} to "
        f"{number(record.post, 2)} on {counted(record.gain.n, 'hidden item')} of {record.family}."
    )
    if record.floor is not None:
        text += f" The gain counts from the floor, {number(record.floor, 2)}."
    return Answer(question, f"{_WORDS[tone]}: {figure(gain, '+')}", text, tone)


def cost(subject: Subject) -> Answer:
    """Of the run, of those that it continues, and of their evaluations."""
    charges = [charge for run in subject.runs for charge in run.folder.charges()]
    prices = [charge.usd for charge in charges if charge.usd is not None]
    real = [each for run in subject.runs for each in run.played if not each.record.replayed]
    jobs = [job for each in real for job in each.trained]
    text = f"{counted(len(jobs), 'job')} ran."
    if usages := [job.usage for job in jobs if job.usage]:
        time = formats.duration(sum(usage.seconds for usage in usages))
        tokens = counted(sum(usage.tokens for usage in usages), "token")
        text = f"{counted(len(usages), 'job')} trained for {time} on {tokens}."
    if pilots := sum(len(each.record.pilots) for each in real):
        text += f" Among them: {counted(pilots, 'pilot')}."
    if subject.replayed:
        text += f" {counted(subject.replayed, 'episode')} replayed recorded ones."
    if len(subject.chain) > 1:
        text += " Earlier runs that it continues count too."
    if subject.evaluations:
        text += f" That includes {counted(len(subject.evaluations), 'evaluation')}."
    if len(prices) < len(charges):
        text += f" No price is known for {counted(len(charges) - len(prices), 'charge')}."
    if not charges:
        headline = "Nothing billed"
    elif not prices:
        headline = "No price is known"
    elif len(prices) < len(charges):
        headline = f"At least ${math.fsum(prices):,.2f}"
    else:
        headline = f"${math.fsum(prices):,.2f}"
    return Answer("What did it cost?", headline, text)
