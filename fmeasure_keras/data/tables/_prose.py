"""Which of a table's columns hold free text."""

import re
import statistics
from collections.abc import Iterable, Sequence

from fmeasure_keras._messages import option, quoted
from fmeasure_keras._progress import tell
from fmeasure_keras.data._labels import Texts
from fmeasure_keras.data.tables import _headings
from fmeasure_keras.data.tables._cells import is_prose, kind_of
from fmeasure_keras.data.tables._table import Table

_SAMPLE = 500
_FEWEST_WORDS = 3
# Thai to Khmer, kana and Han are written without spaces, so each two letters count as a word.
_UNSPACED = "\u0e00-\u0eff\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]{{2}}|[^\W\d_{_UNSPACED}][^\s{_UNSPACED}]*")
_FILE_NAME = re.compile(r".*\w\.[a-z]{3,4}", re.IGNORECASE)


def is_surely_text(table: Table, column: int) -> bool:
    """Whether a column has sentences, or the heading of a text and cells that seldom repeat."""
    cells = table.columns[column]
    is_headed = _headings.names_a_text(table.headings[column])
    return is_prose(cells) or (is_headed and _seldom_repeat(cells) and _has_words(cells, 2))


def may_be_text(table: Table, column: int) -> bool:
    """Whether a column has texts, or else long lists of tags, which look the same."""
    heading = table.headings[column]
    cells = table.columns[column]
    if _headings.names_tags(heading) or _headings.id_rank(heading) in (0, 1):
        return False
    is_wordy = _seldom_repeat(cells) and _has_words(cells, _FEWEST_WORDS)
    return (is_wordy or is_surely_text(table, column)) and kind_of(cells[:_SAMPLE]) == "text"


def the_text_among(table: Table, columns: Iterable[int]) -> int | None:
    return _the_only(table, [column for column in columns if may_be_text(table, column)])


def texts_of(
    table: Table, columns: Sequence[int], ids: Sequence[str], has_features: bool, wanted: str | None
) -> Texts | None:
    """Return a text for each distinct id, from one of `columns`, or from that headed `wanted`."""
    if wanted is None and has_features and columns:
        tell(
            f"Warning: {table.path} has features, so its text in {table.name_all(columns)} is not "
            f"used. To learn from the text instead, give it as {option('text_column')}."
        )
        return None
    # A number may only be the place of a column that has no heading.
    is_named = wanted in table.headings and (table.has_header or not columns)
    column = table.find(wanted, "text_column") if wanted and is_named else _the_only(table, columns)
    if column is None:
        return None
    texts: dict[str, str] = {}
    for id_, cell in zip(ids, table.columns[column], strict=True):
        if texts.setdefault(id_, cell) != cell:
            raise ValueError(
                f"{table.path} has several texts for the id {quoted(id_)}. To keep each line, "
                f"set {option('id_column')} to 'none'."
            )
    return Texts(table.headings[column], list(texts.values()))


def _the_only(table: Table, columns: Sequence[int]) -> int | None:
    if len(columns) > 1:
        raise ValueError(
            f"{table.path} has text in the columns {table.name_all(columns)}. Say which to read "
            f"with {option('text_column')}."
        )
    return columns[0] if columns else None


def _filled(cells: Sequence[str]) -> list[str]:
    """Sample the whole column, since a sorted file starts with the same few cells."""
    return list(filter(None, cells[:: max(len(cells) // _SAMPLE, 1)]))


def _seldom_repeat(cells: Sequence[str]) -> bool:
    sample = _filled(cells)
    return 2 * len(set(sample)) > len(sample)


def _has_words(cells: Sequence[str], fewest: int) -> bool:
    counts = [0 if _FILE_NAME.fullmatch(x) else len(_WORD.findall(x)) for x in _filled(cells)]
    return statistics.median(counts) >= fewest
