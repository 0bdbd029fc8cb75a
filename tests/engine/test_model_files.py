"""Models that can't be trained are refused before any work, with the cause."""

import json
import shutil

import pytest
import transformers

import aitai
from aitai_torch_engine import TorchInnerTrainer, adapters, model_files
from support.engine import load


@pytest.fixture
def folder(tiny_model, tmp_path):
    return shutil.copytree(tiny_model, tmp_path / "model")


def test_a_folder_that_holds_an_adapter_is_refused(folder):
    with load(str(folder)).with_lora(4, 8) as adapter:
        adapters.save(adapter, folder)
    with pytest.raises(aitai.AitaiError, match=r"holds an adapter.*--merged"):
        TorchInnerTrainer().describe(str(folder))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model_type": "t5"}, "t5 model.*causal language model"),
        ({"model_type": "home_made"}, "Code that comes with a model is never run"),
        ({"quantization_config": {"quant_method": "awq"}}, "quantized"),
    ],
)
def test_what_transformers_cannot_train_is_refused(folder, change, cause):
    config = folder / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    with pytest.raises(aitai.AitaiError, match=cause):
        TorchInnerTrainer().describe(str(folder))


def test_a_model_with_no_chat_template_is_refused(folder):
    (folder / "chat_template.jinja").unlink()
    with pytest.raises(aitai.AitaiError, match="no chat template"):
        load(str(folder))


def test_a_context_ends_where_positions_would_be_encoded_anew():
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 48, "long_factor": [2.0] * 48}
    config = transformers.Phi3Config(max_position_embeddings=131_072, rope_parameters=rope)
    assert model_files.context(config) == 4096
