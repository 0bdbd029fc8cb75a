"""The usual tools, set up to do the work of the torch engine: transformers, TRL and llama.cpp.

They share the engine's call syntax and aitai's rollout loop, so every arm sees the same prompts.
"""

import asyncio
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import torch

import aitai
from aitai_torch_engine import models
from aitai_torch_engine.policy import ModelPolicy, Recorder
from aitai_torch_engine.recipe import Recipe
from aitai_torch_engine.sampler import Draw, Sample, Sampler

_TRL_MICRO_BATCH = 4


class Generate(Sampler):
    """One left-padded `generate` for all the replies that wait. Each stops by its own rule."""

    def __init__(self, model: Any, pad: int) -> None:
        self._model, self._pad = model, pad
        self._waiting: list[tuple[Draw, Sample]] = []

    def add(self, draw: Draw) -> Sample:
        self._waiting.append((draw, sample := Sample(draw.prompt, draw.temperature)))
        return sample

    def step(self) -> None:
        rows, self._waiting = self._waiting, []
        if not rows:
            return
        width, temperature = max(len(draw.prompt) for draw, _ in rows), rows[0][0].temperature
        device = self._model.device
        gaps_B1 = torch.tensor([[width - len(draw.prompt)] for draw, _ in rows], device=device)
        padded = [[self._pad] * (width - len(draw.prompt)) + draw.prompt for draw, _ in rows]

        def stop(tokens_BT: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
            for (draw, sample), token in zip(rows, tokens_BT[:, -1].tolist(), strict=True):
                _extend(draw, sample, token)
            return torch.tensor([sample.ended for _, sample in rows], device=device)

        sampling = {"temperature": temperature, "top_k": 0, "top_p": 1.0} if temperature else {}
        with torch.inference_mode():
            self._model.generate(
                input_ids=torch.tensor(padded, device=device),
                attention_mask=(torch.arange(width, device=device) >= gaps_B1).long(),
                max_new_tokens=max(draw.max_tokens for draw, _ in rows),
                do_sample=bool(temperature),
                stopping_criteria=[stop],
                pad_token_id=self._pad,
                use_cache=True,
                **sampling,
            )


def _extend(draw: Draw, sample: Sample, token: int) -> None:
    if not sample.ended:
        sample.tokens.append(token)
        sample.finished = draw.is_finished(sample.tokens)
        sample.ended = sample.finished or len(sample.tokens) >= draw.max_tokens


class GeneratePolicy(ModelPolicy):
    def __init__(self, model: Any, tokenizer: Any, batch_size: int) -> None:
        super().__init__(model, tokenizer, batch_size)
        self._sampler = Generate(model, tokenizer.pad_token_id)


class LlamaPolicy(ModelPolicy):
    """Greedy replies from llama.cpp's server, with its prompt cache on."""

    def __init__(self, model: Any, tokenizer: Any, url: str) -> None:
        super().__init__(model, tokenizer, 1)
        self._client = httpx.AsyncClient(base_url=url, timeout=600, trust_env=False)

    async def _sample(self, draw: Draw) -> Sample:
        body = {"prompt": draw.prompt, "n_predict": draw.max_tokens, "temperature": 0}
        body |= {"stop": [")", "\n"], "cache_prompt": True, "return_tokens": True}
        reply = (await self._client.post("/completion", json=body)).raise_for_status()
        sample = Sample(draw.prompt, 0)
        for token in reply.json()["tokens"]:
            _extend(draw, sample, token)
        return sample


@contextmanager
def llama_server(gguf: Path, slots: int) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    line = ["llama-server", "--model", gguf, "--host", "127.0.0.1", "--port", port]
    line += ["--parallel", slots, "--ctx-size", 1024 * slots, "--threads", torch.get_num_threads()]
    server = subprocess.Popen(list(map(str, line)), stderr=subprocess.DEVNULL)
    try:
        while server.poll() is None:
            with suppress(httpx.TransportError):
                if httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success:
                    yield f"http://127.0.0.1:{port}"
                    return
            time.sleep(0.1)
        raise RuntimeError(f"llama-server could not load {gguf}.")
    finally:
        server.kill()
        server.wait()


def train_with_trl(model: Any, tokenizer: Any, training: aitai.Training) -> None:
    """GRPOTrainer with the engine's loss. Its `tools` need a template that SmolLM2 lacks, so the
    turns go through `rollout_func`. What costs time and can be turned off is off."""
    import datasets  # type: ignore[import-untyped, import-not-found, unused-ignore]
    import peft
    import trl  # type: ignore[import-not-found, unused-ignore]

    recipe, host = Recipe.model_validate(training.job.parameters), training.host
    needed = recipe.max_steps * recipe.batch_size // recipe.group_size
    tasks, tools = host.load_tasks(needed), host.tools()
    sampling = aitai.Sampling(temperature=recipe.temperature, max_tokens=recipe.max_tokens)

    async def one(policy: ModelPolicy, task: str) -> dict[str, Any]:
        (handle, prompt), recorder = host.begin(int(task)), Recorder(policy)
        opening = aitai.Request(messages=prompt, tools=tools, sampling=sampling)
        call = partial(host.call, handle)
        rollout = await aitai.roll_out(recorder, opening, call, training.max_turns)
        return _as_one_sequence(recorder.samples) | {"rubric": host.score(handle, rollout).reward}

    def rollouts(prompts: list[str], trainer: Any) -> dict[str, Any]:
        assert len(prompts) == recipe.batch_size
        policy = GeneratePolicy(trainer.model, tokenizer, recipe.batch_size)
        rows = asyncio.run(aitai.map_concurrently(partial(one, policy), prompts))
        return {key: [row[key] for row in rows] for key in rows[0]} | {"logprobs": None}

    def reward(rubric: list[float], **_: Any) -> list[float]:
        return rubric

    config = trl.GRPOConfig(
        output_dir=str(training.weights),
        max_steps=recipe.max_steps,
        per_device_train_batch_size=_TRL_MICRO_BATCH,
        gradient_accumulation_steps=recipe.batch_size // _TRL_MICRO_BATCH,
        num_generations=recipe.group_size,
        temperature=recipe.temperature,
        learning_rate=recipe.lr,
        lr_scheduler_type="constant",
        weight_decay=recipe.weight_decay,
        max_grad_norm=recipe.max_norm,
        beta=0.0,
        scale_rewards="none",
        loss_type="dapo",
        shuffle_dataset=False,
        activation_checkpointing=False,
        bf16=model.dtype == torch.bfloat16,
        use_cpu=model.device.type == "cpu",
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
        seed=training.seed,
    )
    lora = {"r": recipe.rank, "lora_alpha": recipe.alpha, "target_modules": models.LORA_TARGETS}
    torch.manual_seed(training.seed)
    trainer = trl.GRPOTrainer(
        model=model,
        processing_class=tokenizer,
        args=config,
        peft_config=peft.LoraConfig(task_type="CAUSAL_LM", **lora),
        train_dataset=datasets.Dataset.from_dict(
            {"prompt": [str(n % tasks) for n in range(needed)]}
        ),
        rollout_func=rollouts,
        reward_funcs=reward,
    )
    trainer.train()
    models.save(trainer.model, training.weights)


def _as_one_sequence(turns: list[Sample]) -> dict[str, Any]:
    """A turn that the next one's prompt spells differently, as with odd spacing, gets no loss."""
    whole, start = turns[-1].prompt + turns[-1].tokens, len(turns[0].prompt)
    mask = [0] * len(whole)
    for turn in turns:
        if whole[: (end := len(turn.prompt) + len(turn.tokens))] == turn.prompt + turn.tokens:
            mask[len(turn.prompt) : end] = [1] * len(turn.tokens)
    return {"prompt_ids": whole[:start], "completion_ids": whole[start:], "env_mask": mask[start:]}
