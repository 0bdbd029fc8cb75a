"""What a taskset must keep to, to behave the same in one process as under verifiers' runner."""

import ast
import inspect
from collections.abc import Iterator
from types import ModuleType
from typing import Any, TypeGuard

import verifiers.v1 as vf
from verifiers.v1.state import state_cls
from verifiers.v1.utils.decorators import discover_decorated

from aitai import Problem
from aitai_verifiers_jobs.process.blame import problem_at
from aitai_verifiers_jobs.source import FILE
from aitai_verifiers_jobs.wire import JobFault


def has_taskset(module: ModuleType) -> bool:
    """Whether the module defines one, even if it forgets to export it."""
    return any(_is_subclass(value, vf.Taskset) for value in vars(module).values())


def taskset_class(module: ModuleType) -> Any:
    if not has_taskset(module):
        message = "the file defines neither a function named demonstrations nor a vf.Taskset"
        raise JobFault(Problem(file=FILE, message=message, fix="Define one, at its top level."))
    found = exported(module, vf.Taskset)
    if len(found) != 1:
        message = f"__all__ lists {len(found)} subclasses of vf.Taskset"
        fix = 'Define one taskset and export it: __all__ = ["MyTaskset"]'
        raise JobFault(Problem(file=FILE, message=message, fix=fix))
    return found[0]


def check_module(module: ModuleType, taskset: Any) -> Iterator[Problem]:
    for kind in (vf.Env, vf.Harness):
        for found in exported(module, kind):
            message = f"{found.__name__} is a vf.{kind.__name__}, and a job can't bring its own"
            yield problem_at(found, message, "Export only the taskset.")
    if taskset.task_type() is vf.Task:
        message = f"{type(taskset).__name__} doesn't name its task class, so tasks can't be rebuilt"
        yield problem_at(type(taskset), message, "Subclass vf.Taskset[MyTask, vf.TasksetConfig].")


def check_toolset(toolset: Any, task_class: type) -> Iterator[Problem]:
    kind = type(toolset)
    if kind.TOOL_PREFIX is not None:
        message = f"the tools of {kind.__name__} would be named {toolset.server_name}_<tool>"
        yield problem_at(kind, message, "Set TOOL_PREFIX = None in the class.")
    if state_cls(kind) not in (vf.State, state_cls(task_class)):
        message = f"{kind.__name__} and {task_class.__name__} have different state classes"
        fix = "Use one: vf.Task[MyData, MyState] and vf.Toolset[vf.SharedToolsetConfig, MyState]."
        yield problem_at(kind, message, fix)
    config = toolset.config
    shared = isinstance(config, vf.SharedToolsetConfig)
    if not shared or config.url or config.runtime.type != "subprocess":
        message = f"{kind.__name__} needs a shared config, with no url or runtime of its own"
        yield problem_at(kind, message, f"Make it as {kind.__name__}(vf.SharedToolsetConfig()).")
    if not _runs_as_script(kind):
        message = f"verifiers starts {kind.__name__}'s file as a script, which never serves it"
        fix = f'End the file with: if __name__ == "__main__": {kind.__name__}.run()'
        yield problem_at(kind, message, fix)


def check_task(task: Any) -> Iterator[Problem]:
    kind = type(task)
    if not task.hooks("reward"):
        fix = "Add a method: @vf.reward async def correct(self, trace) -> float."
        yield problem_at(kind, f"{kind.__name__} has no reward", fix)
    for hook in (*task.hooks("reward"), *task.hooks("metric")):
        if not inspect.iscoroutinefunction(hook):
            yield problem_at(hook, f"{hook.__name__} is not async", "Define it with async def.")
        for name, parameter in inspect.signature(hook).parameters.items():
            needed = parameter.default is parameter.empty and name not in ("task", "trace")
            if needed and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                message = f"{hook.__name__} asks for '{name}', which a job's rubric isn't given"
                yield problem_at(hook, message, "Take only trace, and read self.data.")
    for hook in (*task.hooks("stop"), *discover_decorated(task, "intercept")):
        message = f"{hook.__name__} stops or rewrites rollouts, which the evaluation never does"
        yield problem_at(hook, message, "Remove it. A reward can penalise the same thing.")
    if task.config.judges:
        yield problem_at(kind, "a judge needs another model", "Score with @vf.reward methods.")
    if kind.toolsets(task.config):
        message = f"{kind.__name__}.toolsets would start a server for every rollout"
        fix = "Move it to the taskset, and copy the task's world into trace.state in setup()."
        yield problem_at(kind.toolsets, message, fix)


def exported(module: ModuleType, base: type) -> list[type]:
    values = (getattr(module, name, None) for name in getattr(module, "__all__", ()))
    return [value for value in values if _is_subclass(value, base)]


def _is_subclass(value: object, base: type) -> TypeGuard[type]:
    return isinstance(value, type) and issubclass(value, base) and value is not base


def _runs_as_script(kind: type) -> bool:
    tree = ast.parse(inspect.getsource(inspect.getmodule(kind) or kind).lstrip("\ufeff"))
    return any(
        isinstance(node, ast.If)
        and "__main__" in ast.unparse(node.test)
        and ".run()" in ast.unparse(node)
        for node in tree.body
    )
