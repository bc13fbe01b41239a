"""Lines that share an id: copies, or one label a line."""

from collections import Counter
from collections.abc import Mapping, Sequence

from fmeasure_keras._utils.messages import listing, option, warn
from fmeasure_keras.data.tables._cells import is_distinct
from fmeasure_keras.data.tables._headings import id_rank, names_a_score
from fmeasure_keras.data.tables._prose import text_columns
from fmeasure_keras.data.tables._roles import ASK, Roles
from fmeasure_keras.data.tables._table import Choices, Table

_FEWEST_TELLING_IDS = 10


def settle_repeats(
    table: Table, roles: Roles, choices: Choices, tags: Mapping[str, list[str]] | None
) -> tuple[Table, list[str]]:
    """Return the table without copies, and notes. Ids that still repeat have one label a line."""
    if roles.id is None or is_distinct(table.cells(roles.id)):
        return table, []
    keys = zip(*_contents(table, roles, tags), strict=True)
    first_rows: dict[tuple[object, ...], int] = {}
    for row, key in enumerate(keys):
        first_rows.setdefault(key, row)
    kept = table.take(list(first_rows.values()))
    copies = len(table.lines) - len(kept.lines)
    notes = [f"Repeated rows, counted once: {copies:,}"] if copies else []

    repeated = [id_ for id_, count in Counter(kept.cells(roles.id)).items() if count > 1]
    if not repeated:
        return kept, notes
    if tags is None or any(len(row) > 1 for row in tags.values()):
        ids = kept.cells(roles.id)
        lines = [line for line, id_ in zip(kept.lines, ids, strict=True) if id_ == repeated[0]]
        advice = f" If each line has one label, set {option('tag_separator')} to 'none'."
        raise ValueError(
            f"{table.path} repeats ids in column {table.name_all([roles.id])}: {listing(repeated)} "
            f"(first on {table.line_word}s {lines[0]} and {lines[1]}), and their rows differ. "
            f"Choose another {option('id_column')}, or 'none' to keep each row."
            f"{advice if tags else ''}"
        )
    _check_one_label_a_line(table, roles, choices)
    return kept, [*notes, f"Repeated ids, whose lines were merged: {listing(repeated, 3)}"]


def _contents(
    table: Table, roles: Roles, tags: Mapping[str, list[str]] | None
) -> list[Sequence[object]]:
    """Return the columns in which a copy must agree with its row. Tags may be in any order."""
    used = {roles.id, roles.tags, roles.group, roles.weight, roles.text, *roles.flags}
    used |= {*roles.features, *text_columns(table, roles.dropped)}
    columns: dict[int, Sequence[object]] = {i: table.cells(i) for i in used if i is not None}
    if tags is not None and roles.tags is not None:
        sets = {cell: frozenset(names) for cell, names in tags.items()}
        columns[roles.tags] = [sets[cell] for cell in table.cells(roles.tags)]
    return list(columns.values())


def _check_one_label_a_line(table: Table, roles: Roles, choices: Choices) -> None:
    assert roles.id is not None
    assert roles.tags is not None
    # Beside features, a column that repeats may be one more feature, or the owner of each row.
    rank = id_rank(table.headings[roles.id])
    pairs = set(zip(table.cells(roles.id), table.cells(roles.tags), strict=True))
    owns_lines = rank == 0 or (rank == 1 and 2 * len(pairs) > len(table.lines))
    if roles.features and choices.id_column is None and not owns_lines:
        raise ValueError(
            f"{table.path} repeats values in column {table.name_all([roles.id])}. To merge the "
            f"lines that share one, give it as {option('id_column')}. To keep each line, "
            "give 'none'."
        )
    marks = [column for column, kind in roles.features.items() if kind == "flag"]
    problem = (
        f"{table.path} has one label a line, and {table.name_all(marks)} may mark absent ones."
    )
    if marks and choices.tag_column is None:
        raise ValueError(f"{problem} Remove such lines. {ASK}.")
    marks += [i for i in roles.features if names_a_score(table.headings[i])]
    if varied := [column for column in marks if len(set(table.cells(column))) > 1]:
        warn(
            f"{table.path} has one label a line, and {table.name_all(varied)} may mark absent "
            "ones, which are read as present. Remove such lines. If there are none, give those "
            f"columns in {option('ignore_columns')}."
        )
    elif _is_every_pair(pairs):
        warn(f"{table.path} has a line for every id and label. Remove those of absent labels.")


def _is_every_pair(pairs: set[tuple[str, str]]) -> bool:
    ids, labels = map(set, zip(*pairs, strict=True))
    return len(ids) >= _FEWEST_TELLING_IDS and len(pairs) == len(ids) * len(labels)
