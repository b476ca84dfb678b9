"""Every library's tables and matrices are read alike."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from jaxbnn.tables.training import read_training

RNG = np.random.default_rng(0)
COLUMNS = {
    "a": RNG.normal(size=12).tolist(),
    "b": [1, 5, None, 2] * 3,
    "town": ["Oslo", "Rome", None] * 4,
    "garden": [True, False] * 6,
    "sold": list(pd.date_range("2020", periods=12, freq="45D").to_pydatetime()),
}
Y = RNG.normal(size=12)
FRAMES = [pd.DataFrame, pl.DataFrame, pl.LazyFrame]


@pytest.mark.parametrize("fitted", FRAMES)
@pytest.mark.parametrize("new", FRAMES)
def test_any_frame_goes_by_names_and_types(fitted, new):
    expected, expected_rows, _ = read_training(pd.DataFrame(COLUMNS), Y)
    encoding, *_ = read_training(fitted(COLUMNS), pl.Series("y", Y))
    assert encoding == expected
    reordered = new(dict(reversed(COLUMNS.items())))
    np.testing.assert_array_equal(encoding.read(reordered)[0], expected_rows.codes)


def test_a_sparse_matrix_is_its_dense_one():
    matrix = sparse.random(12, 3, 0.5, "csr", random_state=0)
    encoding, rows, _ = read_training(matrix, Y)
    np.testing.assert_array_equal(rows.codes, matrix.toarray())
    np.testing.assert_array_equal(encoding.read(matrix.tocoo())[0], matrix.toarray())
    with pytest.raises(ValueError, match=r"sparse matrix .* does not fit"):
        read_training(sparse.coo_array((10**7, 10**7)), Y)


def test_a_gap_in_an_array_is_as_in_a_frame():
    frame = pd.DataFrame(COLUMNS)[["a", "b"]]
    (named, rows, _), (bare, _, notes) = (read_training(x, Y) for x in (frame, frame.to_numpy()))
    np.testing.assert_array_equal(bare.expand(rows.codes), named.expand(rows.codes))
    assert "'x1' has no value in rows 2, 6" in notes[0]
