import pytest

import aitai
from support.jobs import edit


@pytest.mark.slow
def test_the_starter_job_teaches_smollm2_multi_hop(tmp_path):
    settings = aitai.load_settings(seed=1, evaluation={"items": 100})
    aitai.new_job("job", "multi_hop", settings)
    edit(tmp_path / "job/job.toml", "max_steps = 16", "max_steps = 10")
    [episode] = aitai.run_job("job", settings=settings).episodes()
    assert episode.gain.value >= 0.15
    assert episode.gain.low > 0
