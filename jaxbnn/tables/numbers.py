"""Numbers written as text, with either decimal mark."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxbnn.tables.messages import first_cell, quoted, rows_of
from jaxbnn.tables.text import as_text, is_filled

# Besides "." and ",", what may be known of a table's decimal mark.
USUALLY_POINT = "usually ."  # '1.500' is one and a half, and '1,500' is refused.
USUALLY_COMMA = "usually ,"
UNKNOWN = "unknown"  # Both are refused.
CURRENCIES = "$€£¥₹"
_SYMBOL = f"[{CURRENCIES}%]"
_SPACERS = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_WITH_UNIT = re.compile(r"[<>~≤≥(]?\s*[+-]?[.,]?\d[\d., ]*\s*(?:[^\d\s,.][^\d\s]{0,11}\d?)?")


def _pattern(mark: str, separators: str) -> re.Pattern[str]:
    groups = rf"[1-9]\d{{0,2}}(?:[{separators}]\d{{2,3}})*[{separators}]\d{{3}}"
    digits = rf"(?:{groups}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+"
    return re.compile(rf"[+-]?(?:(?:{digits})(?:e[+-]?\d+)?|inf|infinity)", re.IGNORECASE)


PATTERNS = {".": _pattern(".", "," + _SPACERS), ",": _pattern(",", "." + _SPACERS)}


def is_number(text: pd.Series) -> pd.Series:
    bare = _bare(text)
    return _matches(bare, PATTERNS["."]) | _matches(bare, PATTERNS[","])


def resembles_number(text: pd.Series) -> pd.Series:
    """Numbers, and the likes of '3 kg' and '<0.5'."""
    return is_number(text) | _matches(text, _WITH_UNIT)


def proven_marks(text: pd.Series) -> set[str]:
    """The one decimal mark that makes numbers of all cells: '1,5' proves one, '1,500' none."""
    bare = _bare(text)
    usable = {mark for mark, pattern in PATTERNS.items() if all(map(pattern.fullmatch, bare))}
    return usable if len(usable) == 1 else set()


def plain_numbers(cells: pd.Series, mark: str) -> NDArray[np.float64] | None:
    """A short cut for the usual column, whose cells are all empty or texts such as '-1.5'."""
    texts = cells.to_numpy(object)
    try:
        # Python allows 1_000.
        if re.search("[_,]" if mark == "." else "[_.]", "".join(texts)):
            return None
        return np.array([float(text.replace(",", ".") or "nan") for text in texts])
    except (TypeError, ValueError):
        return None


def to_numbers(cells: pd.Series, decimal: str = USUALLY_POINT) -> NDArray[np.float64]:
    """Finite numbers, and NaN for missing ones.

    A column's cells settle its decimal mark if they can, and `decimal` settles it otherwise.
    """
    if cells.dtype.kind in "biuf":
        values = cells.to_numpy(np.float64, na_value=np.nan)
    elif decimal != UNKNOWN and (plain := plain_numbers(cells, decimal[-1])) is not None:
        values = plain
    else:
        text = as_text(cells)
        filled = is_filled(text).to_numpy()
        values = np.full(len(text), np.nan)
        values[filled] = _parse(text[filled], decimal)
    if np.isinf(values).any():
        raise ValueError(
            f"{first_cell(cells[np.isinf(values)])}, which is infinite. Correct or empty the cell."
        )
    return values


def _parse(text: pd.Series, decimal: str) -> NDArray[np.float64]:
    bare = _bare(text)
    fits = {mark: _matches(bare, pattern) for mark, pattern in PATTERNS.items()}
    if (neither := ~(fits["."] | fits[","])).any():
        raise ValueError(
            f"{first_cell(text[neither])}, which is not a number. Correct or empty the cell."
        )
    usable = [mark for mark in PATTERNS if fits[mark].all()]
    if not usable:
        odd, usual = sorted((text[~fit] for fit in fits.values()), key=len)
        raise ValueError(
            f"{first_cell(odd)} but {quoted(usual.iloc[0])} in {rows_of(usual.iloc[:1])}. "
            "Write all its numbers with the same decimal mark."
        )
    mark = usable[0] if len(usable) == 1 else _choose_mark(text, decimal)
    plain = [re.sub(f"[{_SPACERS}{',.'.replace(mark, '')}]", "", cell) for cell in bare]
    values = np.array([float(cell.replace(",", ".")) for cell in plain])
    return values / 100 if _shared_symbol(text) == "%" else values


def _choose_mark(text: pd.Series, decimal: str) -> str:
    if decimal in PATTERNS:
        return decimal
    unusual = {USUALLY_POINT: ",", USUALLY_COMMA: "[.]", UNKNOWN: "[.,]"}[decimal]
    doubtful = text[text.str.contains(unusual).astype(bool)]
    if len(doubtful):
        raise ValueError(
            f"{first_cell(doubtful)}, where the mark could separate decimals or thousands. "
            "Convert the column to numbers, or on the command line pass --decimal . or --decimal ,"
        )
    return "," if decimal == USUALLY_COMMA else "."


def _shared_symbol(text: pd.Series) -> str:
    symbols = text.str.findall(_SYMBOL).str.join("")
    if symbols.nunique() > 1 and ("%" in set(symbols) or len(set(symbols) - {""}) > 1):
        odd = text[symbols != symbols.mode()[0]]
        raise ValueError(f"{first_cell(odd)}, unlike the rest. Write all its numbers in one unit.")
    return symbols.iloc[0] if len(symbols) else ""


def _bare(text: pd.Series) -> pd.Series:
    """Without a spreadsheet's formatting: '$5' and '5%' become '5'; '(5)' and '5-' become '-5'."""
    plain_minus = text.str.replace("\N{MINUS SIGN}", "-").str.replace(
        r"^\((.+)\)$|^(.+)-$", r"-\1\2", regex=True
    )
    bare = plain_minus.str.replace(rf"^([+-]?)[{CURRENCIES}]\s*|\s*{_SYMBOL}$", r"\1", regex=True)
    return bare.astype(object)


def _matches(text: pd.Series, pattern: re.Pattern[str]) -> pd.Series:
    return text.str.fullmatch(pattern).astype(bool)
