"""The hybrid's corner move makes the same choices in float32 as in float64."""

from importlib import import_module
from pathlib import Path

import pytest

from jaxbnn.models.hybrid.moves import tether


@pytest.mark.slow
@pytest.mark.parametrize(("strength", "is_sound"), [(tether.STRENGTH, True), (0, False)])
def test_float32_serves_next_to_no_noise_unless_weights_are_untethered(
    strength, is_sound, monkeypatch
):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    monkeypatch.setattr(tether, "STRENGTH", strength)
    (found,) = import_module("accelerator_parts.rounding").errors([0.0011], steps=150)
    assert (found["mean"] < 0.003) == is_sound
