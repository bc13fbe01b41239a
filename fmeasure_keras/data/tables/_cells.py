"""What one cell of a table, or a column of them, can mean."""

import re
import statistics
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

Kind = Literal["empty", "flag", "whole", "fraction", "words"]
# In fewer rows than this, a column may be constant or distinct by chance.
MANY_ROWS = 10

_TRUE = ("true", "yes", "wahr", "ja", "vrai", "oui", "verdadero")
_FALSE = ("false", "no", "falsch", "nein", "faux", "non", "falso")
_WORDS = dict.fromkeys(_TRUE, 1) | dict.fromkeys(_FALSE, 0)
# A letter may as well be a category, so it is a flag only in a column of one of these sets.
_LETTERS = {"y": 1, "n": 0, "t": 1, "f": 0, "x": 1, "✓": 1}
_LETTER_SETS = ({"y", "n"}, {"t", "f"}, {"y", ""}, {"n"}, {"x", ""}, {"✓", ""})
_NUMERIC_FLAG = re.compile(r"([+-]?[01])(?:\.0*|,0+)?(?:e[+-]?0+)?")
# Weka numbers its classes, as in `1:?`.
_UNKNOWN = re.compile(r"|(\d+:)?\?|#?n/a|<?na>?|nan|null", re.IGNORECASE)
_NUMBER = re.compile(r"[+−-]?(?:\d[\d.,]*|[.,]\d+)(?:[eE][+-]?\d+)?")
# A number in any spelling: with brackets, a currency, grouped digits or a short unit.
_NUMBER_LIKE = re.compile(r"([A-Z]{3} )?[^\w\[{]{0,3}\d[\d.,'\u2019_\s]*[^\W\d]{0,3}\W{0,2}")
_FRACTION = re.compile(r".*(\.0*[1-9]|\d[eE]-0*[1-9]).*")
DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+(?:[eE][+-]?\d+)?")
# Thai to Khmer, kana and Han are written without spaces, so each two letters count as a word.
_UNSPACED = "\u0e00-\u0eff\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]{{2}}|[^\W\d_{_UNSPACED}][^\s{_UNSPACED}]*")
_FILE_NAME = re.compile(r".*\w\.[a-z]{3,4}", re.IGNORECASE)
_TYPEWRITER = str.maketrans("\u2010\u2013\u2014\u2212\u2018\u2019\u201c\u201d", "----''\"\"")
_FEWEST_WORDS = 3
_MOST_CATEGORIES = 100
_SAMPLE = 500


def flag_of(cell: str, letters: bool = True) -> int | None:
    """Return 1, 0 or -1 for a cell that spells one."""
    cell = cell.lower().replace("−", "-")
    if match := _NUMERIC_FLAG.fullmatch(cell):
        return int(match[1])
    return _WORDS.get(cell, _LETTERS.get(cell) if letters else None)


def is_unknown(cell: str) -> bool:
    return _UNKNOWN.fullmatch(cell) is not None


def is_missing(cell: str) -> bool:
    """Among numbers, these two are missing as well. Among words, they may be categories."""
    return is_unknown(cell) or cell.lower() in ("-", "none")


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def composed(text: str) -> str:
    """Spell accented letters in one way, since systems differ."""
    return unicodedata.normalize("NFC", text)


def without_point_zero(text: str) -> str:
    """One table may have whole numbers as floats, and another not."""
    if re.fullmatch(r"-?\d\.\d+e\+0\d", text) and float(text).is_integer():
        return str(int(float(text)))
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text)


def plain_spelling(name: str) -> str:
    """Drop case, typography, quotes, what joins two words, a full stop and a number's .0."""
    text = unicodedata.normalize("NFKC", name).strip().translate(_TYPEWRITER)
    text = without_point_zero(text.strip("'\"").removesuffix(".")) or text
    # A hyphen after a space alone is a minus sign. `A` and `a` are two classes of letters.
    text = re.sub(r"(?<=[^\W_])(?:[\s_]+|-|\s-\s)(?=[^\W_])", " ", text)
    return text.casefold() if len(text) > 1 else text


def class_of(name: str) -> str:
    """Also spell yes, True and Transformers' LABEL_1 as 1."""
    text = re.sub(r"^label (?=\d+$)", "", plain_spelling(name))
    flag = flag_of(text, letters=False)
    return text if flag is None else str(flag)


def classes_named(classes: Sequence[str], positive: str) -> list[str]:
    """Return the spellings of the positive class. `A` is not `a` if both are classes."""
    if len(positive) == 1 and positive.isalpha() and positive in classes:
        return [positive]
    return [name for name in classes if class_of(name).casefold() == class_of(positive).casefold()]


def commonest_spellings(counts: Counter[str]) -> list[str]:
    """Return one name for each set that differs only in spelling."""
    return list({plain_spelling(name): name for name, _ in counts.most_common()[::-1]}.values())


def spelt_as(known: Sequence[str], names: Iterable[str]) -> dict[str, str]:
    """Map each name to the one known name that is spelt most like it, or else to itself."""
    matches = {name: name for name in names}
    for key in (class_of, plain_spelling, str):
        keys = Counter(map(key, known))
        unique = {key(name): name for name in known if keys[key(name)] == 1}
        matches = {name: unique.get(key(name), match) for name, match in matches.items()}
    return matches


def kind_of(column: Sequence[str]) -> Kind:
    """Say what most cells are, so that a few bad ones are errors and do not change the column."""
    sample = spread_sample(column)
    counts = Counter(sample if 2 * len(set(sample)) > len(sample) else column)
    if len(counts) <= 4 and {cell.lower() for cell in counts} - {"?"} in _LETTER_SETS:
        return "flag"
    if counts.keys() == {""}:
        return "empty"
    counts = Counter({x: count for x, count in counts.most_common(_SAMPLE) if not is_missing(x)})
    others = [cell for cell in counts if flag_of(cell, letters=False) is None]
    numbers = [cell for cell in others if is_number(cell.strip("$€£% "))]
    total, not_flags = counts.total(), sum(counts[cell] for cell in others)
    if 2 * (not_flags - sum(counts[cell] for cell in numbers)) >= total:
        return "words"
    are_1_and_2 = {*map(without_point_zero, counts)} == {"1", "2"}
    if 2 * not_flags <= total and len(numbers) < 3 and not are_1_and_2:
        return "flag"
    # Fewer commas than this are those of a list, such as 4,27.
    has_commas = 2 * sum(counts[x] for x in numbers if DECIMAL_COMMA.fullmatch(x)) > total
    fractions = map(_FRACTION.fullmatch, map(without_point_zero, numbers))
    return "fraction" if has_commas or any(fractions) else "whole"


def looks_numeric(column: Sequence[str]) -> bool:
    """Whether half of the cells or more are numbers, even in a spelling that is not read."""
    cells = [cell for cell in spread_sample(column) if not is_missing(cell)]
    return 2 * sum(bool(_NUMBER_LIKE.fullmatch(cell)) for cell in cells) >= len(cells) > 0


def is_distinct(column: Sequence[str]) -> bool:
    return len(set(column)) == len(column)


def is_category(column: Sequence[str], fewest: int = 1) -> bool:
    return fewest <= len(set(column)) <= min(_MOST_CATEGORIES, len(column) // 2)


def is_file_name(cell: str) -> bool:
    return _FILE_NAME.fullmatch(cell) is not None


def is_prose(column: Sequence[str]) -> bool:
    sample = spread_sample(column)
    sentences = sum(x.count(" ") >= 2 and bool(re.search(r"[.?!](\s|$)", x)) for x in sample)
    return 3 * sentences > len(sample) and 2 * len(set(sample)) > len(sample)


def is_wordy(column: Sequence[str]) -> bool:
    """Whether most cells have several words and seldom repeat, as even unpunctuated texts do."""
    sample = spread_sample(column)
    return 2 * len(set(sample)) > len(sample) and usual_words(column) >= _FEWEST_WORDS


def usual_words(column: Sequence[str]) -> float:
    cells = spread_sample(column)
    return statistics.median(0 if is_file_name(x) else len(_WORD.findall(x)) for x in cells)


def spread_sample(column: Sequence[str]) -> Sequence[str]:
    """A sorted file starts with the same few cells."""
    return column[:: max(len(column) // _SAMPLE, 1)]
