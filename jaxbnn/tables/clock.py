"""Times of day and durations written as text."""

import re
from datetime import datetime

import dateutil.parser
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbnn.tables.messages import first_cell, quoted, rows_of
from jaxbnn.tables.text import TO_ASCII, as_text, is_filled

_MINUTES = r":[0-5]\d(?::[0-5]\d(?:[.,]\d+)?)?"
_TWELVE_HOUR = rf"\d\d?(?:{_MINUTES})? ?[ap]\.?m\b\.?"
_TIME = re.compile(rf"{_TWELVE_HOUR}|(?:\d+ days?,? )?\d+{_MINUTES}")
_IN_A_DATE = re.compile(
    rf"(?:(?<=\s)|(?<=\dt)|^)({_TWELVE_HOUR}|\d\d?{_MINUTES})"
    r" ?(?:z\b|utc|gmt)?([+-]\d\d(?::?\d\d)?)?"
)
_WITHOUT_COLONS = re.compile(r"\d\d?(?:\.\d\d\.|h)\d\d")  # 18.00.00 and 18h30.
_DOTTED_AFTER_A_DATE = re.compile(r"(?<=\d[ t])\d\d?(?:\.\d\d){1,2}$")
_MIDNIGHT = datetime(2000, 1, 1)


def is_time(text: pd.Series) -> NDArray[np.bool_]:
    return np.array([bool(_TIME.fullmatch(_with_colons(cell))) for cell in text], bool)


def to_seconds(cells: pd.Series) -> NDArray[np.float64]:
    """The seconds of a duration, or those since midnight. NaN for gaps."""
    cells = cells.infer_objects()
    if cells.dtype.kind == "m":
        return cells.dt.total_seconds().to_numpy(float, na_value=np.nan)
    text = as_text(cells)
    text = text.where(is_filled(text), "")
    seconds = text.map({cell: _seconds(cell) for cell in text.unique()}).to_numpy(float)
    if (unread := np.isnan(seconds) & (text != "").to_numpy()).any():
        raise ValueError(
            f"{first_cell(text[unread])}, which is not a time or duration such as 14:30:00. "
            "Correct or empty the cell, or convert the column with pandas.to_timedelta."
        )
    short, long = (text[text.str.fullmatch(r"\d+" + r":\d\d" * n).astype(bool)] for n in (1, 2))
    if len(short) and len(long):
        raise ValueError(
            f"{first_cell(short)} beside {quoted(long.iloc[0])} in {rows_of(long.iloc[:1])}, so it "
            "could begin with hours or with minutes. Write all its times one way."
        )
    return seconds


def split_off(text: str) -> tuple[str, str]:
    """A lower-case date without its time of day, and that time with its offset from UTC."""
    text = _DOTTED_AFTER_A_DATE.sub(lambda found: found[0].replace(".", ":"), text)
    if not (found := _IN_A_DATE.search(text)):
        return text, ""
    before = re.sub(r"(?<=\d)t$", "", text[: found.start()])
    # 'UTC' goes, since dateutil reads UTC+03 as POSIX does, three hours behind.
    return f"{before} {text[found.end() :]}".strip(" ,"), found[1] + (found[2] or "")


def since_midnight(time: str) -> np.timedelta64:
    """Since midnight in UTC, or NaT if there is no such time."""
    try:
        moment = dateutil.parser.parse(time or "0:00", default=_MIDNIGHT)
        return np.timedelta64(moment - _MIDNIGHT.replace(tzinfo=moment.tzinfo), "us") - (
            np.timedelta64(moment.utcoffset() or 0, "us")
        )
    except (ValueError, OverflowError):
        return np.timedelta64("NaT", "us")


def _seconds(cell: str) -> float:
    if not _TIME.fullmatch(time := _with_colons(cell)):
        return np.nan
    if re.fullmatch(_TWELVE_HOUR, time):
        return float(since_midnight(time) / np.timedelta64(1, "s"))
    complete = re.sub(r",(?=\d)", ".", time) + ":00" * (time.count(":") == 1)
    return pd.Timedelta(complete).total_seconds()


def _with_colons(cell: str) -> str:
    time = cell.translate(TO_ASCII).lower()
    return re.sub("[.h]", ":", time) if _WITHOUT_COLONS.fullmatch(time) else time
