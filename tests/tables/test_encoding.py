"""Tables become inputs, with a warning or an error for all that is unusual. Nothing is fitted."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxbnn.tables.encoding import Encoding
from jaxbnn.tables.numbers import to_numbers
from jaxbnn.tables.style import Style
from jaxbnn.tables.training import read_training

ROWS = 24
RNG = np.random.default_rng(0)
SIZE, Y = RNG.normal(size=(2, ROWS))
MIXED = pd.DataFrame(
    {
        "size": SIZE,
        "town": ["Oslo", "Oslo", "Rome", "Bern"] * 6,
        "grade": pd.Categorical([1, 2, 3] * 8),
        "garden": [True, False] * 12,
        "sold": pd.date_range("2020-01-01", periods=ROWS, freq="45D", tz="Europe/Rome"),
        "wait": pd.to_timedelta(RNG.integers(9, size=ROWS), unit="h"),
        "rooms": pd.array([1, 2, None, 4] * 6, "Int64"),
        "code": [f"H-{row}" for row in range(ROWS)],
    }
)
ENCODING, TRAINING, _ = read_training(MIXED, Y)
quick = settings(max_examples=25, deadline=None, derandomize=True)


def learn(values, name="c"):
    """The column, its inputs and the warnings, for values repeated to fill the rows."""
    cells = [values[row % len(values)] for row in range(max(ROWS, len(values)))]
    table = pd.DataFrame({"size": np.resize(SIZE, len(cells)), name: cells})
    encoding, training, notes = read_training(table, np.resize(Y, len(cells)))
    return encoding.columns[1], encoding.expand(training.codes)[:, 1:], " ".join(notes)


def inputs(x):
    codes, notes = ENCODING.read(x)
    assert notes == []
    return ENCODING.expand(codes)


def test_each_kind_of_column_is_recognised():
    kinds = ["number", "category", "category", "boolean", "date", "duration", "number", "unused"]
    assert [column.kind for column in ENCODING.columns] == kinds
    assert ENCODING.sources.tolist() == [0, 1, 1, 1, 2, 2, 2, 3, 4, 4, 4, 5, 6, 6]
    found = inputs(MIXED)
    np.testing.assert_array_equal(found[:4, 1:4], [[1, 0, 0], [1, 0, 0], [0, 0, 1], [0, 1, 0]])
    np.testing.assert_array_equal(found[:4, -2:], [[1, 0], [2, 0], [2, 1], [4, 0]])


def test_an_encoding_survives_json_and_restores_its_rows():
    loaded = Encoding.from_description(json.loads(json.dumps(ENCODING.describe())))
    assert loaded == ENCODING
    np.testing.assert_array_equal(inputs(loaded.restore(TRAINING.codes)), inputs(MIXED))


@quick
@given(st.permutations(list(MIXED)), st.lists(st.integers(0, ROWS - 1), max_size=4))
def test_a_row_is_encoded_alike_in_any_company_and_column_order(order, rows):
    table = MIXED.iloc[rows][order].assign(extra="x")
    np.testing.assert_array_equal(inputs(table), inputs(MIXED)[rows])


def test_the_order_of_the_training_rows_does_not_matter():
    assert read_training(MIXED[::-1], Y[::-1])[0] == ENCODING


@pytest.mark.parametrize(
    "x",
    [
        MIXED.drop(columns="code"),
        MIXED.rename(columns=lambda name: f" {name.upper()}"),
        MIXED.assign(town=MIXED["town"].str.lower(), garden=["yes", "No"] * 12),
        MIXED.assign(grade=[1.0, 2.0, 3.0] * 8, garden=[1, 0] * 12, size=SIZE.astype(str)),
        MIXED.to_numpy(),
    ],
    ids=["no identifier", "names", "spellings", "types", "array"],
)
def test_other_forms_of_the_same_rows(x):
    np.testing.assert_array_equal(inputs(x), inputs(MIXED))


def test_a_series_is_one_row():
    np.testing.assert_array_equal(inputs(MIXED.iloc[2]), inputs(MIXED)[[2]])


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (MIXED.rename(columns={"town": "towns"}), "no column 'town'. Did you mean 'towns'"),
        (pd.concat([MIXED, MIXED["size"]], axis=1), "Several columns are called 'size'"),
        (MIXED.assign(size="big"), "'size' has 'big' in row 0 .* not a number"),
        (MIXED.assign(garden="maybe"), "'garden' has 'maybe' in row 0"),
        (MIXED.assign(sold=7), "'sold' has '7' in row 0 .* not a date"),
        (MIXED.assign(wait=7), "to_timedelta"),
        (np.zeros((3, 14)), r"shape \(rows, 8\).*'size', 'town'"),
        (np.zeros((3, 8)), "numbers for 'town', which holds categories"),
    ],
)
def test_new_rows_that_cannot_be_read_are_named(x, message):
    with pytest.raises(ValueError, match=message):
        ENCODING.read(x)


def test_new_gaps_and_categories_get_typical_values_and_a_warning():
    table = MIXED[4:6].assign(size=[np.nan, 0], town=["Oslo", "Paris"])
    codes, (gap, unseen) = ENCODING.read(table)
    assert "'size' has no value in row 4" in gap and "'town' has 'Paris' in row 5" in unseen
    assert ENCODING.expand(codes)[0, 0] == np.sort(SIZE)[11]
    assert ENCODING.expand(codes)[1, 1:4].tolist() == [0.5, 0.25, 0.25]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.5", " 2 ", "-3e2"], [1.5, 2, -300]),
        (["12,5", "7", "1.234,5"], [12.5, 7, 1234.5]),
        (["1,234.5", "1,000", "\N{MINUS SIGN}2"], [1234.5, 1000, -2]),
        (["1 234", "1'000"], [1234, 1000]),
        (["$1,200.50", "-$3", "4"], [1200.5, -3, 4]),
        (["12%", "7.5 %"], [0.12, 0.075]),
        (["(1.5)", "2-", "3"], [-1.5, -2, 3]),
        ([1, "2", 3.5], [1, 2, 3.5]),
    ],
)
def test_numbers_held_as_text_are_numbers(cells, expected):
    column, found, notes = learn(cells)
    assert (column.kind, notes) == ("number", "")
    assert found[: len(cells), 0].tolist() == expected


@quick
@given(st.lists(st.integers(-(10**11), 10**11), min_size=1), st.sampled_from([",.", ".,", " ,"]))
def test_any_amount_is_read_in_any_spelling(cents, marks):
    texts = [f"{amount / 100:,.2f}".translate(str.maketrans(",.", marks)) for amount in cents]
    assert to_numbers(pd.Series(texts))[0].tolist() == [amount / 100 for amount in cents]


@pytest.mark.parametrize("mark", ["n/a", "NA", "?", "", None, "#N/A"])
def test_a_gap_among_numbers_is_filled_and_marked(mark):
    _, found, notes = learn([*"12312312312312312312312", mark])
    assert found[-2:].tolist() == [[2, 0], [2, 1]] and "'c' has no value in row 23" in notes


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.5"] * 23 + ["12,5"], "'12,5' in row 23 but '1.5' in row 0"),
        (["1", "2", "3"] * 7 + ["3 kg"], "'3 kg' in row 21.*--categorical"),
        (["1", "2", "3"] + ["unknown"] * 21, "'unknown' in row 3"),
        ([f"{row} kg" for row in range(ROWS)] + ["2 lb"], "'2 lb' in row 24"),
        (["1,500", "2,250"], "'1,500' in row 0.*--decimal"),
        (["5%", "5%", "5"], "'5' in row 2.*one unit"),
        ([1.0, np.inf], "'inf' in row 1"),
        (["01/02/2024", "03/04/2024"], "'01/02/2024' in row 0.*--dates day-first"),
        (["25/12/2024", "25/12/2024", "12/25/2024"], "'12/25/2024' in row 2"),
        (["2024-01-01", "2024-02-30"], "'2024-02-30' in row 1.*not a date"),
        ([[1], [2]], "row 0.*not a real number"),
    ],
)
def test_doubtful_cells_are_refused_by_row_and_column(cells, message):
    with pytest.raises(ValueError, match=f"Column 'c' has .*{message}"):
        learn(cells)


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y"],
)
def test_dates_as_text_are_dates(spelling):
    days = pd.date_range("2023-01-02", periods=ROWS, freq="5D")
    np.testing.assert_array_equal(learn(days.strftime(spelling))[1], learn(days)[1])


def test_the_training_rows_settle_the_order_of_day_and_month():
    column, *_ = learn(["25/12/2024", "01/02/2024"])
    assert column.restore(column.read(pd.Series(["03/04/2024"]), Style())) == np.datetime64(
        "2024-04-03"
    )


@pytest.mark.parametrize(
    ("step", "cycles"),
    [("3h", ["day"]), ("D", ["week"]), ("7D", []), ("45D", ["year"]), ("YS", [])],
)
def test_dates_get_the_cycles_that_they_can_show(step, cycles):
    assert learn(pd.date_range("2000", periods=ROWS, freq=step))[0].cycles == cycles


@pytest.mark.parametrize(
    ("name", "cells", "kind", "warning"),
    [
        ("c", [f"user{row}" for row in range(ROWS)], "unused", "identifier"),
        ("OrderID", range(1000, 1072, 3), "unused", "identifier"),
        ("Unnamed: 0", range(ROWS), "unused", "row number"),
        ("Row No.", range(1, ROWS + 1), "unused", "row number"),
        ("dose", range(1, ROWS + 1), "number", "counts the rows"),
        ("c", [3.5], "unused", "is constant"),
        ("c", ["same"], "unused", "is constant"),
        ("c", [None], "unused", "is empty"),
        ("c", ["1st", "2nd", "3rd"], "category", "read as categories"),
        ("c", ["red", "red", "RED. ", "blue"], "category", "'RED.' as 'red'"),
        ("c", ["red", None, "blue"], "category", "no value in rows 1, 4"),
    ],
)
def test_unusual_columns_come_with_a_warning(name, cells, kind, warning):
    column, _, notes = learn(cells, name)
    assert column.kind == kind and warning in notes and repr(name) in notes


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("year", range(1990, 1990 + ROWS), "number"),
        ("price_index", range(100, 172, 3), "number"),
        ("region", ["NA", "EU", "None"], "category"),
        ("model", ["Golf", "Polo", "500"], "category"),
    ],
)
def test_ordinary_columns_are_left_alone(name, cells, kind):
    column, _, notes = learn(cells, name)
    assert (column.kind, notes) == (kind, "")


def test_rare_categories_are_pooled_and_take_in_unseen_ones():
    column, found, _ = learn([f"shop{row % 100}" for row in range(300)] + ["big"] * 50)
    assert "101 categories. The commonest 31" in Encoding((column,)).merged_levels()[0]
    assert found.shape[1] == 32
    assert (found.sum(axis=1) == 1).all() and found[-1, 0] == 1
    assert column.expand(column.read(pd.Series(["new"]), Style()))[0, -1] == 1
    shared, cells = column.without_rare_values(), pd.Series(column.levels)
    assert len(shared.levels) == 31
    np.testing.assert_array_equal(
        *(own.expand(own.read(cells, Style())) for own in (shared, column))
    )


@pytest.mark.parametrize(("effects", "merges"), [(103, False), (60, True)])
def test_rare_levels_keep_their_effects_without_their_names(effects, merges):
    names = [f"shop{row % 100}" for row in range(300)] + ["Zoë", "ZOË"]
    table = pd.DataFrame({"shop": pd.Categorical(names)})
    whole = read_training(table, np.sin(range(302)))[0].with_effects([effects])
    text = json.dumps(whole.without_rare_values().without_rare_values().describe())
    assert text.count("shop") == 1 + 31 and bool(whole.merged_levels()) == merges
    new = pd.DataFrame({"shop": [*names, "SHOP40 ", "shop99.", "zoë", "new", ""]})
    ours, shared = (
        own.slots(own.read(new)[0])["shop"]
        for own in (whole, Encoding.from_description(json.loads(text)))
    )
    np.testing.assert_array_equal(shared, ours)
    assert set(ours) == set(range(effects)) and (ours[-3:] == effects - 1).all()
    assert ours[-5] == ours[40] < effects - 1


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (MIXED, MIXED["rooms"], "target 'rooms' has no value .* rows 2, 6"),
        (MIXED, pd.Series(["1"] * (len(Y) - 1) + ["one"]), "'y' has 'one' in row"),
        (MIXED[["code"]], Y, "No column is left.*identifier"),
        (MIXED[:0], [], "no rows"),
    ],
)
def test_tables_that_cannot_be_fitted(x, y, message):
    with pytest.raises(ValueError, match=message):
        read_training(x, y)


def test_a_target_among_the_inputs_or_in_another_order_is_noticed():
    encoding, _, notes = read_training(MIXED, MIXED["size"])
    assert encoding.columns[0].kind == "unused" and "is the target" in notes[0]
    assert "paired by position" in read_training(MIXED, pd.Series(Y)[::-1])[2][0]
