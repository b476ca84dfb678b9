"""Fits that cannot fit in memory are refused before anything of their size exists."""

import tracemalloc
from unittest.mock import Mock

import pytest
from small_fit import X, Y

import jaxbnn
from jaxbnn.core import devices
from jaxbnn.fitting import memory
from jaxbnn.fitting.fit import default_settings

HUGE = jaxbnn.Network(2, depth=40, width=30_000)


@pytest.fixture(autouse=True)
def job_of_16_gigabytes(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "16384")


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"chains": 10**6}, "1,000,000 chain.*fewer chains"),
        ({"chains": 10**6, "prior": "atoms"}, "fewer chains"),
        ({"draws": 10**9, "prior": "gaussian"}, "fewer chains or draws"),
        *(
            ({"network": HUGE, "prior": prior}, "35,10.* weights.*smaller network")
            for prior in ("gaussian", "mixture", "relaxed", "spike_slab")
        ),
    ],
)
def test_a_refusal_gives_the_estimate_and_what_to_change(options, advice, tmp_path):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=rf"needs about [\d,.]+ GB.*has 17.2 GB.*{advice}"):
            jaxbnn.fit(X, Y, **options, checkpoint=tmp_path / "run")
        assert tracemalloc.get_traced_memory()[1] < 1e8
    finally:
        tracemalloc.stop()
    assert not any(tmp_path.iterdir())


def test_rows_are_split_only_when_one_device_cannot_hold_them(monkeypatch):
    monkeypatch.setattr(devices, "available_devices", lambda: [Mock(platform="gpu")] * 8)
    monkeypatch.setattr(memory.devices, "device_bytes", lambda: 16e9)
    monkeypatch.setattr(memory, "host_bytes", lambda: 2e12)
    small, large, vast = (default_settings(n, 40, chains=8) for n in (10**6, 3 * 10**7, 10**9))
    assert not memory.should_split_rows(small, None)
    assert memory.should_split_rows(large, None)
    for settings, asked in [(large, False), (vast, None)]:
        with pytest.raises(ValueError, match=r"each device has 16.0 GB.*over more devices"):
            memory.should_split_rows(settings, asked)
