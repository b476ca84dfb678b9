"""Dates written as text. The order of day and month is never guessed."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbnn.tables.messages import first_cell
from jaxbnn.tables.text import as_text, is_filled

DAY = 86400.0
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_NTH = r"\d\d?(?:st|nd|rd|th|\.)?"
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?"
_TIME = rf"(?:,?[ t]{_CLOCK} ?(?:z|utc|[+-]\d\d(?::?\d\d)?)?)?"
_YEAR_LAST = re.compile(rf"(\d\d?)([./-])(\d\d?)\2(?:\d{{4}}|\d\d){_TIME}", re.IGNORECASE)
_UNAMBIGUOUS = re.compile(
    rf"\d{{4}}([./-])\d\d?\1\d\d?{_TIME}|\d{{4}}-(?:0\d|1[012])|{_MONTH}[ -]\d{{4}}"
    rf"|(?:{_NTH}[ -]{_MONTH}|{_MONTH} {_NTH}),?[ -]\d\d(?:\d\d)?{_TIME}",
    re.IGNORECASE,
)
ORDERS = {"day-first": True, "month-first": False}


def is_date(text: pd.Series) -> pd.Series:
    return text.str.fullmatch(_UNAMBIGUOUS).astype(bool) | _is_year_last(text)


def proven_order(cells: pd.Series) -> str | None:
    """The order of day and month that some cell proves, as 25/12/2024 does."""
    text = as_text(cells)
    text = text[_is_year_last(text)]
    parts = text.str.extract(_YEAR_LAST)
    # Dots are used only where the day comes first.
    day_first = ((parts[0].astype(int) > 12) | (parts[1] == ".")).to_numpy(bool)
    month_first = (parts[2].astype(int) > 12).to_numpy(bool)
    if day_first.any() and month_first.any():
        odd = min(text[month_first], text[day_first], key=len)
        raise ValueError(
            f"{first_cell(odd)}, with day and month in another order than elsewhere. "
            "Write all its dates one way."
        )
    return "day-first" if day_first.any() else "month-first" if month_first.any() else None


def to_seconds(cells: pd.Series, order: str | None = None) -> NDArray[np.float64]:
    """Seconds since 1970 in UTC, and NaN for missing dates. `order` settles 01/02/2024."""
    if cells.dtype.kind != "M":
        cells = _parse(as_text(cells), order)
    moments = pd.to_datetime(cells, utc=True).dt.tz_localize(None).to_numpy("datetime64[us]")
    return (moments - np.datetime64(0, "us")) / np.timedelta64(1, "s")


def from_seconds(seconds: NDArray) -> NDArray:
    return (seconds * 1e6).round().astype("timedelta64[us]") + np.datetime64(0, "us")


def _parse(text: pd.Series, order: str | None) -> pd.Series:
    year_last = _is_year_last(text)
    order = proven_order(text) or order
    if order is None and year_last.any():
        raise ValueError(
            f"{first_cell(text[year_last])}, where either the day or the month could come first. "
            "Convert the column with pandas.to_datetime, or on the command line pass "
            "--dates day-first or --dates month-first."
        )
    moments = np.full(len(text), np.datetime64("NaT", "us"))
    # Apart, because pandas would read 2024-01-02 day first too.
    for chosen, day_first in (
        (year_last, order == "day-first"),
        (is_date(text) & ~year_last, False),
    ):
        parsed = pd.to_datetime(
            text[chosen], format="mixed", dayfirst=day_first, utc=True, errors="coerce"
        )
        moments[chosen.to_numpy()] = parsed.dt.tz_localize(None).to_numpy("datetime64[us]")
    if (unread := is_filled(text).to_numpy() & np.isnat(moments)).any():
        raise ValueError(
            f"{first_cell(text[unread])}, which is not a date such as 2024-12-31. "
            "Correct or empty the cell."
        )
    return pd.Series(moments)


def _is_year_last(text: pd.Series) -> pd.Series:
    return text.str.fullmatch(_YEAR_LAST).astype(bool)
