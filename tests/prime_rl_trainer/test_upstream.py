"""What aitai sends, against prime-rl's own schema and vLLM's own source.

Neither is a dependency, so each test runs only where its package can be found.
"""

import ast
import importlib.util
import re
import tomllib
from itertools import pairwise
from pathlib import Path

import pytest
import tomli_w

import aitai
import aitai_prime_rl
from aitai_prime_rl.config import rl_config
from aitai_prime_rl.scoring import chat_request, vllm_command
from aitai_verifiers_jobs import parameters


def jobs():
    """The defaults, then each value of each choice, and each end of each range."""
    allowed = parameters.allowed(aitai.JobLimits())
    defaults = {key: parameter.default for key, parameter in allowed.items()}
    companions = [{}, {parameters.GROUP: 2}, {parameters.BATCH: 64}, {parameters.WARMUP: 1}]
    companions += [{parameters.SCHEDULER: "linear", parameters.STEPS: 100}]
    for key, parameter in allowed.items():
        for value in parameter.values or (parameter.low, parameter.high):
            tries = (defaults | others | {key: value} for others in companions)
            yield key, next(values for values in tries if not any(parameters.conflicts(values)))


@pytest.mark.parametrize(("key", "values"), list(jobs()))
def test_every_allowed_value_passes_prime_rls_schema_and_arrives(key, values, monkeypatch):
    schema = pytest.importorskip("prime_rl.configs.rl")
    monkeypatch.syspath_prepend(Path(aitai_prime_rl.__file__).parent)
    job = aitai.JobSpec(model="m", parameters=values)
    config = rl_config(
        job, model=Path("/models/m"), out=Path("out"), thinking=False, seed=2**62, gpu_share=0.8
    )
    found = resolved = schema.RLConfig.model_validate(tomllib.loads(tomli_w.dumps(config)))
    for part in key.split("."):
        found = getattr(found, part, 0)
    assert found == values[key]
    [source] = resolved.orchestrator.train.source
    assert (source.group_size, source.algo.type) == (
        values[parameters.GROUP],
        values["orchestrator.algo.type"],
    )
    assert source.sampling.temperature == values[parameters.TEMPERATURE]
    assert (source.env.agent.harness.id, source.env.agent.runtime.type) == (
        "aitai_proxy",
        "subprocess",
    )
    assert (
        resolved.inference.vllm.enable_lora
        and resolved.run_dir == resolved.trainer.output_dir == Path("out/job")
    )
    assert resolved.trainer.monitors.file.path.name == "metrics.jsonl"


def test_vllms_source_has_every_flag_and_field_that_the_scorer_uses(multi_hop):
    if not (spec := importlib.util.find_spec("vllm")):
        pytest.skip("needs vLLM's source on the path")
    root = Path(next(iter(spec.submodule_search_locations)))

    def fields(path, name=""):
        classes = [
            n for n in ast.parse((root / path).read_text()).body if isinstance(n, ast.ClassDef)
        ]
        return {
            s.target.id
            for c in classes
            if name in (c.name, "")
            for s in c.body
            if isinstance(s, ast.AnnAssign)
        }

    known = set(re.findall(r'"(--[a-z-]+)"', (root / "engine/arg_utils.py").read_text()))
    known |= {"--" + name.replace("_", "-") for name in fields("entrypoints/openai/cli_args.py")}
    command = vllm_command(Path("m"), Path("a"), 1, 1, 0.5)
    assert {part for part in command if part.startswith("--")} <= known
    value = dict(pairwise(command))
    assert f'"{value["--tool-call-parser"]}": (' in (root / "tool_parsers/__init__.py").read_text()
    assert f'"{value["--reasoning-parser"]}": (' in (root / "reasoning/__init__.py").read_text()
    assert re.search(
        rf"MaxLoRARanks = .* {value['--max-lora-rank']},", (root / "config/lora.py").read_text()
    )
    protocol = "entrypoints/openai/chat_completion/protocol.py"
    assert set(chat_request(multi_hop.opening("easy"), "base")) <= fields(
        protocol, "ChatCompletionRequest"
    )
    assert {"reasoning", "tool_calls", "content"} <= fields(protocol, "ChatMessage")
    assert "maximum context length" in (root / "renderers/params.py").read_text()
