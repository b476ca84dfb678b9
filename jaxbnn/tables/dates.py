"""Dates written as text. Neither the order of day and month nor the century is guessed.

A date is reduced to its fields, as 'Monday, 3rd March 2024' is to '3 m3 2024', which pandas reads.
"""

import re
from collections.abc import Callable, Iterable
from datetime import date
from functools import cache
from typing import NamedTuple

import babel.dates
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbnn.tables import clock
from jaxbnn.tables.messages import first_cell
from jaxbnn.tables.text import TO_ASCII, as_text, is_filled

DAY = 86400.0
LANGUAGES = ("en", "de", "fr", "es", "it", "pt", "nl", "sv", "da", "nb")  # Of names of months.
FILLERS = ("st", "nd", "rd", "th", "er", "of", "at", "de", "del", "um", *"年月日년월일")
LAYOUTS = (
    *("%Y %m %d", "%Y m%m %d", "%d m%m %Y", "m%m %d %Y", "%Y m%m", "m%m %Y", "%G w%V %u"),
    *("%d m%m %y", "m%m %d %y", "m%m %y"),
)
MONTH_LAYOUTS, MONTH_YEARS = ("%Y %m", "%m %Y"), range(1800, 2200)  # Codes look alike.
ORDERS = {
    "day-first": ("%d %m %Y", "%d %m %y"),
    "month-first": ("%m %d %Y", "%m %d %y"),
    "year-first": ("%y %m %d",),
}
USUAL_ORDERS = ("day-first", "month-first")  # Nearly any dd/mm/yy also reads as yy/mm/dd.
_NUMERIC = re.compile(r"\d{1,4}([./-]) ?\d{1,4}(?:\1 ?\d{1,4}\.?)?")
_DOTTED = re.compile(r"\d\d?\. ?\d\d?\.")
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d.*)?")
_SETTLE = "Convert the column with pandas.to_datetime, or on the command line pass"


class Calendar(NamedTuple):
    """What settles a date that is open by itself. None is unknown."""

    order: str | None = None  # Of day and month.
    is_dotted: bool = False  # Whether that order was seen in the likes of 31.12.2024.
    first_year: int | None = None  # Of the hundred that two digits can stand for.


class _Days(NamedTuple):
    days: NDArray  # NaT where there is no date.
    lacks_century: NDArray


class Written:
    """The texts of a column's filled cells, seen as dates."""

    def __init__(self, text: pd.Series) -> None:
        self.text = text
        self._which, distinct = pd.factorize(text)
        parts = [clock.split_off(cell.translate(TO_ASCII).lower()) for cell in distinct]
        self._times = [time for _, time in parts]
        fields = {day: _fields(day) for day in {day for day, _ in parts}}
        which_fields, self._fields = pd.factorize(
            pd.Series([fields[d] for d, _ in parts], None, "O")
        )
        self._which_fields = which_fields[self._which]
        self.is_dotted = any(map(_DOTTED.search, fields))
        self._plain = self._read(LAYOUTS + MONTH_LAYOUTS)
        self._ordered = {order: self._read(layouts) for order, layouts in ORDERS.items()}
        self._fits = {order: ~np.isnat(own.days) for order, own in self._ordered.items()}

    @property
    def is_date(self) -> NDArray[np.bool_]:
        return ~np.isnat(self._plain.days) | np.any(list(self._fits.values()), axis=0)

    @property
    def usable_orders(self) -> list[str]:
        """The usual orders that read every cell that either does."""
        either = np.any([self._fits[order] for order in USUAL_ORDERS], axis=0)
        return [order for order in USUAL_ORDERS if (self._fits[order] == either).all()]

    def calendar(self, flag: str | None, known: Calendar, others: Callable[[], dict]) -> Calendar:
        """A flag settles the order, or else the cells, the table's `others`, or what is `known`."""
        if not any(fits.any() for fits in self._fits.values()):
            return known._replace(order=flag or known.order)
        order = flag or self._order(known, others)
        return Calendar(order, self.is_dotted, known.first_year)

    def moments(self, calendar: Calendar) -> tuple[NDArray, int]:
        """Each cell's moment in UTC, and the first year that two digits stood for."""
        days, lacks_century = self._plain
        if calendar.order:
            ordered, is_plain = self._ordered[calendar.order], ~np.isnat(days)
            days = np.where(is_plain, days, ordered.days)
            lacks_century = np.where(is_plain, lacks_century, ordered.lacks_century)
        clocks = {time: clock.since_midnight(time) for time in set(self._times)}
        times = np.array([clocks[time] for time in self._times])[self._which]
        if (unread := np.isnat(days + times)).any():
            self._refuse(unread, calendar.order)
        years = _years(days)
        first_year = calendar.first_year or self._first_year(days, lacks_century)
        shift = lacks_century * (first_year + (years - first_year) % 100 - years)
        months = days.astype("datetime64[M]")
        return (months + 12 * shift).astype(days.dtype) + (days - months) + times, first_year

    def _read(self, layouts: Iterable[str]) -> _Days:
        days = np.full(len(self._fields), np.datetime64("NaT", "D"))
        lacks_century = np.zeros(len(days), bool)
        for layout in layouts:
            parsed = pd.to_datetime(self._fields, format=layout, errors="coerce")
            found = parsed.to_numpy("datetime64[D]")
            is_new = np.isnat(days) & ~np.isnat(found)
            if layout in MONTH_LAYOUTS:
                is_new &= np.isin(_years(found), MONTH_YEARS)
            days[is_new], lacks_century[is_new] = found[is_new], "%y" in layout
        return _Days(days[self._which_fields], lacks_century[self._which_fields])

    def _order(self, known: Calendar, others: Callable[[], dict]) -> str:
        if known.order == "year-first" and self._fits[known.order].any():
            return known.order
        if not (usable := self.usable_orders):
            odd = min(
                (self.text[~self._fits[order] & self.is_date] for order in USUAL_ORDERS), key=len
            )
            raise ValueError(
                f"{first_cell(odd)}, with day and month in another order than elsewhere. "
                "Write all its dates one way."
            )
        if known.order is None and self._may_begin_with_year():
            raise ValueError(
                f"{first_cell(self.text)}, where the year could come first or last. {_SETTLE} "
                "--dates year-first, day-first or month-first."
            )
        if len(usable) == 1:
            return usable[0]
        # Dots put the day first, unless other dotted dates or the training's flag say otherwise.
        shown = others()
        order = shown.get(self.is_dotted) or (
            known.order if known.is_dotted >= self.is_dotted else None
        )
        if order := order or (shown.get(True) or "day-first" if True in shown else None):
            return order
        raise ValueError(
            f"{first_cell(self.text[self._fits[usable[0]]])}, where either the day or the month "
            f"could come first. {_SETTLE} --dates day-first or --dates month-first."
        )

    def _may_begin_with_year(self) -> bool:
        """Whether all read that way, and only that way or with days that vary as days do."""
        if not self._fits["year-first"].all():
            return False
        days = pd.DatetimeIndex(self._ordered["year-first"].days)
        varies = days.day.nunique() > max(12, 2 * days.year.nunique())
        return varies or not any(self._fits[order].any() for order in USUAL_ORDERS)

    def _first_year(self, days: NDArray, lacks_century: NDArray) -> int:
        """The hundred years about the dates begin in their widest gap."""
        years = _years(days)
        if not lacks_century.any():
            return first_year_about(days)
        self._check_has_years(days)
        ends = np.unique(years % 100)
        gaps = np.diff(ends, append=ends[0] + 100)
        *others, widest = np.argsort(gaps, kind="stable")
        start, length = ends[widest] + gaps[widest], 100 - gaps[widest]
        holds_next_year = (date.today().year - ends[widest]) % 100 + 1 < gaps[widest]
        if others and gaps[widest] < 2 * gaps[others[-1]] and not holds_next_year:
            raise ValueError(
                f"{first_cell(self.text[lacks_century])}, and its years are too scattered to tell "
                "the century. Write them with four digits."
            )
        middle = int(start + (length + 1) // 2)
        anchor = np.median(years[~lacks_century]) if not lacks_century.all() else 2000
        return middle + 100 * round((anchor - middle) / 100) - 50

    def _check_has_years(self, days: NDArray) -> None:
        """'Jan-23' is a month and its year, unless the rows run through the days of months."""
        as_days = self._read(["m%m %d"]).days
        if np.isnat(as_days).any() or len(np.unique(as_days)) <= 12:
            return
        if np.mean(np.diff(as_days) < 0) < np.mean(np.diff(days) < 0) < 0.1:
            raise ValueError(
                f"{first_cell(self.text)}, which could be a day or a year. Write its dates with "
                "years of four digits."
            )

    def _refuse(self, unread: NDArray, order: str | None) -> None:
        reason = "is not a date such as 2024-12-31. Correct or empty the cell"
        if self.is_date[unread][0] and order and not self._fits[order][unread][0]:
            other = next((own for own in ORDERS if self._fits[own][unread][0]), None)
            if other:
                reason = f"is not a date when read {order}. Correct it, or pass --dates {other}"
        raise ValueError(f"{first_cell(self.text[unread])}, which {reason}.")


def to_seconds(
    cells: pd.Series,
    flag: str | None = None,
    known: Calendar = Calendar(),  # noqa: B008  It is immutable.
    others: Callable[[], dict] = dict,
) -> tuple[NDArray[np.float64], Calendar]:
    """Seconds since 1970 in UTC with NaN for gaps, and the calendar that they were read by.

    `others` gives what `shown_orders` finds in the rest of the table.
    """
    calendar = known._replace(order=flag or known.order)
    if cells.dtype.kind == "M":
        moments = _in_utc(cells)
    else:
        text = as_text(cells)
        filled = is_filled(text).to_numpy()
        is_iso = text.str.fullmatch(_ISO).to_numpy(bool)
        moments = _in_utc(text.where(is_iso), format="ISO8601", errors="coerce")
        if np.isnat(moments[filled]).any():  # The line above only saves time.
            written = Written(text[filled])
            calendar = written.calendar(flag, known, lambda: {written.is_dotted: None} | others())
            moments[filled], first_year = written.moments(calendar)
            calendar = calendar._replace(first_year=first_year)
    if calendar.first_year is None and not np.isnat(moments).all():
        calendar = calendar._replace(first_year=first_year_about(moments))
    return (moments - np.datetime64(0, "us")) / np.timedelta64(1, "s"), calendar


def from_seconds(seconds: NDArray) -> NDArray:
    return (seconds * 1e6).round().astype("timedelta64[us]") + np.datetime64(0, "us")


def first_year_about(moments: NDArray) -> int:
    years = _years(moments[~np.isnat(moments)])
    return int(years.min() + years.max() + 1) // 2 - 50


def shown_orders(columns: Iterable[pd.Series]) -> dict[bool, str | None]:
    """The order that these texts prove for dotted dates (True) and for others, if they have any."""
    proven: dict[bool, set[str]] = {}
    for text in columns:
        text = text[text.str.match(r"\d\d?([./-]) ?\d\d?\1").astype(bool) & is_filled(text)]
        if len(text) and (written := Written(text)).is_date.all():
            usable = written.usable_orders
            proven.setdefault(written.is_dotted, set()).update(usable * (len(usable) == 1))
    return {dots: min(own) if len(own) == 1 else None for dots, own in proven.items()}


def _in_utc(cells: pd.Series, **options: str) -> NDArray:
    moments = pd.to_datetime(cells, utc=True, **options)
    return moments.dt.tz_localize(None).to_numpy("datetime64[us]", copy=True)


def _years(days: NDArray) -> NDArray:
    return days.astype("datetime64[Y]").astype(int) + 1970


def _fields(day: str) -> str:
    """The numbers of a lower-case date, with an 'm' before a named month. '' if it is none."""
    if found := re.fullmatch(r"(\d{4})-?w(\d\d)(?:-?(\d))?", day):
        return f"{found[1]} w{found[2]} {found[3] or 1}"
    if found := re.fullmatch(r"(\d{4})?[ /-]?q([1-4])[ /-]?(\d{4})?", day):
        return f"m{3 * int(found[2]) - 2} {found[1] or ''}{found[3] or ''}"
    tokens = re.findall(r"\d+|[^\W\d_]+", day)
    if not _NUMERIC.fullmatch(day) and all(map(str.isdecimal, tokens)):
        return ""
    fields = [token if token.isdecimal() else _words().get(token) for token in tokens]
    return "" if None in fields else " ".join(filter(None, fields))


@cache
def _words() -> dict[str, str]:
    """Each month's field, and '' for words that add nothing. A month outranks a weekday."""
    words = dict.fromkeys(FILLERS, "") | {"sept": "m9"}
    styles = [(width, "format", own) for width in ("wide", "abbreviated") for own in LANGUAGES]
    for style in styles:
        names = " ".join(babel.dates.get_day_names(*style).values()).lower()  # type: ignore[arg-type]
        words |= dict.fromkeys(re.findall(r"\w+", names), "")
    for style in styles:
        for month, name in babel.dates.get_month_names(*style).items():  # type: ignore[arg-type]
            words[name.lower().rstrip(".")] = f"m{month}"
    return words | {"mär": "m3", "mrz": "m3"}  # As spreadsheets shorten März.
