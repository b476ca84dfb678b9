import math
import pickle

import numpy as np
import pytest

from jaxbnn.theory import FUNCTIONS

GRID = np.linspace(0, 1, 20_001)


@pytest.mark.parametrize(
    ("name", "x", "expected"),
    [
        (
            "cantor",
            [0, 1 / 9, 1 / 4, 0.4, 2 / 3, 3 / 4, 0.8, 1],
            [0, 1 / 4, 1 / 3, 1 / 2, 1 / 2, 2 / 3, 3 / 4, 1],
        ),
        ("inverse_log", [0, 2 / math.e**2, 2 / math.e, 1], [0, -0.5, -1, -1 / math.log(2)]),
        ("blocks", [0, 0.1, 0.12, 0.14, 0.3, 0.5, 0.7, 1], [0, 2, 4, -1, 3, 0.9, 5.2, 0]),
        ("heavisine", [0, 1 / 8, 3 / 8, 1 / 2, 7 / 8, 1], [0, 4, -6, -2, -4, 0]),
        ("heavisine", [0.3], [4 * math.sin(1.2 * math.pi) - 1]),
    ],
)
def test_known_values(name, x, expected):
    np.testing.assert_allclose(FUNCTIONS[name](x), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "supremum"),
    [("cantor", 1), ("inverse_log", 1 / math.log(2)), ("blocks", 5.2), ("heavisine", 6)],
)
def test_supremum(name, supremum):
    assert np.abs(FUNCTIONS[name](GRID)).max() == pytest.approx(supremum)


def test_cantor_is_monotone_symmetric_and_self_similar():
    cantor = FUNCTIONS["cantor"]
    assert (np.diff(cantor(GRID)) >= 0).all()
    np.testing.assert_allclose(cantor(1 - GRID), 1 - cantor(GRID), atol=1e-9)
    np.testing.assert_allclose(cantor(GRID / 3), cantor(GRID) / 2, atol=1e-9)


def test_squared_jumps_of_blocks():
    between_edges = FUNCTIONS["blocks"](np.arange(100) / 100 + 0.005)
    assert np.sum(np.diff(between_edges) ** 2) == pytest.approx(163.2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", [(), (0,), (3, 1), (2, 3, 4)])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_shape_is_kept(name, shape):
    values = FUNCTIONS[name](np.zeros(shape, np.float32))
    assert (values.shape, values.dtype) == (shape, np.float64)


@pytest.mark.parametrize("x", [-0.1, 1.5, math.nan])
def test_inputs_outside_the_unit_interval_are_refused(x):
    with pytest.raises(ValueError, match=r"cantor is defined on \[0, 1\]"):
        FUNCTIONS["cantor"]([0.5, x])


def test_functions_can_be_sent_to_another_process():
    assert pickle.loads(pickle.dumps(FUNCTIONS)) == FUNCTIONS
