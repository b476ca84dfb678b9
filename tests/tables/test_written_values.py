"""Numbers, dates and times are read back from any way in which people write them."""

import babel.dates
import babel.numbers
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxbnn.tables import clock, dates, numbers
from jaxbnn.tables.style import Dialect, Style
from jaxbnn.tables.training import read_training

quick = settings(max_examples=40, deadline=None, derandomize=True)
CENTS = st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=6)
LOCALES = ["en_US", "en_IN", "de_DE", "de_CH", "fr_FR", "pt_BR", "sv_SE", "nl_NL", "it_IT"]


def days_between(first, last):
    days = st.dates(pd.Timestamp(first).date(), pd.Timestamp(last).date())
    return st.lists(days, min_size=1, max_size=6).map(pd.DatetimeIndex)


def as_days(texts, flag=None):
    return pd.DatetimeIndex(dates.from_seconds(dates.to_seconds(pd.Series(list(texts)), flag)[0]))


def learned(cells):
    """The column that these cells train, and their codes."""
    noise = np.random.default_rng(0).normal(size=(2, len(cells)))
    encoding, rows, _ = read_training(pd.DataFrame({"c": cells, "other": noise[0]}), noise[1])
    return encoding.columns[0], rows.codes[:, 0]


def follow(training, new, **flags):
    return learned(training)[0].read(pd.Series(new, name="c"), Style(Dialect(**flags))).tolist()


@quick
@given(CENTS, st.sampled_from(LOCALES), st.sampled_from(["USD", "EUR", "BRL", "CHF", "SEK"]))
def test_any_amount_of_any_currency_is_read_in_any_locale(cents, locale, currency):
    amounts = [amount / 100 for amount in cents]
    texts = [babel.numbers.format_currency(amount, currency, locale=locale) for amount in amounts]
    assert numbers.to_numbers(pd.Series(texts))[0].tolist() == amounts


@quick
@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.sampled_from(".,")
)
def test_any_float_is_read_exactly_under_its_flag(values, mark):
    texts = pd.Series([repr(value).replace(".", mark) for value in values])
    assert numbers.to_numbers(texts, mark)[0].tolist() == values


@quick
@given(st.lists(st.text("0123456789.,:-/+()%$e' aJn", max_size=9), min_size=1, max_size=3))
def test_any_text_is_read_or_refused_by_name(texts):
    cells = pd.Series(texts, name="c")
    for read in (numbers.to_numbers, dates.to_seconds, lambda own: [clock.to_seconds(own)]):
        try:
            values = read(cells)[0]
        except ValueError as error:
            assert "Column 'c' has" in str(error)
        else:
            assert len(values) == len(texts) and not np.isinf(values).any()


@quick
@given(
    days_between("1900", "2100"),
    st.sampled_from(["en_US", "en_GB", "de", "fr", "es", "it", "pt", "nl", "sv"]),
    st.sampled_from(["long", "full"]),
)
def test_any_date_is_read_with_its_month_named_in_any_language(days, locale, length):
    texts = [babel.dates.format_date(day, length, locale) for day in days]
    assert as_days(texts).tolist() == days.tolist()


@quick
@given(days_between("1955", "1990"), st.sampled_from("./-"), st.sampled_from(["%y", "%Y"]))
def test_a_flag_settles_any_date(days, mark, year):
    orders = {"day-first": ("%d", "%m", year), "month-first": ("%m", "%d", year)}
    for flag, fields in (orders | {"year-first": (year, "%m", "%d")}).items():
        assert as_days(days.strftime(mark.join(fields)), flag).tolist() == days.tolist()


@quick
@given(st.lists(st.times(), min_size=1), st.sampled_from(["%H:%M:%S", "%I:%M:%S %p", "%H.%M.%S"]))
def test_any_time_of_day_is_read(times, spelling):
    seconds = clock.to_seconds(pd.Series([time.strftime(spelling) for time in times]))
    assert seconds.tolist() == [3600 * t.hour + 60 * t.minute + t.second for t in times]


@pytest.mark.parametrize(
    ("first", "last"), [(1960, 2012), (1935, 1999), (1995, 2045), (1968, 1970)]
)
def test_two_digits_stand_for_the_century_that_keeps_a_column_together(first, last):
    days = pd.DatetimeIndex([f"{year}-01-15" for year in range(first, last + 1)])
    assert as_days(days.strftime("%m/%d/%y")).tolist() == days.tolist()
    new = follow(days.strftime("%m/%d/%y"), days[:1].strftime("%m/%d/%y"))
    assert new == [days[0].timestamp()]


def test_years_that_fill_a_century_are_refused():
    with pytest.raises(ValueError, match="too scattered to tell the century"):
        as_days(f"01/15/{year:02}" for year in range(100))


def test_a_flag_wins_over_dots_and_over_the_training_rows():
    assert as_days(["02.01.2020"]).tolist() == [pd.Timestamp("2020-01-02")]
    assert as_days(["02.01.2020"], "month-first").tolist() == [pd.Timestamp("2020-02-01")]
    new = follow(["25/12/2019", "26/12/2019"], ["02/01/2020"], dates="month-first")
    assert new == [pd.Timestamp("2020-02-01").timestamp()]
    with pytest.raises(ValueError, match="not a date when read month-first"):
        as_days(["25.01.2020"], "month-first")


MOMENTS = pd.date_range("2005-01-03 00:10", periods=30, freq="31D 47min")
AMOUNTS = 1234.5 + 7 * np.arange(30)
SINCE_MIDNIGHT = (MOMENTS - MOMENTS.normalize()).total_seconds()


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        *(
            ([spelling.format(amount) for amount in AMOUNTS], "number", AMOUNTS)
            for spelling in ("USD {:.2f}", "R$ {:.2f}", "{:,.2f} EUR", "kr {:.1f}", "{} kg")
        ),
        *(
            (MOMENTS.strftime(spelling), "duration", SINCE_MIDNIGHT)
            for spelling in ("%H:%M", "%H.%M.00", "%I:%M %p")
        ),
        *(
            (MOMENTS.strftime(spelling), "date", [own.timestamp() for own in moments])
            for spelling, moments in [
                ("%b-%y", MOMENTS.to_period("M").to_timestamp()),
                ("%A, %B %d, %Y", MOMENTS.normalize()),
                ("%d.%m.%Y %H.%M.%S", MOMENTS),
            ]
        ),
    ],
)
def test_ordinary_spellings_are_no_identifiers(cells, kind, expected):
    column, codes = learned(cells)
    assert column.kind == kind and codes.tolist() == list(expected)


@pytest.mark.parametrize(
    ("training", "new", "expected"),
    [
        (["20%", "35%"], ["20 %"], 0.2),
        (["20%", "35%"], [0.25], 0.25),
        (["1,5", "2,25"], ["1,500"], 1.5),
        (["1.234,5", "2.000"], ["1.500"], 1500),
        (["1,234.5", "2,000"], ["1,500"], 1500),
        (["$5", "$7"], ["6"], 6),
    ],
)
def test_new_rows_follow_the_training_rows_notation(training, new, expected):
    assert follow(training, new) == [expected]


@pytest.mark.parametrize(
    ("training", "new", "message"),
    [
        (["20%", "35%"], ["20"], "training rows were in '%'"),
        (["20%", "35%"], [20], "training rows were in '%'"),
        (["20", "35"], ["20%"], "training rows had no unit"),
        (["$5", "$7"], ["€6"], r"training rows were in '\$'"),
        (["5 kg", "7 kg"], ["6 lb"], "training rows were in 'kg'"),
        (["1,5", "2,25"], ["1.500"], "decimals or thousands"),
    ],
)
def test_new_rows_in_another_notation_are_refused(training, new, message):
    with pytest.raises(ValueError, match=f"Column 'c' has .*{message}"):
        follow(training, new)
