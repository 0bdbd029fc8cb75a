"""Third-party plugins for a test's own processes."""

import textwrap

# A random model scores 0 whatever it's taught, so this reward tells its jobs apart instead.
LOW_RATE = """
class LowRate(aitai.RewardComponent):
    name = "low_rate"

    def score(self, episode):
        values = episode.parameters
        rate = values["trainer.optim.lr" if values["max_steps"] else "supervised.lr"]
        # Two episodes may pick alike, since the brief has a temporary path. They must not tie.
        return -1000 * rate - episode.usage.tokens / 1e6 - episode.seed % 997 / 1e6

@aitai.hookimpl
def register_rewards(register):
    register(LowRate)
"""


def install(folder, name, source):
    """Lays a distribution out as pip would. Returns the variables that put it on the path."""
    info = folder / f"site/{name}-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[aitai]\n{name} = {name}\n")
    listed = [f"{name}.py", f"{info.name}/METADATA", f"{info.name}/entry_points.txt"]
    (info / "RECORD").write_text("".join(f"{path},,\n" for path in listed))
    (info.parent / f"{name}.py").write_text("import aitai, click\n" + textwrap.dedent(source))
    return {"PYTHONPATH": str(info.parent)}
