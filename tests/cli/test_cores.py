"""JAX fixes its CPU devices on first use, so this needs processes of their own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

STORED = Path(__file__).parents[1] / "stored" / "posterior-2-mixture.safetensors"
TABLE = "x,y\n" + "".join(f"{row},{row % 3}\n" for row in range(30))
PROGRAM = """
import sys, jax, jaxbnn
from jaxbnn.cli import main
from jaxbnn.core import devices
from jaxbnn.engine.loop import Engine
devices.usable_cores = lambda: 3
Engine.run = lambda *_, **__: sys.exit(10 + jax.device_count())
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "call",
    [
        "main('fit table.csv --target y --out fit'.split())",
        "jaxbnn.fit([1, 2, 3, 4], [2, 4, 3, 1], progress=True)",
        f"jaxbnn.load({str(STORED)!r}); jaxbnn.fit([1, 2, 3, 4], [2, 4, 3, 1])",
    ],
    ids=["command", "with progress", "after loading"],
)
def test_a_fit_gets_a_device_for_every_core(call, tmp_path):
    (tmp_path / "table.csv").write_text(TABLE)
    variables = os.environ | {"XLA_FLAGS": "", "JAX_PLATFORMS": "cpu"}
    ended = subprocess.run([sys.executable, "-c", PROGRAM + call], cwd=tmp_path, env=variables)
    assert ended.returncode == 13
