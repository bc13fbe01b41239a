"""What one cell of a table, or a column of them, can mean."""

import math
import re
import statistics
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Literal

import numpy as np

Kind = Literal["empty", "flag", "number", "text"]

_TRUE = ("true", "yes", "wahr", "ja", "vrai", "oui", "verdadero")
_FALSE = ("false", "no", "falsch", "nein", "faux", "non", "falso")
_WORDS = dict.fromkeys(_TRUE, 1) | dict.fromkeys(_FALSE, 0)
# A letter may as well be a category, so it is a flag only in a column of one of these sets.
_LETTERS = {"y": 1, "n": 0, "t": 1, "f": 0, "x": 1, "✓": 1}
_LETTER_SETS = ({"y", "n"}, {"t", "f"}, {"y", ""}, {"n"}, {"x", ""}, {"✓", ""})
_NUMERIC_FLAG = re.compile(r"([+-]?[01])(?:[.,]0+)?(?:e[+-]?0+)?")
_MISSING = {"", "?", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
_NUMBER = re.compile(r"[+-]?(?:\d[\d.,]*|[.,]\d+)(?:[eE][+-]?\d+)?")
# A number in any spelling: with brackets, a currency, grouped digits or a short unit.
_NUMBER_LIKE = re.compile(
    r"([A-Z]{3} )?[^\w\[{]{0,3}\d([\d.,'\u2019_\s]*\d)?\s?[^\W\d]{0,3}\W{0,2}"
)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+(?:[eE][+-]?\d+)?")
# Thai to Khmer, kana and Han are written without spaces, so each two letters count as a word.
_UNSPACED = "\u0e00-\u0eff\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]{{2}}|[^\W\d_{_UNSPACED}][^\s{_UNSPACED}]*")
_FILE_NAME = re.compile(r".*\w\.[a-z]{3,4}", re.IGNORECASE)
_TYPEWRITER = str.maketrans("\u2010\u2013\u2014\u2212\u2018\u2019\u201c\u201d", "----''\"\"")
_FEWEST_WORDS = 3
_MOST_CATEGORIES = 100
LARGEST = float(np.finfo("float32").max)


def flag_of(cell: str, letters: bool = True) -> int | None:
    """Return 1, 0 or -1 for a cell that spells one."""
    cell = cell.lower().replace("−", "-")
    if match := _NUMERIC_FLAG.fullmatch(cell):
        return int(match[1])
    return _WORDS.get(cell, _LETTERS.get(cell) if letters else None)


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def plain_spelling(value: str) -> str:
    """Drop case, typography, what joins two words, and the .0 of a whole number."""
    text = unicodedata.normalize("NFKC", value).casefold().strip().translate(_TYPEWRITER)
    # A hyphen after a space alone is a minus sign.
    text = re.sub(r"(?<=[^\W_])(?:[\s_]+|-|\s-\s)(?=[^\W_])", " ", text)
    return without_point_zero(text)


def without_point_zero(text: str) -> str:
    """One table may have whole numbers as floats, and another not."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text)


def shows_decimal_comma(column: Sequence[str], has_semicolons: bool) -> bool:
    """Unless the table has semicolons, 1,234 shows nothing."""
    decimals = (cell for cell in column[:500] if "," in cell and _DECIMAL_COMMA.fullmatch(cell))
    return any(has_semicolons or not _THOUSANDS.fullmatch(cell) for cell in decimals)


def number_of(cell: str, decimal_comma: bool, words: bool, letters: bool) -> float:
    """Return a feature's value, which is NaN if it is missing. Words and letters may be flags."""
    grouped = _THOUSANDS.fullmatch(cell)
    if grouped and (grouped[1] == ",") != decimal_comma:
        raise ValueError("may have a thousands separator or a decimal mark; write it as 1234.5")
    try:
        number = float(cell.replace(",", ".").replace("−", "-").replace("_", " "))
    except ValueError:
        if words and (flag := flag_of(cell, letters)) is not None:
            return flag
        if is_missing(cell):
            return math.nan
        raise ValueError("is not a plain number, such as 1234.5") from None
    if abs(number) > LARGEST:
        raise ValueError("is not a finite number")
    return number


def kind_of(column: Sequence[str]) -> Kind:
    """Say what most cells are, so that a few bad ones are errors and do not change the column."""
    counts = Counter(column)
    if len(counts) <= 4 and {cell.lower() for cell in counts} in _LETTER_SETS:
        return "flag"
    counts.pop("", None)
    if not counts:
        return "empty"
    # A few hundred spellings are enough to tell.
    counts = Counter(
        {cell: count for cell, count in counts.most_common(500) if not is_missing(cell)}
    )
    others = [cell for cell in counts if flag_of(cell, letters=False) is None]
    numbers = [cell for cell in others if is_number(cell.replace("−", "-").strip("$€£% "))]
    total, not_flags = counts.total(), sum(counts[cell] for cell in others)
    if total and 2 * not_flags <= total and len(numbers) < 3:
        return "flag"
    return "number" if 2 * (not_flags - sum(counts[cell] for cell in numbers)) < total else "text"


def looks_numeric(column: Sequence[str]) -> bool:
    """Whether half of the cells or more are numbers, even in a spelling that is not read."""
    cells = [cell for cell in _spread_sample(column) if not is_missing(cell)]
    count = sum(is_number(cell) or bool(_NUMBER_LIKE.fullmatch(cell)) for cell in cells)
    return 2 * count >= len(cells) > 0


def has_fractions(column: Sequence[str]) -> bool:
    return kind_of(column) == "number" and any("." in cell for cell in column)


def is_distinct(column: Sequence[str]) -> bool:
    return len(set(column)) == len(column)


def is_category(column: Sequence[str], fewest: int = 1) -> bool:
    return fewest <= len(set(column)) <= min(_MOST_CATEGORIES, len(column) // 2)


def is_prose(column: Sequence[str]) -> bool:
    sample = column[:500]
    sentences = sum(
        cell.count(" ") >= 2 and bool(re.search(r"[.?!](\s|$)", cell)) for cell in sample
    )
    return 3 * sentences > len(sample) and 2 * len(set(sample)) > len(sample)


def is_wordy(column: Sequence[str]) -> bool:
    """Whether most cells have several words and seldom repeat, as even unpunctuated texts do."""
    sample = _spread_sample(column)
    return 2 * len(set(sample)) > len(sample) and usual_words(column) >= _FEWEST_WORDS


def usual_words(column: Sequence[str]) -> float:
    cells = _spread_sample(column)
    return statistics.median(0 if _FILE_NAME.fullmatch(x) else len(_WORD.findall(x)) for x in cells)


def _spread_sample(column: Sequence[str]) -> Sequence[str]:
    """A sorted file starts with the same few cells."""
    return column[:: max(len(column) // 500, 1)]
