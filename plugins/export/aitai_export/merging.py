"""Turns an adapter's folder into a whole model, with all that is needed to use it without aitai."""

import json
import re
from importlib import resources
from pathlib import Path

import peft
import torch
import transformers

import aitai
from aitai import AitaiError, Family, tools_and_checker


def merge(folder: Path, family: Family, tier: str) -> None:
    config = json.loads((folder / "adapter_config.json").read_bytes())
    name, revision = config["base_model_name_or_path"], config.get("revision")
    transformers.logging.disable_progress_bar()
    try:
        # In float32: much of a LoRA's change is too small to survive in bfloat16 weights.
        base = transformers.AutoModelForCausalLM.from_pretrained(
            name, revision=revision, dtype=torch.float32
        )
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, revision=revision)
    except OSError as error:
        raise AitaiError(f"Can't load the base model {name}: {str(error)[:300]}") from None
    model = peft.PeftModel.from_pretrained(base, folder).merge_and_unload()
    for path in folder.glob("adapter_*"):
        path.unlink()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)

    opening, caps = family.opening(tier), family.tier(tier)
    prompt = {
        "messages": [
            message.model_dump(mode="json", exclude_defaults=True) for message in opening.messages
        ],
        **caps.model_dump(include={"max_turns", "max_tokens", "thinking"}),
    }
    schemas = [tool.model_dump() for tool in opening.tools]
    for file, value in (("prompt.json", prompt), ("tools.json", schemas)):
        (folder / file).write_text(
            json.dumps(value, indent=1, ensure_ascii=False), encoding="utf-8"
        )
    (folder / "tools.py").write_text(tools_module(family), encoding="utf-8")
    script = resources.files(__package__) / "templates/use.py.txt"
    (folder / "use.py").write_bytes(script.read_bytes())


def tools_module(family: Family) -> str:
    """The tools' source. Of aitai's names, only a function that they call stays an import."""

    def spelled_out(imported: str) -> str:
        name, _, alias = imported.partition(" as ")
        value = getattr(aitai, name, None)
        if name == "World" or isinstance(value, str | tuple):
            return f"{alias or name} = {'dict' if name == 'World' else repr(value)}"
        return f"from aitai import {imported}"

    source = re.sub(
        r"(?m)^from aitai import (.*)",
        lambda line: "\n".join(map(spelled_out, line[1].split(", "))),
        tools_and_checker(family, checker=False),
    )
    worldly = [tool.__name__ for tool in family.tools if getattr(tool, "takes_world", True)]
    return f"{source}\n\nTAKE_WORLD = {worldly!r}\n"
