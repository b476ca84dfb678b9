"""What only looks like data: rounding errors, totals, and marks for gaps."""

import numpy as np
import pandas as pd
import pytest

from jaxbnn.core.scaling import Scaling
from jaxbnn.tables.frames import Table
from jaxbnn.tables.style import Dialect
from jaxbnn.tables.training import read_training

ROWS = 130
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "shop": RNG.choice(["north", "south", "east"], ROWS),
        "area": RNG.uniform(0, 1, ROWS).round(3),
        "sales": RNG.normal(5, 1, ROWS).round(2),
    }
)


def train(table, **flags):
    table = table.set_axis(range(1, len(table) + 1)) if flags else table  # As a file counts.
    x = table.drop(columns="sales")
    return read_training(Table.of(x, Dialect(**flags)) if flags else x, table["sales"])


def summary(label, statistic, table=TABLE):
    return pd.DataFrame([table[["area", "sales"]].agg(statistic).round(2)]).assign(shop=label)


@pytest.mark.parametrize(
    "pair",
    [
        (0.3, 0.1 + 0.2),
        (0, 0.1 + 0.2 - 0.3),
        (1e9 / 3, 1e9 * (1 / 3) + 1e-7),
        (0.3, np.float32(0.3)),
    ],
)
@pytest.mark.parametrize("form", [pd.DataFrame, np.asarray])
def test_constant_up_to_rounding_is_constant(pair, form):
    x = TABLE[["area"]].assign(rate=np.resize(np.array(pair, float), ROWS))
    encoding, rows, _ = read_training(form(x), TABLE["sales"])
    scaling = Scaling.standardising(encoding.expand(rows.codes), rows.y, None)
    old, new = (encoding.expand(encoding.read(form(own))[0]) for own in (x, x.assign(rate=0.31)))
    np.testing.assert_array_equal(scaling.inputs(new), scaling.inputs(old))


@pytest.mark.parametrize("values", [(1e-20, 3e-20), (1.7e9, 1.7e9 + 1), (1, 1 + 1e-9)])
def test_a_small_but_real_variation_is_kept(values):
    encoding, *_ = train(TABLE.assign(area=np.resize(values, ROWS)))
    assert encoding.columns[1].kind == "number"


@pytest.mark.parametrize(
    "parts",
    [
        [TABLE, summary("Summe", "sum")],
        [TABLE, summary("Total", "sum"), summary("Average", "mean")],
        [TABLE, summary(None, "sum")],
        [TABLE, summary("合計", "sum").assign(area=np.nan)],
        [TABLE, *(summary(name, name) for name in ("mean", "std", "min", "max"))],
        [summary("All", "sum"), TABLE],
        [
            *(own for _, g in TABLE.groupby("shop") for own in (g, summary("Subtotal", "sum", g))),
            summary("Total", "sum"),
        ],
    ],
    ids=["German", "two", "no label", "target alone", "statistics", "on top", "subtotals"],
)
def test_rows_that_sum_up_the_others_are_left_out_and_named(parts):
    _, rows, notes = train(pd.concat(parts, ignore_index=True))
    assert sorted(rows.y) == sorted(TABLE["sales"])
    assert "'sales' has a total, an average or the like" in notes[0]


def test_a_label_alone_makes_no_total():
    oil_company = TABLE[:1].assign(shop="Total")
    assert len(train(pd.concat([TABLE, oil_company], ignore_index=True))[1].y) == ROWS + 1


def test_no_row_of_small_tables_of_counts_is_taken_for_a_total():
    for seed in range(100):
        rng = np.random.default_rng(seed)
        counts = rng.poisson(rng.uniform(1, 9), (rng.integers(8, 30), 3))
        counts = np.sort(counts, axis=0) if seed % 2 else counts
        table = pd.DataFrame(counts, columns=["a", "b", "sales"])
        assert len(train(table)[1].y) == len(table)


@pytest.mark.parametrize("mark", [-200, -9.99, 9999, -1e30])
@pytest.mark.parametrize("name", ["area", "sales"])
def test_a_number_that_marks_gaps_is_named(mark, name):
    (note,) = train(TABLE.assign(**{name: TABLE[name].mask(TABLE.index % 20 == 3, mark)}))[2]
    assert f"{name!r} has {mark:g} in rows 3, 23" in note and "--missing" in note


@pytest.mark.parametrize(
    "values",
    [
        RNG.lognormal(0, 2, ROWS),
        RNG.standard_t(2, ROWS),
        np.where(RNG.random(ROWS) < 0.3, 0, RNG.uniform(50, 60, ROWS)),
        RNG.choice([-1, 0, 1], ROWS),
        RNG.choice([1, 2, 100], ROWS),
    ],
    ids=["skewed", "heavy tails", "zeros", "signs", "doses"],
)
def test_ordinary_extremes_are_no_marks(values):
    assert train(TABLE.assign(area=values))[2] == []


@pytest.mark.parametrize(("mark", "cell"), [("-200", -200), ("-200", "-200.0"), ("***", "***")])
def test_a_declared_mark_is_a_gap_in_new_rows_too(mark, cell):
    is_gap = TABLE.index % 20 == 3
    marked = TABLE.assign(area=TABLE["area"].astype(object).mask(is_gap, cell))
    encoding, rows, _ = train(marked, missing=(mark,))
    expected = train(TABLE.assign(area=TABLE["area"].mask(is_gap)))[1].codes
    np.testing.assert_array_equal(rows.codes, expected)
    np.testing.assert_array_equal(encoding.read(marked)[0], expected)
