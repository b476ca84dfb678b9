"""Numbers written as text: with either decimal mark, grouped digits, and a currency or unit.

Cells that differ only in their digits have one *shape*, so each shape is judged once.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, lru_cache
from numbers import Number
from typing import NamedTuple

import babel.numbers
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbnn.tables.messages import first_cell, quoted, rows_of
from jaxbnn.tables.text import TO_ASCII, as_text, is_filled

# For each decimal mark: the other mark, and the locales that group digits with it.
GROUPINGS = {".": (",", ("en_US", "en_IN")), ",": (".", ("de_DE",))}
CURRENCY_LOCALES = ("en_PK", "en_ZA", "es_PE", "hu", "id", "ms", "nb", "pl", "sv")  # 'Rs', 'kr'.
SIGNS = {"#": 1.0, "+#": 1.0, "-#": -1.0, "#-": -1.0, "(#)": -1.0}
_SPACERS = " '"
_DIGITS = re.compile(
    r"(?P<digits>(?:(?<![^\W\d])[.,])?\d(?:[\d.,' ]*\d)?[.,]?)(?:e[+-]?\d+)?|^[+-]?inf(?:inity)?$",
    re.IGNORECASE,
)
_UNIT = re.compile(r"[^\s()+-]+")
_WITH_UNIT = re.compile(r"[<>~≤≥(]?\s*[+-]?[.,]?\d[\d., ]*\s*(?:[^\d\s,.][^\d\s]{0,11}\d?)?")
_LEADING_ZERO = re.compile(r"0(?<![\d.,]0)(?=[.,])")  # It shows that 0,500 is no five hundred.
_TO_SHAPE = str.maketrans("0123456789\x01", "11111111110")


class Notation(NamedTuple):
    """How numbers are written. None is unknown."""

    decimal: str | None = None
    is_grouped: bool = False  # Whether the other mark is known to separate thousands.
    unit: str | None = None  # '' for bare numbers.


class _Shape(NamedTuple):
    digits: slice
    sign: float
    unit: str
    marks: frozenset[str]  # The decimal marks under which it is a number.
    punctuation: frozenset[str]  # The points and commas among its digits.


class Written:
    """The texts of a column's filled cells, seen as numbers."""

    def __init__(self, text: pd.Series) -> None:
        self.text = text
        self._joined = "\0".join(text.to_numpy()).translate(TO_ASCII)
        shapes = _LEADING_ZERO.sub("\x01", self._joined).translate(_TO_SHAPE).split("\0")
        positions: dict[str, int] = {}
        self._which = np.array([positions.setdefault(own, len(positions)) for own in shapes])
        self._which = self._which[: len(text)]
        self._shapes = list(map(_judge, positions)) if len(text) else []

    def holds(self, test: Callable[[_Shape], object]) -> NDArray[np.bool_]:
        """For each cell, whether it is a number that passes the test."""
        return np.array([bool(own and test(own)) for own in self._shapes], bool)[self._which]

    @property
    def units(self) -> set[str]:
        return {own.unit for own in self._shapes if own}

    @property
    def is_plain(self) -> NDArray[np.bool_]:
        """For each cell, whether it is a number with at most a currency or a percent sign."""
        return self.holds(lambda own: own.unit in ("", "%") or is_currency(own.unit))

    @property
    def have_usual_unit(self) -> NDArray[np.bool_]:
        units = pd.Series([own and own.unit.casefold() for own in self._shapes]).iloc[self._which]
        return (units == units.mode()[0]).to_numpy(bool)

    @property
    def proven_mark(self) -> str | None:
        """The one decimal mark that makes numbers of all cells: '1,5' proves one, '1,500' none."""
        usable = [mark for mark in GROUPINGS if self._fit(mark).all()]
        return usable[0] if len(usable) == 1 else None

    def check(self) -> None:
        if not (is_number := self.holds(bool)).all():
            raise ValueError(
                f"{first_cell(self.text[~is_number])}, which is not a number. Correct or empty the "
                "cell. If it marks a gap, name it after --missing on the command line."
            )

    def unit(self) -> str:
        """The one unit of all cells. Only a currency may be left out of some."""
        units = self.units - {""} if all(map(is_currency, self.units - {""})) else self.units
        if len({unit.casefold() for unit in units}) > 1:
            odd = self.text[~self.have_usual_unit & self.holds(lambda own: own.unit in units)]
            raise ValueError(
                f"{first_cell(odd)}, unlike the rest. Write all its numbers in one unit."
            )
        return min(units, default="")

    def notation(self, flag: str | None, expected: Callable[[], Notation]) -> Notation:
        """A flag settles the decimal mark, or else the cells do, or else what is `expected`."""
        if flag and not (fit := self._fit(flag)).all():
            raise ValueError(
                f"{first_cell(self.text[~fit])}, which is not a number under --decimal {flag} "
                "Correct the cell or the flag."
            )
        if not any(self._fit(mark).all() for mark in GROUPINGS):
            odd, usual = sorted((self.text[~self._fit(mark)] for mark in GROUPINGS), key=len)
            raise ValueError(
                f"{first_cell(odd)} but {quoted(usual.iloc[0])} in {rows_of(usual.iloc[:1])}. "
                "Write all its numbers with the same decimal mark."
            )
        if mark := flag or self.proven_mark:
            return Notation(mark, bool(self._use(GROUPINGS[mark][0]).any()), self.unit())
        mark, is_grouped, _ = expected()
        unexplained = ".," if mark is None else "" if is_grouped else GROUPINGS[mark][0]
        if (doubtful := self._use(unexplained)).any():
            raise ValueError(
                f"{first_cell(self.text[doubtful])}, where the mark could separate decimals or "
                "thousands. Convert the column to numbers, or on the command line pass --decimal . "
                "or --decimal ,"
            )
        if mark is None or (mark == "." and not self._use(".,").any()):
            return Notation(
                unit=self.unit()
            )  # A point is assumed so readily that it is no finding.
        return Notation(mark, bool(self._use(GROUPINGS[mark][0]).any()), self.unit())

    def values(self, notation: Notation) -> NDArray[np.float64]:
        shapes = [own for own in self._shapes if own]
        cells = zip(self._joined.split("\0"), self._which.tolist(), strict=False)
        digits = "\0".join([cell[shapes[which].digits] for cell, which in cells])
        mark = notation.decimal or "."
        plain = digits.translate(str.maketrans(mark, ".", GROUPINGS[mark][0] + _SPACERS))
        values = np.fromiter(map(float, plain.split("\0")), float, len(self.text))
        values *= np.array([own.sign for own in shapes])[self._which]
        return values / 100 if notation.unit == "%" else values

    def _fit(self, mark: str) -> NDArray[np.bool_]:
        return self.holds(lambda own: mark in own.marks)

    def _use(self, characters: Iterable[str]) -> NDArray[np.bool_]:
        return self.holds(lambda own: own.punctuation.intersection(characters))


def to_numbers(
    cells: pd.Series,
    flag: str | None = None,
    expected: Callable[[], Notation] = lambda: Notation("."),
) -> tuple[NDArray[np.float64], Notation | None]:
    """Finite numbers with NaN for gaps, and their notation if any were text."""
    notation = None
    if cells.dtype.kind in "biuf":
        values = cells.to_numpy(np.float64, na_value=np.nan)
    else:
        text, objects = as_text(cells), cells.to_numpy(object)
        filled, values = is_filled(text).to_numpy(), np.full(len(cells), np.nan)
        # A workbook's column may hold numbers beside texts, and no mark applies to those.
        is_typed = filled & np.array(
            [type(o) is not str and isinstance(o, Number) for o in objects]
        )
        values[is_typed], is_text = objects[is_typed], filled & ~is_typed
        if is_text.any():
            written = Written(text[is_text])
            written.check()
            notation = written.notation(flag, expected)
            if notation.unit and is_typed.any():
                Written(text[filled]).unit()
            values[is_text] = written.values(notation)
    if np.isinf(values).any():
        raise ValueError(
            f"{first_cell(cells[np.isinf(values)])}, which is infinite. Correct or empty the cell."
        )
    return values, notation


def marked_values(marks: Iterable[str], notation: Notation | None) -> list[float]:
    """The values of the marks that are numbers, as a column in this notation would hold them."""
    values = pd.to_numeric([mark.replace(",", ".") for mark in marks], errors="coerce")
    values = values[np.isfinite(values)] / (100 if notation and notation.unit == "%" else 1)
    with np.errstate(over="ignore"):
        return [*values, *values.astype(np.float32)]


def resembles_number(text: pd.Series) -> NDArray[np.bool_]:
    """Numbers, and the likes of '3 kg' and '<0.5'."""
    return Written(text).holds(bool) | text.str.fullmatch(_WITH_UNIT).to_numpy(bool)


@lru_cache(maxsize=1024)
def is_currency(unit: str) -> bool:
    if any(unicodedata.category(character) == "Sc" for character in unit):
        return len(unit) <= 4
    return 0 < len(unit) <= 3 and unit in _currency_names()


@cache
def _currency_names() -> set[str]:
    symbols = (babel.Locale.parse(name).currency_symbols.values() for name in CURRENCY_LOCALES)
    return babel.numbers.list_currencies().union(*symbols)


@lru_cache(maxsize=4096)
def _judge(shape: str) -> _Shape | None:
    """What a cell of this shape means, or None if it is no number."""
    if not (found := _DIGITS.search(shape)):
        return None
    digits, before, after = found["digits"] or "1", shape[: found.start()], shape[found.end() :]
    if digits[-1] in ".,":
        after = after.removeprefix("-")  # '12,-' is a whole amount.
    prefixes, suffixes = _UNIT.findall(before), _UNIT.findall(after)
    signs = "#".join("".join(_UNIT.sub("", side).split()) for side in (before, after))
    if signs not in SIGNS or len(prefixes + suffixes) > 1:
        return None
    unit, punctuation = "".join(prefixes + suffixes), frozenset(digits) & frozenset(".,")
    unit = unit.removesuffix(".") or unit
    if prefixes and unit != "%":
        is_code = unit.isalpha() and not (punctuation or " " in before)  # As in CAD001.
        if is_code or not is_currency(unit):
            return None
    if suffixes and unit != "%" and not is_currency(unit):
        is_word = (unit[0].isalpha() or unit[0] in "°‰") and re.fullmatch(r"\D{1,12}", unit)
        if not is_word or "-" in after:  # As in 3-Jan.
            return None
    marks = frozenset(mark for mark in GROUPINGS if _is_well_formed(digits, mark))
    return _Shape(slice(*found.span()), SIGNS[signs], unit, marks, punctuation) if marks else None


def _is_well_formed(digits: str, mark: str) -> bool:
    group, locales = GROUPINGS[mark]
    if len(set(digits) & set(group + _SPACERS)) > 1:
        return False
    grouped = re.sub(f"[{_SPACERS}]", group, digits)
    for locale in locales:
        with suppress(babel.numbers.NumberFormatError, ArithmeticError):
            whole = grouped.removesuffix(mark) if grouped.count(mark) == 1 else grouped
            babel.numbers.parse_decimal(whole, locale, strict=True)
            return True
    return False
