"""The code that plays an item, as a package that an export can ship. It needs only pydantic."""

import re
from importlib import resources
from pathlib import Path

PACKAGE = "aitai_runtime"

_MODULES = (
    "base/errors",
    "base/models",
    "base/seeds",
    "chat/call_formats",
    "chat/call_line",
    "chat/compact_syntax",
    "chat/completions",
    "chat/guarded_tool",
    "chat/messages",
    "chat/native_syntax",
    "chat/rollout",
    "chat/syntax",
    "chat/syntax_choice",
    "chat/toolbox",
    "families/answers",
)
_TOP = f'''"""A copy of the parts of aitai that scored this model."""

from {PACKAGE}.answers import check_answer, final_answer, same_answer
from {PACKAGE}.guarded_tool import as_text
from {PACKAGE}.messages import Message, Reply, Request, ToolCall
from {PACKAGE}.rollout import roll_out
from {PACKAGE}.syntax_choice import syntax_for
from {PACKAGE}.toolbox import Toolbox
'''


def write_runtime(folder: Path) -> None:
    """Write the package `aitai_runtime` into a folder: aitai's own source, under that name."""
    (folder / PACKAGE).mkdir()
    (folder / PACKAGE / "__init__.py").write_text(_TOP, encoding="utf-8")
    for module in _MODULES:
        source = (resources.files("aitai") / f"{module}.py").read_text(encoding="utf-8")
        source = re.sub(r"(?m)^from aitai\.\w+\.", f"from {PACKAGE}.", source)
        (folder / PACKAGE / f"{Path(module).name}.py").write_text(source, encoding="utf-8")
