"""Episodes in which a script is the agent, and all the rest is real."""

import asyncio
import textwrap
from datetime import datetime

import aitai
from aitai import RunPlugins
from aitai.store.records import RunInfo
from support.jobs import ENV, TOML
from support.policies import Scripted, call


class Writer(aitai.Agent):
    """Lets a scripted policy write the job from the bare template."""

    name = "writer"
    starts_from = "template"

    def policy(self, brief, choices, model):
        return model


def writes(model, rubric, submits=2, change=lambda source: source):
    source = change(ENV.format(rubric=textwrap.indent(rubric, " " * 8)))
    return Scripted(
        call("write_file", path="job.toml", content=TOML.format(model=model, steps=2)),
        call("write_file", path="job_env.py", content=source),
        *[call("submit_job")] * submits,
    )


def play(folder, settings, policies, observer=None):
    """One group, an episode after another. Returns the run, and the records by name."""
    setup = RunPlugins(settings.model_copy(update={"group_size": len(policies)}))
    setup.agent = Writer()

    async def all_of_them(controller):
        async with controller.pool:
            await controller.measure_baselines(setup.families)
            [group] = controller.groups(1)
            pairs = zip(group, policies.items(), strict=True)
            records = {name: await controller.play(e, policy) for e, (name, policy) in pairs}
            controller.end_step(1)
            return records

    info = RunInfo(
        kind="job", started=datetime.now(), settings=setup.resolved(with_agent=False), versions={}
    )
    with aitai.RunFolder.create(folder, info) as run:
        controller = aitai.Controller(setup, run, observer or aitai.Observer())
        return run, asyncio.run(all_of_them(controller))
