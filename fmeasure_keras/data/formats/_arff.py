"""The labels, ids and features of an ARFF file."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from fmeasure_keras._messages import quoted
from fmeasure_keras.data._labels import (
    Features,
    Labels,
    Reading,
    check_entries,
    empty_labels,
    row_numbers,
)
from fmeasure_keras.data._text import check_distinct
from fmeasure_keras.data.formats._arff_labels import find_labels
from fmeasure_keras.data.formats._arff_syntax import Block, read_blocks
from fmeasure_keras.data.tables import (
    Choices,
    Table,
    UnseenValues,
    id_rank,
    lacks_features,
    one_hot,
    reporting_unseen,
    source_of,
)


def read_arff(path: Path, choices: Choices) -> Labels:
    (block,) = read_blocks(path, None, choices.id_column)
    header = _header(block)
    if choices.label_columns:
        columns = header.find_all(choices.label_columns, "label_columns")
        source = "an option"
    else:
        listed, source = find_labels(path, block.relation, header.headings)
        columns = np.flatnonzero(np.isin(header.headings, listed)).tolist()
    names = [header.headings[column] for column in columns]
    y = empty_labels(len(block.lines), names, path)
    for index, column in enumerate(columns):
        values = block.column(column)
        if (wrong := block.attributes[column].is_category | ~np.isin(values, (0, 1))).any():
            raise ValueError(
                f"{path}, line {block.lines[wrong.argmax()]}, column {quoted(names[index])}: "
                "a label must be 0 or 1, not missing, and declared as {0,1} or numeric."
            )
        y[:, index] = values

    id_column, ids = find_ids(block, choices.id_column, set(columns))
    check_distinct(ids, "ids", path)
    texts = [index for index, attribute in enumerate(block.attributes) if attribute.is_text]
    ignored = sorted(
        {*texts, *header.find_all(choices.ignore_columns, "ignore_columns")} - {id_column}
    )
    others = sorted(set(range(len(block.attributes))) - {id_column, *columns, *ignored})

    def features(wanted: Sequence[str] | None) -> Features:
        chosen = _name_features(block, others) if wanted is None else wanted
        with reporting_unseen(path) as unseen:
            return arff_features(block, chosen, unseen)

    missing = int(np.isnan(block.values[:, others].data).sum())
    notes = [
        "Ids: row numbers" if id_column is None else f"Ids: column {header.name_all([id_column])}",
        f"Features: {header.name_all(others) or 'none'}",
        *([f"Missing values: {missing:,}"] if missing else []),
        f"Columns ignored: {header.name_all(ignored, 8) or 'none'}",
    ]
    reading = Reading(
        f"ARFF, with labels named by {source}",
        notes,
        has_ids=id_column is not None,
        features=features,
    )
    return Labels(ids, names, y, _reading=reading)


def find_ids(
    block: Block, choice: str | int | None, taken: Collection[int], first: int = 1
) -> tuple[int | None, list[str]]:
    """Return the attribute that holds ids, if any does, and the ids."""
    if choice is not None:
        column = _header(block).find(choice, "id_column")
        return column, block.texts[column]
    for column, texts in block.texts.items():
        # An attribute named "id" or "image" may be a word of a bag of words.
        is_named = id_rank(block.attributes[column].name) in (0, 1)
        is_mostly_distinct = len(set(texts)) > max(len(texts) // 2, 2) or len(set(texts)) == len(
            texts
        )
        is_code = len(set(texts)) == len(texts) and not any(" " in text for text in texts)
        if column not in taken and (is_mostly_distinct if is_named else is_code):
            return column, texts
    return None, row_numbers(len(block.lines), first)


def arff_features(block: Block, names: Sequence[str], unseen: UnseenValues) -> Features:
    """Return these features, matched by name, as a sparse matrix."""
    from scipy import sparse

    position = {a.name: index for index, a in enumerate(block.attributes) if not a.is_text}
    missing = []
    numbers: dict[int, int] = {}
    categories: dict[str, dict[str, int]] = defaultdict(dict)
    for index, name in enumerate(names):
        heading, value = source_of(name, position) or ("", None)
        attribute = block.attributes[position[heading]] if heading else None
        if attribute is None or attribute.is_category != (value is not None):
            missing.append(name)
        elif value is None:
            numbers[index] = position[heading]
        else:
            categories[heading][value] = index
    if missing:
        raise lacks_features(block.path, missing)

    check_entries(len(block.lines), len(names) - len(numbers), "categories", block.path)
    parts = [block.values[:, list(numbers.values())]]
    places = list(numbers)
    for heading, indices in categories.items():
        column = position[heading]
        spellings = {code: value for value, code in block.attributes[column].codes.items()}
        cells = [spellings.get(code) for code in block.column(column).tolist()]
        parts.append(sparse.csc_array(one_hot(heading, cells, list(indices), unseen)))
        places += indices.values()
    x = sparse.hstack(parts, format="csc")[:, np.argsort(places)]
    return Features(list(names), sparse.csr_array(x))


def _name_features(block: Block, columns: Sequence[int]) -> list[str]:
    names = []
    for attribute in (block.attributes[column] for column in columns):
        values = [f"{attribute.name}={value}" for value in attribute.codes]
        names += values if attribute.is_category else [attribute.name]
    return names


def _header(block: Block) -> Table:
    return Table(block.path, [attribute.name for attribute in block.attributes], [], [])
