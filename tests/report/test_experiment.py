"""What docs/experiment.md says follows from the experiment's results."""

import shutil
import subprocess
import sys


def test_its_figures_and_fixed_choices_follow_from_its_results(repository, experiment):
    def analyse(command):
        line = [sys.executable, experiment.with_name("analyse.py"), command, experiment]
        return subprocess.run(line, capture_output=True, text=True, check=True).stdout

    assert analyse("fixed") == experiment.with_name("fixed.toml").read_text()
    page = (repository / "docs/experiment.md").read_text()
    tables = analyse("tables").strip().split("\n\n")
    assert len(tables) == 3
    for table in tables:
        assert table.startswith("|") and table in page


def test_its_report_is_rebuilt_from_its_results(experiment, cli, tmp_path):
    shutil.copy(experiment, tmp_path)
    assert cli("report", "results.zip").stdout == "Wrote results.html\n"
    page = (tmp_path / "results.html").read_text()
    assert "030-04" in page and "+0.137 [+0.060, +0.214]" in page
