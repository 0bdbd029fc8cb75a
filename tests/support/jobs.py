"""Jobs for tests to vary."""

import textwrap

TOML = """\
model = "{model}"

[prime_rl]
max_steps = {steps}

[prime_rl.orchestrator]
batch_size = 16
group_size = 8

[prime_rl.orchestrator.train.sampling]
temperature = 1.0
max_completion_tokens = 4

[prime_rl.trainer.optim]
lr = 0.01
"""

ENV = """\
import verifiers.v1 as vf

__all__ = ["Tasks"]


class Task(vf.Task[vf.TaskData]):
    @vf.reward
    async def rubric(self, trace):
{rubric}


class Tasks(vf.Taskset[Task, vf.TasksetConfig]):
    def load(self):
        for index in range(4):
            yield Task(vf.TaskData(idx=index, prompt=f"Say something {{index}}"), self.config.task)
"""
RUBRIC_LINE = 9


def write_job(folder, model, rubric="return float(len(trace.last_reply))", steps=2):
    folder.mkdir(parents=True)
    (folder / "job.toml").write_text(TOML.format(model=model, steps=steps))
    (folder / "job_env.py").write_text(ENV.format(rubric=textwrap.indent(rubric, " " * 8)))
    return folder


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def line_of(path, text):
    return next(n for n, line in enumerate(path.read_text().split("\n"), 1) if text in line)
