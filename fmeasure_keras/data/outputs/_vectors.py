"""Cells with several scores, as Spark, NumPy, fastText and Transformers' pipelines write them."""

from dataclasses import replace

from fmeasure_keras.data.tables._cells import is_number, kind_of
from fmeasure_keras.data.tables._lists import list_items
from fmeasure_keras.data.tables._table import Table


def with_vectors_spread(table: Table) -> tuple[Table, dict[int, list[int]]]:
    """Add a column for each place of such cells, and return the new columns by the old."""
    texts, headings, parts = dict(table.texts), list(table.headings), {}
    for column in table.texts:
        if not (vectors := _vectors_in(table, column)):
            continue
        ranked = _ranked_labels(table, [*map(len, vectors)])
        keys = ranked or [[*map(str, range(len(vector)))] for vector in vectors]
        rows = [dict(zip(*pair, strict=True)) for pair in zip(keys, vectors, strict=True)]
        names = dict.fromkeys(name for row in rows for name in row)
        parts[column] = list(range(len(headings), len(headings) + len(names)))
        for name in names:
            texts[len(headings)] = [row.get(name, "") for row in rows]
            headings.append(f"{table.headings[column]}[{name}]")
    return replace(table, texts=texts, headings=headings) if parts else table, parts


def _ranked_labels(table: Table, lengths: list[int]) -> list[list[str]] | None:
    """Return the lists that say which label each score is for, if another column has them."""
    for column in table.of_kind(table.texts, "words"):
        cells = table.cells(column)
        are_tags = list_items(cells[0]) is not None or column + 1 == table.stated.get("tag_column")
        lists = [*map(_items, cells)] if are_tags and not _vectors_in(table, column) else []
        if [len(set(names)) for names in lists] == lengths == [*map(len, lists)]:
            return lists
    return None


def _vectors_in(table: Table, column: int) -> list[list[str]]:
    cells = table.cells(column)
    if len(first := _items(cells[0])) < 2 or not all(map(is_number, first)):
        return []
    vectors = [*map(_items, cells)]
    return vectors if kind_of([item for x in vectors for item in x]) == "fraction" else []


def _items(cell: str) -> list[str]:
    items = list_items(cell)
    return cell.split() if items is None else [item.strip() for item in items]
