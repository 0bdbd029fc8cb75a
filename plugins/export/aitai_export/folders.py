"""Writes an export, whole or not at all, and uploads it."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from aitai import (
    AitaiError,
    EpisodeRecord,
    RunFolder,
    Setup,
    UsageError,
    compare,
    ranked,
    require_empty,
)


def export_agent(run: str | Path, out: str | Path, checkpoint: int | None = None) -> int:
    """The agent's adapter after a step, by default the last. Returns that step."""
    folder = RunFolder.open(run)
    saved = {step: Path(place) for step, place in folder.checkpoints().items() if step and place}
    if not saved:
        raise UsageError(f"No agent was trained in {run}. --best or --episode exports a model.")
    step = max(saved) if checkpoint is None else checkpoint
    if step not in saved:
        raise UsageError(f"{run} has no checkpoint {step}. It has 1 to {max(saved)}.")
    settings, episodes = folder.info.settings, folder.episodes()
    with drafted(Path(out)) as draft:
        Setup(settings).outer_trainer.export(saved[step], draft)
        _write_card(
            draft,
            "agent",
            merged=False,
            settings=settings,
            step=step,
            jobs=sum(e.step <= step and not e.evaluation for e in episodes),
            standings=[each for each in compare(episodes) if each.checkpoint in (0, step)],
        )
    return step


def export_model(
    run: str | Path,
    out: str | Path,
    episode: str | None = None,
    family: str | None = None,
    *,
    merged: bool = False,
) -> str:
    """The model that an episode trained, by default the best on `family`. Returns its episode."""
    folder = RunFolder.open(run)
    record = _named(folder, episode) if episode else _best(folder, family)
    sealed = next((each for each in folder.confirmations() if each.episode == record.id), None)
    with drafted(Path(out)) as draft:
        shutil.copytree(folder.root / str(record.weights), draft)
        _write_card(draft, "model", episode=record, sealed=sealed, merged=merged)
        if merged:
            from aitai_export.merging import merge

            merge(draft, Setup(folder.info.settings).family(record.family), record.tier)
    return record.id


def push(folder: str | Path, repository: str, *, public: bool = False) -> str:
    """Upload an export with the user's own Hub login. Returns its address."""
    from huggingface_hub import HfApi

    api = HfApi()
    try:
        url = api.create_repo(repository, private=not public, exist_ok=True)
        api.upload_folder(repo_id=url.repo_id, folder_path=folder, commit_message="Export")
    except Exception as error:
        cause = " ".join(str(error).split())[:300]
        raise AitaiError(
            f"The export is in {folder}, but it couldn't be pushed to {repository}: {cause} "
            f"Log in with `hf auth login`, then run: hf upload {repository} {folder}"
        ) from None
    return str(url)


def _named(folder: RunFolder, episode: str) -> EpisodeRecord:
    folder.require_episode(episode)
    record = next((each for each in folder.episodes() if each.id == episode), None)
    if record is None or record.outcome != "scored":
        state = f"it is {record.outcome}" if record else "it has not finished"
        raise UsageError(f"Episode {episode} has no trained model: {state}.")
    if not record.weights:
        job = folder.episode_folder(episode) / "job"
        raise UsageError(f"The weights of {episode} were pruned. Its job is still in {job}.")
    return record


def _best(folder: RunFolder, family: str | None) -> EpisodeRecord:
    episodes = folder.episodes()
    families = ranked(e for e in episodes if not e.evaluation) or ranked(episodes)
    if not families:
        raise UsageError(f"No job in {folder.root} has been scored.")
    if family not in families and (family or len(families) > 1):
        raise UsageError(f"Give --family, with one of: {', '.join(families)}.")
    return families[family or next(iter(families))][0]


@contextmanager
def drafted(out: Path) -> Iterator[Path]:
    require_empty(out)
    out.absolute().parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.absolute().parent, prefix=".export-") as parent:
        yield (draft := Path(parent, "export"))
        out.mkdir(exist_ok=True)
        for path in draft.iterdir():
            shutil.move(path, out)


def _write_card(folder: Path, kind: str, **values: Any) -> None:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(
        loader=PackageLoader(__package__), undefined=StrictUndefined, trim_blocks=True
    )
    config = json.loads((folder / "adapter_config.json").read_bytes())
    base = config["base_model_name_or_path"]
    card = templates.get_template(f"{kind}.md.jinja").render(
        values, base=base, on_hub=not Path(base).exists(), rank=config["r"]
    )
    (folder / "README.md").write_text(card + "\n", encoding="utf-8")
