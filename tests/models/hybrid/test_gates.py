"""Without rows, flips follow the prior on gates, which is stated for the user's columns."""

import math
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from monte_carlo import STANDARD_ERRORS, moments

from jaxbnn.core.augmentation import Augmented
from jaxbnn.core.data import Data
from jaxbnn.models.hybrid import warmup
from jaxbnn.models.hybrid.data import HybridData
from jaxbnn.models.hybrid.dense import Dense
from jaxbnn.models.hybrid.moves import gates
from jaxbnn.models.hybrid.state import HybridDensity

COLUMNS = np.array([0, 2, 2, 2, 5])
SETS = np.array(list(product([False, True], repeat=len(COLUMNS))))[1:]


def chance(is_open):
    counts = [(is_open[own == COLUMNS].sum(), np.sum(own == COLUMNS)) for own in set(COLUMNS)]
    within = [0.5**m / (1 - 0.5**width) / math.comb(width, m) for m, width in counts if m]
    return math.prod(within) * math.factorial(len(within)) * (0.5 / len(counts)) ** len(within)


@pytest.mark.parametrize(("columns", "is_sound"), [(COLUMNS, True), (None, False)])
@pytest.mark.known_answer
def test_flips_recover_the_prior_unless_inputs_pass_for_columns(columns, is_sound):
    rng, density = np.random.default_rng(0), HybridDensity(Dense(5, 2, 2, 0.0), 1, False)
    data = HybridData.of(Data(rng.normal(size=(4, 5)), np.zeros(4), 1.0, None, columns), 5, 4)
    rows = Augmented(data.y, jnp.zeros(4))

    def flip(position, uniforms):
        new = gates.step(uniforms, 1, density, position, rows, data, False, True)[0]
        return new, jnp.any(new.gates.ports == np.arange(5)[:, None], axis=1)

    first = warmup.blank(density, jnp.ones(density.dense.size, jnp.float32), data)
    uniforms = rng.uniform(size=(200_000, 2, gates.Variates.count(2)))
    visited = np.asarray(jax.lax.scan(flip, first, uniforms)[1])[None, 1000::10]
    found = moments(np.dstack([visited, visited[..., 1:4].any(axis=-1)]))
    truth = np.average(
        np.column_stack([SETS, SETS[:, 1:4].any(axis=1)]), 0, list(map(chance, SETS))
    )
    assert truth[0] == pytest.approx(truth[-1])  # Three inputs are no likelier than one.
    assert found.mean_error.max() < 0.015
    assert np.all(abs(found.mean - truth) < STANDARD_ERRORS * found.mean_error) == is_sound
