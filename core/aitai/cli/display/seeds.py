"""How a command with several seeds ends."""

from collections.abc import Sequence

from aitai.cli.display import formats, output, summary
from aitai.store.run_folder import RunFolder
from aitai.store.seed_spread import across_seeds


def conclude_seeds(runs: Sequence[RunFolder], as_json: bool) -> None:
    figures = across_seeds(runs)
    if as_json:
        output.echo_json({"across_seeds": figures, "runs": [summary.as_data(run) for run in runs]})
        return
    seeds = [run.info.settings.seed or 0 for run in runs]
    rows = [
        [
            figure.name,
            *(formats.number(figure.by_seed.get(seed), 3) for seed in seeds),
            f"{figure.mean.value:.3f} [{figure.mean.low:.3f}, {figure.mean.high:.3f}]",
        ]
        for figure in figures
    ]
    output.echo()
    output.draw(output.table(["", *(f"seed {s}>" for s in seeds), "mean [95% interval]>"], rows))
    if any(run.info.replayed for run in runs):
        output.echo(formats.REPLAYED, "yellow")
    output.echo(f"Each seed's run is in {formats.path(runs[0].root.parent)}.")
