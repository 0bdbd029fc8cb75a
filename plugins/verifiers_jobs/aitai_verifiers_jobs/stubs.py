"""Writes the head of a Python method from a tool's JSON schema."""

from typing import Any, NamedTuple

from aitai import ToolSpec

_TYPES = {
    "string": "str",
    "integer": "int",
    "number": "float",
    "boolean": "bool",
    "array": "list",
    "object": "dict",
    "null": "None",
}


class Stub(NamedTuple):
    name: str
    arguments: str
    docstring: str


def stub(tool: ToolSpec) -> Stub:
    required = tool.parameters.get("required", ())
    arguments = ["self", "*"] if tool.arguments else ["self"]
    for name, schema in tool.arguments.items():
        default = "" if name in required else f" = {schema.get('default')!r}"
        arguments.append(f"{name}: {_annotation(schema)}{default}")
    text = tool.description.replace("\\", "\\\\").replace('"', '\\"')
    return Stub(tool.name, ", ".join(arguments), f'"""{text}"""')


def _annotation(schema: dict[str, Any]) -> str:
    if "enum" in schema:
        return f"Literal[{', '.join(map(repr, schema['enum']))}]"
    if "anyOf" in schema:
        return " | ".join(map(_annotation, schema["anyOf"]))
    if schema.get("type") == "array" and schema.get("items"):
        return f"list[{_annotation(schema['items'])}]"
    return _TYPES.get(str(schema.get("type")), "object")
