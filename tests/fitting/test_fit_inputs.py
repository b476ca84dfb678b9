"""Bad input is refused in plain words, and odd but valid input is fitted."""

import json

import numpy as np
import pandas as pd
import pytest
from small_fit import NOISE, ROWS, TRUTH, X, Y, faults, fit, healthy, rms

import jaxbnn
from jaxbnn.fitting.fit import describe_fit
from jaxbnn.priors import Relaxed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": [[1, 2], [3, np.inf]], "y": [1, 2]}, "x has 1 infinite .* row 1, column 1.*Drop"),
        ({"x": [1, 2], "y": [np.inf, 2]}, "y has 1 NaN or infinite .* row 0"),
        ({"y": np.ma.masked_greater(Y, 6)}, "y has .* NaN"),
        ({"x": pd.DataFrame({"a": [1, 2]}), "y": pd.Series([1, None], dtype="Int64")}, "Drop"),
        ({"y": Y[1:]}, "96 rows but y has 95"),
        ({"x": [], "y": []}, "no rows"),
        ({"x": X[:, :0]}, "at least one input"),
        ({"x": X[None]}, r"shape \(rows,\) or \(rows, inputs\)"),
        ({"y": X}, "one target at a time"),
        ({"x": [[1, 2], [3]]}, "rectangular"),
        ({"x": [["a"], ["b"]]}, "Pass a DataFrame"),
        ({"x": pd.date_range("2020", periods=ROWS)}, "dates"),
        ({"y": Y + 1j}, "complex"),
        ({"prior": "mixtur"}, "Unknown prior 'mixtur'. Did you mean 'mixture'"),
        ({"sampler": "gibbs"}, "Unknown sampler 'gibbs'.*sghmc"),
        ({"network": jaxbnn.Network(inputs=3)}, r"Use Network\(inputs=2"),
        ({"noise": 0}, "noise must be a finite number above 0"),
        ({"noise": np.nan}, "noise must be"),
        ({"chains": 0}, "chains must be a whole number of at least 1"),
        ({"draws": 2.5}, "draws must be"),
        ({"warmup": -1}, "warmup must be"),
        ({"batch_size": True}, "batch_size must be"),
        ({"seed": 2**32}, "seed must be"),
        ({"sampler": "nuts", "batch_size": 8}, "nuts reads all 96 rows"),
        ({"sampler": "least_squares", "prior": "gaussian"}, "cannot sample the gaussian prior"),
        ({"sampler": "map", "prior": "spike_slab"}, "Choose from: .*least_squares"),
        ({"sampler": "map", "prior": "horseshoe"}, "map sampler cannot sample the horseshoe"),
        ({"sampler": "svi", "prior": "horseshoe"}, "svi sampler cannot sample the horseshoe"),
        ({"sampler": "svi", "prior": Relaxed(spike_scale=1e-4)}, "never find so narrow a spike"),
        ({"paper_sizes": (1, 1)}, "Leave one of the two out"),
        ({"paper_sizes": "11", "network": None}, r"the pair \(s, p\)"),
        ({"paper_sizes": 1, "network": None}, r"the pair \(s, p\)"),
        ({"paper_sizes": (1, 1), "network": None}, "the theorems need s > d"),
        ({"paper_sizes": (2, 2), "network": None, "prior": "atoms"}, "choose from: auto, gaussian"),
        (
            {"paper_sizes": (2, 2), "network": None, "sampler": "map", "chains": 10**4},
            "needs about",
        ),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        fit(**arguments)


def test_the_papers_sizes_are_plain_options():
    def described(**options):
        return describe_fit(100, 1, **json.loads(json.dumps(options)))

    table_2 = described(paper_sizes=(1, 1))
    assert table_2["network"] == {"inputs": 1, "depth": 41, "width": 250, "clip": None}
    assert (table_2["prior"]["name"], table_2["prior"]["bound"]) == ("relaxed", 10 * 5**3)
    table_1 = described(paper_sizes=(np.log(2) / np.log(3), "inf"), sampler="least_squares")
    assert (table_1["network"]["depth"], table_1["network"]["width"]) == (39, 400)
    assert table_1["prior"]["nonzeros"] == 38 * 50**2 * 8 + 8
    own = describe_fit(100, 1, paper_sizes=(1, 1), prior=Relaxed())
    assert (own["network"], own["prior"]["bound"]) == (table_2["network"], Relaxed().bound)


def test_pandas_input_in_any_row_order():
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": Y}).sample(frac=1, random_state=0)
    posterior = fit(table[["a", "b"]], table["y"])
    np.testing.assert_allclose(
        posterior.predict(table[["a", "b"]]), healthy().predict(X)[table.index], atol=1e-6
    )


@pytest.mark.parametrize(("unit", "origin"), [(1e200, 0), (1e-200, 0), (1, 1e9)])
def test_units_do_not_matter(unit, origin):
    x = unit * X + origin
    posterior = fit(x, unit * Y + origin)
    assert rms((posterior.predict(x) - origin) / unit - healthy().predict(X)) < NOISE / 10
    assert posterior.summary().noise / unit == pytest.approx(healthy().summary().noise, rel=0.05)


def test_a_constant_column_is_ignored():
    x = np.column_stack([X[:, 0], np.full(ROWS, 0.1)])
    posterior = fit(x)
    assert faults(posterior) == []
    assert rms(posterior.predict(x) - TRUTH) < NOISE / 2
    np.testing.assert_array_equal(posterior.predict(X), posterior.predict(x))


@pytest.mark.parametrize("value", [0.0, 0.1, -3e8])
def test_a_constant_target_is_predicted(value):
    posterior = fit(y=np.full(ROWS, value))
    for found in (posterior.predict(X), *posterior.interval(X, of="y")):
        np.testing.assert_allclose(found, value, rtol=1e-6, atol=1e-6)


def test_noiseless_data_are_interpolated():
    posterior = fit(y=TRUTH)
    assert faults(posterior) == []
    assert rms(posterior.predict(X) - TRUTH) < 0.005
    assert 1e-3 * TRUTH.std() < posterior.summary().noise < 0.01


@pytest.mark.usefixtures("unoptimised")
def test_one_row_leaves_wide_intervals():
    posterior = fit([[1.0, 2.0]], [30.0])
    (low,), (high,) = posterior.interval([[1.0, 2.0]], of="y")
    assert low < 20 and high > 40
    assert posterior.predict([[1.0, 2.0]]) == pytest.approx(30, rel=0.2)


@pytest.mark.slow
def test_weights_cross_even_the_papers_spike():
    prior = Relaxed.from_paper(jaxbnn.theory.sizes(1000, 1.5, 1))
    posterior = fit(
        prior=prior, sampler=jaxbnn.samplers.CoinSGHMC(start="adam"), noise=NOISE, draws=50
    )
    assert posterior.summary().statistics["connected_turnover"] > 0 and faults(posterior) == []
    assert rms(posterior.predict(X) - TRUTH) < NOISE
    assert (posterior.noise == NOISE).all()


@pytest.mark.usefixtures("unoptimised")
@pytest.mark.slow
def test_nuts_warns_of_a_spike_that_it_cannot_enter():
    prior, sampler = jaxbnn.priors.Mixture(log_spike_scale=-650), jaxbnn.samplers.NUTS(0.8, 3)
    posterior = fit(prior=prior, sampler=sampler, noise=NOISE, warmup=20, draws=8)
    assert any("No weight crossed" in text for text in posterior.summary().warnings)
