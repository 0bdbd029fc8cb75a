"""Plain Python functions as tools that a model can call."""

import inspect
import json
from collections.abc import Callable, Iterable
from typing import Any, get_type_hints

from pydantic import BaseModel, ValidationError, create_model

from aitai.chat.messages import ToolCall, ToolSpec


class Toolbox:
    """Functions whose first parameter is the state that they act on, which the model never sees.

    The other parameters give a tool's schema, and the docstring its description. A function
    whose attribute `takes_world` is false has no such first parameter.
    """

    def __init__(self, functions: Iterable[Callable[..., Any]]) -> None:
        self._functions = {function.__name__: function for function in functions}
        self._models = {name: _arguments_model(f) for name, f in self._functions.items()}
        self.specs = tuple(
            ToolSpec(
                name=name,
                description=inspect.getdoc(function) or "",
                parameters=self._models[name].model_json_schema(),
            )
            for name, function in self._functions.items()
        )

    def call(self, state: Any, call: ToolCall) -> str:
        """The tool's result as text. A bad call gets an error text, so the model can try again."""
        if call.name not in self._functions:
            return f"error: unknown tool {call.name!r}"
        try:
            arguments = self._models[call.name].model_validate_json(call.arguments or "{}")
        except ValidationError as error:
            faults = (": ".join([*map(str, e["loc"]), e["msg"]]) for e in error.errors())
            return f"error: {'; '.join(faults)}"
        function = self._functions[call.name]
        return as_text(function(*[state] * _takes_world(function), **dict(arguments)))


def as_text(result: Any) -> str:
    """What the model reads when a tool returns `result`."""
    return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)


def _arguments_model(function: Callable[..., Any]) -> type[BaseModel]:
    hints = get_type_hints(function, include_extras=True)
    fields: dict[str, Any] = {
        p.name: (hints.get(p.name, str), ... if p.default is p.empty else p.default)
        for p in list(inspect.signature(function).parameters.values())[_takes_world(function) :]
    }
    # Named as MCP servers name it, so that training and evaluation show the model one schema.
    return create_model(f"{function.__name__}Arguments", **fields)


def _takes_world(function: Callable[..., Any]) -> bool:
    return getattr(function, "takes_world", True)
