"""Which targets hold classes, and which rows weights leave."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxbnn
from jaxbnn.fitting.fit import default_settings
from jaxbnn.fitting.problem import Problem
from jaxbnn.likelihoods import Classes
from jaxbnn.tables.encoding import Encoding
from jaxbnn.tables.reading import read_training_file
from jaxbnn.tables.style import Dialect
from jaxbnn.tables.training import read_training

X = np.random.default_rng(0).normal(size=(12, 2))
FRAME = pd.DataFrame(X, columns=["a", "b"], index=np.arange(12)[::-1])
CODES = np.resize([1, 0, 0], 12)


def labelled(*labels):
    return [labels[code] for code in CODES]


@pytest.mark.parametrize("x", [X, FRAME])
@pytest.mark.parametrize(
    ("y", "as_classes", "classes"),
    [
        (labelled("cat", "Dog"), None, ["cat", "Dog"]),
        (np.array(labelled("no", "yes"))[:, None], None, ["no", "yes"]),
        (labelled("none", "severe"), None, ["none", "severe"]),
        (CODES == 1, None, [False, True]),
        (pl.Series(labelled(False, True)), None, [False, True]),
        (pd.Categorical(labelled("low", "high"), ["low", "mid", "high"]), None, ["low", "high"]),
        (pd.Categorical(labelled(2, 10)), None, [2, 10]),
        (labelled(-1.0, 2.5), True, [-1, 2.5]),
        (labelled("2", "10.0"), True, [2, 10]),
    ],
)
def test_classes_keep_their_labels(x, y, as_classes, classes):
    y = y if not isinstance(y, pl.Series) or x is X else y.to_list()
    encoding, rows, notes = read_training(x, y, None, as_classes)
    assert (list(encoding.target.classes), rows.y.tolist(), notes) == (classes, list(CODES), [])
    again = Encoding.from_description(encoding.describe())
    assert again.target.restore(rows.y).tolist() == labelled(*classes)
    assert again.read_targets(y, 12).tolist() == list(CODES)


@pytest.mark.parametrize("y", [CODES, labelled("0", "1"), labelled("$0", "$1")])
def test_two_numbers_stay_numbers_and_get_a_hint(y):
    encoding, rows, (hint,) = read_training(X, y)
    assert encoding.target.kind == "number" and rows.y.tolist() == list(CODES)
    assert "likelihood='classes'" in hint and not read_training(X, y, None, False)[2]


def test_a_files_labels_are_merged_and_its_gaps_left_out(tmp_path):
    cells = ["Yes", "no", "NO", "NA", "", "Yes", " yes", "no"]
    lines = ["x;sold", *(f"{x:.2f};{own}" for x, own in zip(X[:8, 0], cells, strict=True))]
    (tmp_path / "t.csv").write_text("\n".join(lines))
    x, y, notes = read_training_file(tmp_path / "t.csv", "SOLD", Dialect())
    encoding, rows, _ = read_training(x, y)
    assert encoding.target.classes == ("no", "Yes") and rows.y.tolist() == [1, 0, 0, 1, 1, 0]
    assert "2 of 8 rows are left out" in notes[-1]


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (["a"] * 12, {}, "only one class, 'a'"),
        (["a", "b", None] * 4, {}, "no value .* rows 2, 5"),
        (["a", "b", np.nan] * 4, {}, "no value .* rows 2, 5"),
        (["a", "b"], {}, "12 rows but y has 2"),
        ([*"12345678912", "n.d"], {}, "'n.d' in row 11"),
        (labelled("a", "b"), {"likelihood": "normal"}, "holds classes, pass"),
        (labelled("a", "b"), {"sampler": "map"}, "cannot use the classes"),
        (labelled("a", "b"), {"likelihood": Classes(splits=("--+", "-+0"))}, "has 3 classes"),
        (CODES - 1, {"likelihood": "count"}, "y has -1 at position 1"),
        (CODES / 2, {"likelihood": "count"}, "y has 0.5 at position 0"),
        (X[:, 0], {"sample_weight": CODES - 1}, "'-1' in row 1.* not negative"),
        (X[:, 0], {"sample_weight": np.where(CODES, np.nan, 1)}, "'nan' in row 0"),
        (X[:, 0], {"sample_weight": np.where(CODES, np.inf, 1)}, "infinite"),
        (X[:, 0], {"sample_weight": 0 * CODES}, "Every weight is zero"),
        (X[:, 0], {"sample_weight": [1, 2]}, "one weight for each row"),
        (X[:, 0], {"sample_weight": CODES + 0.5, "likelihood": "robust"}, "only whole weights"),
        (X[:, 0], {"sample_weight": CODES + 0.5, "prior": "atoms"}, "only whole weights"),
        (X[:, 0], {"sample_weight": CODES + 0.5, "sampler": "map"}, "only whole weights"),
    ],
)
def test_what_cannot_be_fitted_is_refused(y, options, message):
    with pytest.raises(ValueError, match=message):
        jaxbnn.fit(X, y, **options)


def test_an_identifier_for_a_target_is_refused():
    with pytest.raises(ValueError, match="has 200 classes"):
        jaxbnn.fit(np.arange(200), [f"case {chr(0x100 + 2 * at)}{at}" for at in range(200)])


@settings(deadline=None, derandomize=True, max_examples=25)
@given(st.lists(st.integers(0, 4), min_size=12, max_size=12).filter(any), st.booleans())
def test_chains_see_whole_weights_as_rows_repeated_or_left_out(weights, is_frame):
    def seen(rows, weights=None):
        x = FRAME.iloc[rows] if is_frame and np.count_nonzero(np.bincount(rows)) > 1 else X[rows]
        encoding, training, _ = read_training(x, np.sin(rows), weights)
        problem = Problem.of(encoding, training)
        return problem.standardised(default_settings(*problem.x.shape, problem=problem))[2][0]

    is_frame &= np.count_nonzero(weights) > 1
    found, expected = seen(np.arange(12), weights), seen(np.repeat(np.arange(12), weights))
    assert found.weights is None
    np.testing.assert_array_equal(np.c_[found.x, found.y], np.c_[expected.x, expected.y])


@pytest.mark.parametrize(("factor", "warns"), [(1 / 12, True), (1.5, False), (3000, True)])
def test_other_weights_are_powers_and_their_size_is_questioned(factor, warns):
    encoding, rows, notes = read_training(X[:, 0], X[:, 1], np.full(12, factor))
    problem = Problem.of(encoding, rows)
    own = default_settings(12, 1, problem=problem)
    assert (own.prior.name, own.likelihood.name, bool(notes)) == ("hybrid", "normal", warns)
    np.testing.assert_allclose(problem.standardised(own)[2][0].weights, factor)


def test_a_row_of_next_to_no_weight_sets_no_scale():
    y, weights = np.append(X[1:, 1], 1e6), np.append(np.ones(11), 1e-16)
    problem = Problem.of(*read_training(X, y, weights)[:2])
    scaling = problem.standardised(default_settings(12, 2, problem=problem))[1]
    assert scaling.y_scale == pytest.approx(X[1:, 1].std(), rel=1e-3)
