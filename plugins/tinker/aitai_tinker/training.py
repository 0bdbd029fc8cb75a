"""Sets the cookbook's loop up for a run, from the run's own last checkpoint."""

import asyncio
import json
import logging
import shutil
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager, redirect_stderr
from pathlib import Path

from tinker_cookbook.checkpoint_utils import CHECKPOINTS_BASE_NAME, CheckpointRecord
from tinker_cookbook.rl import train as cookbook

from aitai import RunControl, StepPipeline, UsageError
from aitai_tinker import bridge, checkpoints
from aitai_tinker.failures import explained
from aitai_tinker.service import Saved, describe
from aitai_tinker.settings import TinkerSettings


async def train(controller: RunControl, settings: TinkerSettings) -> None:
    run, folder, done = controller.settings, controller.folder, controller.steps.start - 1
    start = checkpoints.read(run.start) if run.start else Saved(model=settings.model)
    saved = checkpoints.read(folder.checkpoint(done)) if done else start
    with explained():
        model = await asyncio.to_thread(describe, saved, settings)
    if run.max_usd is not None and model.unpriced:
        raise UsageError(model.unpriced)
    checkpoints.write(folder.checkpoint(done), saved)

    # The run folder decides what has been done. The cookbook may have saved one step more.
    logs = folder.root / "logs" / f"tinker-from-step-{done:04d}"
    shutil.rmtree(logs, ignore_errors=True)
    logs.mkdir(parents=True)
    if saved != start:
        record = CheckpointRecord(name="resumed", batch=0, state_path=saved.state_path)
        (logs / CHECKPOINTS_BASE_NAME).write_text(json.dumps(record.to_dict()) + "\n")
    config = cookbook.Config(  # type: ignore[call-arg]
        recipe_name="aitai",
        model_name=model.name,
        renderer_name=model.renderer_name,
        load_checkpoint_path=start.state_path,
        lora_rank=settings.lora_rank,
        learning_rate=settings.lr,
        loss_fn="importance_sampling",
        temperature=settings.temperature,
        max_tokens=run.episode.max_reply_tokens,
        dataset_builder=bridge.StepsBuilder(),
        rollout_error_tolerance=bridge.WithoutLost(),
        evaluator_builders=[bridge.Commit],
        eval_every=1,
        save_every=1,
        ttl_seconds=None,  # Any step may be wanted later, to resume, to evaluate or to export.
        num_groups_to_log=0,
        rollout_json_export=False,
        log_path=str(logs),
        base_url=settings.url,
    )
    lanes = [StepPipeline[bridge.Played](controller.steps, run.overlap) for _ in range(run.groups)]
    current = bridge.Bridge(controller, model, saved, logs, lanes)
    token = bridge.RUN.set(current)
    try:
        async with AsyncExitStack() as stack:
            for lane in lanes:
                await stack.enter_async_context(lane)
            with explained(), _quiet(logs / "stderr.log"):
                await cookbook.main(config)
    finally:
        bridge.RUN.reset(token)
        current.drop_diff()


@contextmanager
def _quiet(log: Path) -> Iterator[None]:
    """The cookbook takes over the root logger, and prints whole episodes to the terminal."""
    root = logging.getLogger()
    level, handlers = root.level, root.handlers
    root.handlers = []
    try:
        with log.open("a", encoding="utf-8") as file, redirect_stderr(file):
            yield
    finally:
        for handler in root.handlers:
            handler.close()
        root.handlers = handlers
        root.setLevel(level)
