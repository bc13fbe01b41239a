"""Which of a table's columns hold free text."""

from collections.abc import Iterable, Sequence

from fmeasure_keras._utils.messages import option, quoted, warn
from fmeasure_keras.data._labels import Texts
from fmeasure_keras.data._text import composed
from fmeasure_keras.data.tables import _headings
from fmeasure_keras.data.tables._cells import is_prose, is_wordy, kind_of, usual_words
from fmeasure_keras.data.tables._table import Table

_SAMPLE = 500


def text_columns(table: Table, among: Iterable[int]) -> list[int]:
    """Return the columns that may be text. Long lists of tags, and titles, look the same."""
    return [column for column in among if column in table.texts and _may_be_text(table, column)]


def the_only_text(table: Table, columns: Sequence[int]) -> int | None:
    if len(columns) > 1:
        raise ValueError(
            f"{table.path} has text in the columns {table.name_all(columns)}. Say which to read "
            f"with {option('text_column')}."
        )
    return columns[0] if columns else None


def text_like(table: Table, heading: str) -> int | None:
    """Return the column that stands for the training texts, which had this heading."""
    if table.has_header and heading in table.headings:
        return table.find(heading, "text_column")
    columns = text_columns(table, table.texts)
    # Without a header, a heading is only a place, which another file need not share.
    if heading in table.headings and (not columns or table.headings.index(heading) in columns):
        return table.headings.index(heading)
    return the_only_text(table, columns)


def read_text(
    table: Table, ids: Sequence[str], unused: Sequence[int], has_features: bool, like: str | None
) -> Texts | None:
    """Return a text for each distinct id. `like` heads the training texts, for test rows."""
    if like is None and has_features and unused:
        warn(
            f"{table.path} has features, so its text in {table.name_all(unused)} is not "
            f"used. To learn from the text instead, give it as {option('text_column')}."
        )
        return None
    column = the_only_text(table, unused) if like is None else text_like(table, like)
    if column is None:
        return None
    texts: dict[str, str] = {}
    for id_, cell in zip(ids, table.cells(column), strict=True):
        if texts.setdefault(id_, cell) != cell:
            raise ValueError(
                f"{table.path} has several texts for the id {quoted(id_)}. To keep each line, "
                f"set {option('id_column')} to 'none'."
            )
    return Texts(table.headings[column], list(map(composed, texts.values())))


def _may_be_text(table: Table, column: int) -> bool:
    heading = table.headings[column]
    cells = table.texts[column]
    if _headings.names_tags(heading) or _headings.names_an_id(heading) or column in table.declared:
        return False
    # This rules out each column of a wide table of numbers quickly.
    if not any(" " in cell or not cell.isascii() for cell in cells[:_SAMPLE]):
        return False
    is_headed = _headings.names_a_text(heading) and usual_words(cells) > 1
    has_words = is_headed or is_prose(cells) or is_wordy(cells)
    return has_words and kind_of(cells[:_SAMPLE]) == "text"
