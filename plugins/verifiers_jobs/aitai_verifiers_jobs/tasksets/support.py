"""What a taskset may need that aitai's rollouts lack. Each text follows "It needs"."""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from types import ModuleType
from typing import Any

import verifiers.v1 as vf
from verifiers.v1.session import hook_boundary
from verifiers.v1.utils.decorators import discover_decorated

from aitai_verifiers_jobs.process import contract


def of_taskset(module: ModuleType, taskset: Any) -> Iterator[str]:
    for found in contract.exported(module, vf.Env):
        yield f"its own vf.Env, for more agents or a scripted user ({found.__name__})"
    for found in contract.exported(module, vf.Harness):
        yield f"its own harness ({found.__name__})"
    kind, config = taskset.task_type(), taskset.config.task
    task = kind(kind.data_type().model_construct(), config)
    hooks = (task.setup, task.finalize, *task.hooks("reward"))
    if users := [hook.__name__ for hook in hooks if _reads(hook, "runtime")]:
        yield f"a runtime to run commands in ({', '.join(users)})"
    if kind.NEEDS_CONTAINER:
        yield "a container"
    if config.judges or any(isinstance(value, vf.JudgeConfig) for _, value in config):
        yield "a judge, which is another model"
    rewriting = [hook.__name__ for hook in discover_decorated(task, "intercept")]
    rewriting += [
        hook.__name__
        for hook in task.hooks("stop")
        if hook_boundary(hook, allow_trace=True) is not vf.Trace
    ]
    if rewriting:
        yield f"to intercept requests or responses ({', '.join(rewriting)})"
    if not task.hooks("reward") and not config.judges and kind is not vf.Task:
        yield "a @vf.reward on its task, to be scored by"
    for toolset in (*taskset.toolsets(taskset.config), *kind.toolsets(config)):
        if not toolset.config.url and toolset.config.runtime.type != "subprocess":
            yield f"a {toolset.config.runtime.type} runtime for {type(toolset).__name__}"


def of_task(task: Any) -> Iterator[str]:
    prompt = task.data.prompt
    if task.data.image:
        yield "a container"
    if not prompt or (not isinstance(prompt, str) and prompt[-1].role != "user"):
        yield "a task that doesn't start with the user's turn"
    elif not isinstance(prompt, str):
        parts = [part for each in prompt if isinstance(each.content, list) for part in each.content]
        if any(part.type != "text" for part in parts):
            yield "images or sound"


def _reads(hook: Any, name: str) -> bool:
    """verifiers skips a reward that must be given a runtime. Other hooks often just name it."""
    parameter = inspect.signature(hook).parameters.get(name)
    if parameter is None or parameter.default is not parameter.empty:
        return False
    if hook.__name__ in ("setup", "finalize"):
        with suppress(OSError, SyntaxError):
            nodes = ast.walk(ast.parse(textwrap.dedent(inspect.getsource(hook))))
            return any(isinstance(node, ast.Name) and node.id == name for node in nodes)
    return True
