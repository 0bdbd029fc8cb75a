"""The command's entry point: its subcommands, and how errors become exit codes."""

import errno
import io
import sys
from typing import Any

import click

from aitai.cli import family, job, machine, output, read, reward, run
from aitai.errors import AitaiError
from aitai.registry import installed

INTERRUPTED = 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        added = [entry.name for entry in installed().entries("commands")]
        return list(dict.fromkeys([*self.commands, *added]))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        added = {entry.name: entry.value for entry in installed().entries("commands")}
        return self.commands.get(cmd_name) or added.get(cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except AitaiError as error:
            output.echo(f"Error: {error}", "red", stderr=True)
            ctx.exit(error.exit_code)
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise  # click knows that a closed pipe is no error.
            output.echo(f"Error: {error}", "red", stderr=True)
            ctx.exit(1)
        except KeyboardInterrupt:
            output.echo("Interrupted.", stderr=True)
            ctx.exit(INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="aitai-core", prog_name="aitai")
@click.pass_context
def main(ctx: click.Context) -> None:
    """An AI agent learns, by RL, to train other models by RL. Start with `aitai run`."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # For terminals that aren't UTF-8.
    if ctx.invoked_subcommand == "doctor":
        return
    registry = installed()
    for fault in registry.faults:
        output.echo(f"Warning: {fault}", "yellow", stderr=True)
    for entry in registry.entries("commands"):
        if entry.name in main.commands:
            clash = f"Plugin {entry.distribution} claims the built-in command '{entry.name}'."
            output.echo(f"Warning: {clash} The built-in one is used.", "yellow", stderr=True)


for command in (
    run.run,
    read.status,
    read.show,
    job.job,
    family.family,
    run.baseline,
    reward.reward,
    machine.plugins,
    machine.settings,
    machine.doctor,
):
    main.add_command(command)
