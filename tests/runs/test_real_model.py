import pytest

import aitai


@pytest.mark.slow
def test_the_starter_job_teaches_smollm2_multi_hop():
    settings = aitai.load_settings(seed=1, evaluation={"items": 100})
    aitai.new_job("job", "multi_hop", settings)
    [episode] = aitai.run_job("job", settings=settings).episodes()
    assert episode.gain.value >= 0.15
    assert episode.gain.low > 0
