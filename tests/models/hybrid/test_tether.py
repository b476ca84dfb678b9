"""Float32 sums of equal terms all round the same way, which the exact moves must survive."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from small_fit import rms

from jaxbnn.core.data import Data
from jaxbnn.core.rows import inner_products, sum_rows
from jaxbnn.models.hybrid import warmup
from jaxbnn.models.hybrid.data import HybridData
from jaxbnn.models.hybrid.dense import Dense
from jaxbnn.models.hybrid.moves import corners, tether
from jaxbnn.models.hybrid.state import Frequencies, HybridDensity


@pytest.mark.parametrize("rows", [1024, 4096, 70_000])
def test_the_tether_outweighs_the_error_of_dependent_steps_products(rows):
    rng = np.random.default_rng(0)
    summed = jax.jit(lambda own: sum_rows(lambda is_in, part: inner_products(is_in * part), own))
    for root, share in zip(rng.uniform(5, 10, 100), rng.random(100), strict=True):
        step = rng.random(rows) < share
        block = np.resize([step, ~step, step | ~step], (34, rows))  # Few would take other code.
        gram = np.float64(summed(np.float32(root * block)))[:3, :3]
        assert np.linalg.eigvalsh(gram)[0] > -0.5 * tether.precision(gram[-1, -1])


def test_corners_on_tied_inputs_keep_to_the_targets():
    rng, rows = np.random.default_rng(0), 4096
    x = np.float64(rng.random((rows, 3)) < [0.5, 0.9, 0.98])
    f = x @ [1, -2, 3] + x[:, 0] * x[:, 1]
    data = HybridData.of(Data(x, f, 1.0), 3, 1)
    density = HybridDensity(Dense(3, 2, 2, 0.0), 4 * corners.BLOCK, False)
    first = warmup.blank(density, jnp.zeros(density.dense.size), data)
    frequencies = Frequencies(*(jnp.full(kinds, -np.log(kinds)) for kinds in (2, 6, 3, 8)))
    step, own, fitted = jax.jit(corners.step), first.corners, np.zeros(rows)
    for sweep, root in enumerate(rng.uniform(10, 20, 80)):
        uniforms = rng.uniform(1e-6, 1 - 1e-6, (density.slots, corners.VARIATES))
        roots, shares = np.full(rows, root, np.float32), first.gates.shares(data)
        state = corners.State(own, np.float32((f - fitted) * root), 0 * roots)
        own = step(uniforms, state, roots, shares, frequencies, 1.0, data)[0].corners
        fitted = np.asarray(own.at(data.quantiles, data.x))
        assert sweep < 20 or rms(f - fitted) < 0.05
