import io
import shlex
import subprocess
import sys
from pathlib import Path

from rich.console import Console

import aitai
from aitai.cli.display import formats, output
from aitai.cli.display.watch import Watcher


def drawn(renderable):
    console = Console(file=io.StringIO(), width=100)
    console.print(renderable)
    return console.file.getvalue()


def test_text_from_a_model_stays_text():
    cell = "[red]x[/red] \x1b[2J\x1b]0;title\x07"
    assert "[red]x[/red] \\x1b[2J\\x1b]0;title\\x07" in drawn(output.table(["said"], [[cell]]))


def test_a_command_goes_on_when_its_reader_has_left():
    code = "from aitai import terminal; input(); terminal.echo('a'); terminal.echo('b'); exit(7)"
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", code], stdin=pipe, stdout=pipe) as process:
        process.stdout.close()
        process.stdin.write(b"\n")
    assert process.returncode == 7


def test_a_printed_command_can_be_pasted():
    command = formats.how_to_resume(Path("my run")).partition("Go on with: ")[2]
    assert shlex.split(command)[-2:] == ["--out", "my run"]


def watch(live):
    lines, now = [], [0.0]
    watcher = Watcher(lines.append, live=live, clock=lambda: now[0])
    watcher.on_progress("001-02", aitai.Progress(stage="queued"))
    watcher.on_progress("001-01", aitai.Progress(stage="training"))
    now[0] = 20.0
    watcher.on_progress(
        "001-01", aitai.Progress(stage="training", done=2, total=8, note="rubric 0.50")
    )
    return lines, drawn(watcher.view())


def test_the_live_view_shows_each_stage_with_progress_and_time_left():
    lines, view = watch(live=True)
    first, second, _ = view.splitlines()
    assert "training 2/8, rubric 0.50" in first and "1:00 left" in first
    assert second.split() == ["001-02", "queued"]
    assert lines == []


def test_without_a_terminal_progress_is_plain_lines():
    assert watch(live=False)[0][-1] == "[ 0:20] 001-01 training 2/8, rubric 0.50, 1:00 left"
