"""Plain Python functions as tools that a model can call."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, get_type_hints

from pydantic import BaseModel, ValidationError, create_model

from aitai.chat.guarded_tool import GuardedTool, as_text
from aitai.chat.messages import ToolCall, ToolSpec


@dataclass(frozen=True, eq=False)
class RawTool:
    """A tool that has a schema of its own, and checks a call's arguments itself."""

    spec: ToolSpec
    run: Callable[[Any, ToolCall], str]

    def __call__(self, state: Any, call: ToolCall) -> str:
        return self.run(state, call)


class Toolbox:
    """Functions whose first parameter is the state that they act on, which the model never sees.

    The other parameters give a tool's schema, and the docstring its description. A function
    whose attribute `takes_world` is false has no such first parameter.
    """

    def __init__(
        self, functions: Iterable[Callable[..., Any]], seconds: float | None = None
    ) -> None:
        """With `seconds`, a tool that raises or takes longer gives an error text."""
        given = list(functions)
        self._raw = {tool.spec.name: tool for tool in given if isinstance(tool, RawTool)}
        self._functions = {f.__name__: f for f in given if not isinstance(f, RawTool)}
        self._callables = {
            name: function if seconds is None else GuardedTool(function, seconds)
            for name, function in self._functions.items()
        }
        self._models = {name: _arguments_model(f) for name, f in self._functions.items()}
        self.specs = tuple(
            ToolSpec(
                name=name,
                description=inspect.getdoc(function) or "",
                parameters=self._models[name].model_json_schema(),
            )
            for name, function in self._functions.items()
        ) + tuple(tool.spec for tool in self._raw.values())

    def call(self, state: Any, call: ToolCall) -> str:
        """The tool's result as text. A bad call gets an error text, so the model can try again."""
        if call.name in self._raw:
            return self._raw[call.name](state, call)
        if call.name not in self._functions:
            return f"error: unknown tool {call.name!r}"
        try:
            arguments = self._models[call.name].model_validate_json(call.arguments or "{}")
        except ValidationError as error:
            faults = (": ".join([*map(str, e["loc"]), e["msg"]]) for e in error.errors())
            return f"error: {'; '.join(faults)}"
        first = [state] if _takes_world(self._functions[call.name]) else []
        return as_text(self._callables[call.name](*first, **dict(arguments)))


def _arguments_model(function: Callable[..., Any]) -> type[BaseModel]:
    hints = get_type_hints(function, include_extras=True)
    parameters = list(inspect.signature(function).parameters.values())
    if _takes_world(function):
        parameters = parameters[1:]
    fields: dict[str, Any] = {
        p.name: (hints.get(p.name, str), ... if p.default is p.empty else p.default)
        for p in parameters
    }
    # Named as MCP servers name it, so that training and evaluation show the model one schema.
    return create_model(f"{function.__name__}Arguments", **fields)


def _takes_world(function: Callable[..., Any]) -> bool:
    return getattr(function, "takes_world", True)
