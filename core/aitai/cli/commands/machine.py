"""`aitai plugins` and `doctor`: what is installed, and whether it works."""

import platform
import shutil
from collections.abc import Iterator

import click

from aitai.base.errors import explain
from aitai.cli import options
from aitai.cli.display import output
from aitai.plugins.interfaces import Diagnosis, Plugin
from aitai.plugins.registry import KINDS, installed
from aitai.plugins.run_plugins import RunPlugins
from aitai.plugins.settings_layers import PICKED_BY, load_settings

_STYLES = {"ok": "green", "warning": "yellow", "error": "red"}
_LOW_DISK_GB = 2


@click.command()
@options.as_json
def plugins(as_json: bool) -> None:
    """List what is installed."""
    registry = installed()
    rows = [
        {"kind": KINDS[e.kind][0], "name": e.name, "distribution": e.distribution}
        | {"version": e.version, "summary": e.summary}
        for e in registry.entries()
    ]
    if as_json:
        output.echo_json({"plugins": rows, "faults": registry.faults})
    else:
        columns = ["kind", "name", "distribution", "summary"]
        output.draw(output.table(columns, ([row[c] for c in columns] for row in rows)))


@click.command()
@options.config
@options.overrides
@options.as_json
def doctor(config: str | None, overrides: tuple[str, ...], as_json: bool) -> None:
    """Check what works here, and say how to fix what doesn't."""
    found = list(_diagnoses(RunPlugins(load_settings(config, overrides=overrides))))
    healthy = all(diagnosis.status != "error" for diagnosis in found)
    if as_json:
        output.echo_json({"ok": healthy, "checks": found})
    else:
        rows = [
            [output.text(d.status, _STYLES[d.status]), d.subject, f"{d.detail}\n{d.fix}".strip()]
            for d in found
        ]
        output.draw(output.table(["", "check", "finding"], rows))
    if not healthy:
        raise SystemExit(1)


def _diagnoses(plugins: RunPlugins) -> Iterator[Diagnosis]:
    registry = plugins.registry
    system = f"{platform.python_version()} on {platform.system()} {platform.machine()}"
    yield Diagnosis(subject="Python", status="ok", detail=system)
    free = shutil.disk_usage(".").free / 2**30
    yield Diagnosis(
        subject="disk",
        status="ok" if free >= _LOW_DISK_GB else "warning",
        detail=f"{free:.0f} GB free here",
        fix="" if free >= _LOW_DISK_GB else "Models and runs need room. Free some.",
    )
    for fault in registry.faults:
        yield Diagnosis(subject=fault.plugin, status="error", detail=fault.message)
    for kind in ("families", "rewards", *PICKED_BY):
        if not registry.entries(kind):
            detail, fix = "none is installed", "Install the aitai package, which brings one."
            yield Diagnosis(subject=KINDS[kind][0], status="error", detail=detail, fix=fix)
    for entry in registry.entries():
        if issubclass(KINDS[entry.kind][1], Plugin):
            try:
                yield from plugins.make(entry.kind, entry.name).diagnose()
            except Exception as error:
                detail = explain(error)
                fix = f"Check the settings of {entry.distribution}, or reinstall it."
                yield Diagnosis(subject=entry.name, status="error", detail=detail, fix=fix)
