"""The engine against plain transformers and peft, one sequence at a time."""

import random

import peft
import pytest
import torch
import transformers

import aitai_hub
from aitai_torch_engine import TorchInnerTrainer, grpo, models
from aitai_torch_engine.sampler import Draw, Sample, Sampler
from aitai_torch_engine.settings import EngineSettings

# In float32: the largest error in a log-probability, and in the gradient as a share of its norm.
LOGPROB_TOLERANCE = 2e-4
GRADIENT_TOLERANCE = 2e-4


def load(model, dtype="float32", **settings):
    return models.Base.load(
        aitai_hub.describe(model, None, ("llama", "qwen3")),
        EngineSettings(device="cpu", dtype=dtype, **settings),
    )


def randomise(adapter, deviation):
    """A fresh LoRA is zero on one side, which would hide half of the gradient."""
    for name, parameter in adapter.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(parameter, std=deviation)


def sample_conversations(model, conversations):
    """Three turns each, from prompts that share prefixes, at several temperatures."""
    rng, sampler, samples = random.Random(0), Sampler(model), []

    def words(n):
        return [rng.randrange(5, 500) for _ in range(n)]

    def start(index, prompt):
        allowed = words(5) if index % 3 == 2 else None
        temperature = (1.0, 0.7, 1.3, 0.0)[index % 4]
        draw = Draw(
            prompt, temperature, rng.randint(1, 6), index, lambda t: False, lambda t: allowed
        )
        samples.append(sampler.add(draw))
        return samples[-1]

    shared, tasks = words(20), [words(6), words(9), words(4)]
    active = {i: (start(i, shared + tasks[i % 3]), 1) for i in range(conversations)}
    while active:
        sampler.step()
        for index, (sample, turn) in list(active.items()):
            if sample.ended and turn == 3:
                del active[index]
            elif sample.ended:
                active[index] = start(index, sample.prompt + sample.tokens + words(12)), turn + 1
    return samples


def reference_logprobs(reference, sample):
    logits = reference(torch.tensor([sample.prompt + sample.tokens])).logits[0]
    rows = logits[len(sample.prompt) - 1 : -1] / (sample.temperature or 1)
    values = []
    for row, token, allowed in zip(rows, sample.tokens, sample.allowed, strict=True):
        among = row[sorted(set(allowed))] if allowed else row
        values.append(row[token] - among.logsumexp(0))
    return torch.stack(values)


def gradient(adapter):
    return torch.cat([p.grad.flatten() for _, p in adapter.named_parameters() if p.requires_grad])


def compare(model, folder, *, dtype="float32", max_nodes=10_000, conversations=16, deviation=0.05):
    """The largest difference in a log-probability, and the gradient's relative error."""
    base = load(model, dtype)
    with base.with_lora(rank=4, alpha=8) as adapter:
        randomise(adapter, deviation)
        models.save(adapter, folder)
        samples = sample_conversations(base.model, conversations)
        rng = random.Random(1)
        batch = [(sample, rng.choice([0, rng.uniform(-1, 1), 1])) for sample in samples]
        grpo.backward(base.model, batch, max_nodes)
        ours = gradient(adapter)

    plain = transformers.AutoModelForCausalLM.from_pretrained(
        aitai_hub.fetch(model), dtype=torch.float32
    )
    reference = peft.PeftModel.from_pretrained(plain, folder, is_trainable=True)
    tokens, worst = sum(len(sample.tokens) for sample in samples), 0.0
    for sample, advantage in batch:
        logprobs = reference_logprobs(reference, sample)
        worst = max(worst, (logprobs - torch.tensor(sample.logprobs)).abs().max().item())
        (-advantage * logprobs.sum() / tokens).backward()
    theirs = gradient(reference)
    return worst, ((ours - theirs).norm() / theirs.norm()).item()


@pytest.mark.parametrize("max_nodes", [10_000, 60])
@pytest.mark.parametrize("architecture", ["llama", "qwen3"])
def test_logprobs_and_gradients_match_the_reference(tiny_models, tmp_path, architecture, max_nodes):
    logprobs, gradients = compare(tiny_models[architecture], tmp_path, max_nodes=max_nodes)
    assert logprobs < LOGPROB_TOLERANCE
    assert gradients < GRADIENT_TOLERANCE


@pytest.mark.parametrize("architecture", ["llama", "qwen3"])
def test_bfloat16_stays_near_the_float32_reference(tiny_models, tmp_path, architecture):
    logprobs, gradients = compare(tiny_models[architecture], tmp_path, dtype="bfloat16")
    assert logprobs < 0.2
    assert gradients < 0.1


def test_a_stale_batch_is_weighted_by_its_importance_ratios(tiny_model, tmp_path):
    base = load(tiny_model)
    with base.with_lora(rank=4, alpha=8) as adapter:
        samples = sample_conversations(base.model, 8)
        randomise(adapter, 0.2)
        models.save(adapter, tmp_path)
        batch = [(sample, (-1) ** n) for n, sample in enumerate(samples)]
        grpo.backward(base.model, batch, 10_000, stale=True)
        ours = gradient(adapter)
    plain = transformers.AutoModelForCausalLM.from_pretrained(tiny_model, dtype=torch.float32)
    reference = peft.PeftModel.from_pretrained(plain, tmp_path, is_trainable=True)
    tokens, furthest = sum(len(sample.tokens) for sample in samples), 0
    for sample, advantage in batch:
        ratios = (reference_logprobs(reference, sample) - torch.tensor(sample.logprobs)).exp()
        furthest = max(furthest, (ratios - 1).abs().max().item())
        (-advantage * ratios.sum() / tokens).backward()
    theirs = gradient(reference)
    assert furthest > 0.05 and (ours - theirs).norm() / theirs.norm() < GRADIENT_TOLERANCE


@pytest.mark.slow
def test_smollm2_matches_the_reference(tmp_path):
    model = TorchInnerTrainer.models[0]
    logprobs, gradients = compare(model, tmp_path, conversations=4, deviation=0.01)
    assert logprobs < LOGPROB_TOLERANCE
    assert gradients < GRADIENT_TOLERANCE


@pytest.mark.parametrize("architecture", ["llama", "qwen3"])
def test_greedy_replies_equal_transformers_generate(tiny_models, architecture):
    folder = tiny_models[architecture]
    sampler = Sampler(load(folder).model)
    prompts = [[7, 8, 9], [7, 8, 9, 10, 11], [7, 8], [300]]
    samples = [sampler.add(Draw(prompt, 0, 10, 0, lambda t: False)) for prompt in prompts]
    for _ in range(10):
        sampler.step()
    plain = transformers.AutoModelForCausalLM.from_pretrained(folder)
    for prompt, sample in zip(prompts, samples, strict=True):
        made = plain.generate(torch.tensor([prompt]), max_new_tokens=10, do_sample=False)
        expected = made[0, len(prompt) :].tolist()
        assert sample.tokens[: len(expected)] == expected


def test_tokens_are_drawn_as_often_as_their_probabilities_say(tiny_model):
    sampler = Sampler(load(tiny_model).model)
    draws = [
        Draw([7, 8], 1.5, 1, seed, lambda t: True, lambda t: [20, 30, 40]) for seed in range(3000)
    ]
    samples = [sampler.add(draw) for draw in draws]
    sampler.step()
    assert {sample.tokens[0] for sample in samples} == {20, 30, 40}
    for token in (20, 30, 40):
        drawn = [sample for sample in samples if sample.tokens == [token]]
        expected = torch.tensor(drawn[0].logprobs[0]).exp().item()
        assert len(drawn) / len(samples) == pytest.approx(expected, abs=0.03)


def tokens_per_pass(model):
    """A list that gets each later pass's number of tokens."""
    computed = []
    model.get_input_embeddings().register_forward_pre_hook(
        lambda _, ids: computed.append(ids[0].numel())
    )
    return computed


@pytest.mark.parametrize(("shared", "passes"), [(80, [80 + 8 * 20]), (2, [2 + 4 * 20] * 2)])
def test_a_backward_pass_repeats_a_prompt_only_if_it_is_short(tiny_model, shared, passes):
    base = load(tiny_model)
    computed = tokens_per_pass(base.model)
    samples = [Sample([7] * shared, 1, [10 + i] * 21, [0] * 21, [None] * 21) for i in range(8)]
    with base.with_lora(rank=4, alpha=8):
        grpo.backward(base.model, [(sample, 1) for sample in samples], 100)
    assert computed == passes


def test_a_shared_prefix_is_computed_once(tiny_model):
    model = load(tiny_model).model
    computed = tokens_per_pass(model)
    sampler, prefix = Sampler(model), list(range(10, 110))
    samples = [sampler.add(Draw([*prefix, 200 + i], 0, 1, 0, lambda t: True)) for i in range(8)]
    sampler.step()
    assert computed == [100 + 8]

    sampler.add(Draw(samples[0].prompt + samples[0].tokens + [5, 6], 0, 1, 0, lambda t: True))
    sampler.step()
    assert computed[1:] == [3]


def test_tokens_that_leave_no_choice_take_no_pass_of_their_own(tiny_model):
    model = load(tiny_model).model
    computed = tokens_per_pass(model)
    allowed = [[20], [21], [30, 31, 32], [22], [40, 41], [23]]
    sampler = Sampler(model)
    sample = sampler.add(Draw([7, 8], 1, 6, 0, lambda t: False, lambda t: allowed[len(t)]))
    while not sample.ended:
        sampler.step()
    assert computed == [4, 2]

    plain = transformers.AutoModelForCausalLM.from_pretrained(tiny_model)
    rows = plain(torch.tensor([[7, 8, *sample.tokens]])).logits[0, 1:-1]
    expected = [
        row[among].log_softmax(0)[among.index(token)].item()
        for row, among, token in zip(rows, allowed, sample.tokens, strict=True)
    ]
    assert sample.logprobs == pytest.approx(expected, abs=LOGPROB_TOLERANCE)
