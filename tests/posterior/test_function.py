"""`as_function` is `sample`, in a form that JAX can transform."""

from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import jaxbnn

pytestmark = pytest.mark.filterwarnings("ignore::jaxbnn.SamplingWarning")
RNG = np.random.default_rng(0)
SHORT = {"chains": 2, "warmup": 20, "draws": 4}
STORED = sorted((Path(__file__).parents[1] / "stored").glob("*.safetensors"))


def test_it_matches_sample_on_a_table_with_gaps_categories_dates_and_a_floor():
    table = pd.DataFrame(
        {
            "size": np.where(RNG.random(60) < 0.2, np.nan, RNG.normal(100, 30, 60)),
            "same": "always",
            "kind": RNG.choice(list("abc"), 60),
            "day": pd.date_range("1970-01-01", periods=60),
        }
    )
    y = np.maximum(table["size"].fillna(90) - 100 + RNG.normal(0, 9, 60), 0)
    prior = jaxbnn.priors.Hybrid(width=4, depth=2, corners=16)
    posterior = jaxbnn.fit(table, y, prior=prior, **SHORT)
    levels = posterior.encoding.columns[2].levels
    numbers = table.assign(same=0, kind=table["kind"].map(levels.index), day=86400 * np.arange(60))
    found = jax.jit(posterior.as_function())(numbers.to_numpy(float))
    np.testing.assert_allclose(found, posterior.sample(table), atol=0.01)
    with pytest.raises(ValueError, match=r"Pass \(rows, 4\)"):
        posterior.as_function()(np.ones(4))


def test_its_gradient_is_the_slope_in_the_users_units():
    x = RNG.normal(1000, 50, (200, 2))
    y = x @ [3.0, -1.0] + RNG.normal(size=200)
    options = {"prior": "gaussian", "network": jaxbnn.Network(2, depth=0), "chains": 2, "draws": 4}
    f = jaxbnn.fit(x, y, **options).as_function()
    slopes = jax.vmap(jax.grad(lambda at: f(at[None]).mean()))(x[:3])
    np.testing.assert_allclose(slopes, [[3, -1]] * 3, atol=0.01)


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_it_serves_every_stored_model(path):
    posterior = jaxbnn.load(path)
    x = np.full((2, len(posterior.columns)), [[0.0], [1.0]])
    expected = posterior.at_codes(x[:, np.unique(posterior.encoding.sources)]).means()
    np.testing.assert_allclose(posterior.as_function()(x), expected, rtol=1e-3, atol=1e-3)
