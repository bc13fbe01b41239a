"""The choice of reader for a file."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fmeasure_keras._files import StrPath
from fmeasure_keras._messages import listing, option
from fmeasure_keras._progress import tell
from fmeasure_keras.data._arrays import array_blocks, is_array_file
from fmeasure_keras.data._labels import Labels, Reading, empty_labels, row_numbers
from fmeasure_keras.data._text import open_text
from fmeasure_keras.data.formats import (
    arff_features,
    find_ids,
    find_voc_root,
    read_arff,
    read_blocks,
    read_coco,
    read_voc,
)
from fmeasure_keras.data.tables import (
    Choices,
    Column,
    Table,
    UnseenValues,
    find_id,
    ids_of,
    kind_of,
    may_be_classes,
    read_dataframe,
    read_delimited,
    read_features,
    read_input_table,
    read_parquet,
    read_table_labels,
    reporting_unseen,
    source_of,
)

PARQUET_SUFFIXES = (".parquet", ".pq")

_BLOCK_ROWS = 1024
_BLOCK_ENTRIES = 2**24


def read_labels(
    path: StrPath | Any,
    *,
    header: bool | None = None,
    id_column: Column | None = None,
    label_columns: Sequence[Column] | None = None,
    tag_column: Column | None = None,
    tag_separator: str | None = None,
    ignore_columns: Sequence[Column] = (),
    positive_label: str | int | None = None,
    group_column: Column | None = None,
    text_column: Column | None = None,
    label_names: Sequence[str] | StrPath | None = None,
    split: str | None = None,
    include_difficult: bool = False,
    verbose: bool = True,
) -> Labels:
    """Read a table (CSV, TSV or Parquet), an ARFF file, a PASCAL VOC folder or a COCO JSON file.

    What is unambiguous is inferred, and an error names the option that settles anything else. A
    column is given by its heading, or by its number from 1.

    Args:
        path: The file or folder, or a pandas DataFrame.
        header: Whether a table has a row of headings.
        id_column: The column of ids, or `"none"` to number a table's rows.
        label_columns: The one-hot columns. `"first..last"` is a range.
        tag_column: The column that lists each row's labels, or has one label a line.
        tag_separator: What is between those labels: any text, `"space"`, `"list"` for Python or
            JSON lists, or `"none"`.
        ignore_columns: Columns that are neither labels nor features.
        positive_label: For a column of classes, such as `sick` and `well`, the one that matters.
            The result has that one label.
        group_column: The column that says which rows belong together, for `compare`.
        text_column: The column of free text, which is then the input in place of any features.
        label_names: All the labels in the order wanted, or a file with one a line. Where the data
            numbers its labels from 0, these are their names.
        split: VOC's split. `None` means `"trainval"`, or else `"train"`.
        include_difficult: Whether a VOC label counts if all its instances are marked difficult.
        verbose: Whether to print what was understood, on standard error.

    Returns:
        The `Labels`, with rows in file order.

    Example:
        >>> labels = fk.data.read_labels("labels.csv")  # With the headings id,red,green,blue
        >>> labels.names, labels.y.shape
        (['red', 'green', 'blue'], (40, 3))
    """
    return read_like(
        None,
        path,
        header=header,
        id_column=id_column,
        label_columns=label_columns,
        tag_column=tag_column,
        tag_separator=tag_separator,
        ignore_columns=ignore_columns,
        positive_label=positive_label,
        group_column=group_column,
        text_column=text_column,
        label_names=label_names,
        split=split,
        include_difficult=include_difficult,
        verbose=verbose,
    )


def read_like(
    like: Reading | None,
    source: StrPath | Any,
    *,
    header: bool | None = None,
    label_names: Sequence[str] | StrPath | None = None,
    split: str | None = None,
    include_difficult: bool = False,
    has_inputs: bool = False,
    verbose: bool = True,
    **column_options: Any,
) -> Labels:
    """Run `read_labels`, settling what it can as an earlier reading did.

    With `has_inputs`, a table must hold the model's inputs too, which may be its text.
    """
    is_frame = is_dataframe(source)
    path = name_of(source) if is_frame else existing(source)
    choices = Choices(**column_options)
    root = None if is_frame else find_voc_root(path)
    needs_a_table = choices.positive_label is not None or choices.group_column is not None
    if needs_a_table and not (is_frame or is_table(path)):
        raise ValueError(f"{option('positive_label')} and {option('group_column')} are for tables.")
    if choices.text_column is not None and not (is_frame or is_table(path)):
        raise ValueError(f"{option('text_column')} is for tables.")
    if root is None and (split is not None or include_difficult):
        raise ValueError(
            f"{option('split')} and {option('include_difficult')} are for VOC folders."
        )
    read = read_input_table if has_inputs else read_table_labels
    if is_frame:
        labels = read(read_dataframe(source, path), choices, like)
    elif root is not None:
        labels = read_voc(path, root, split, include_difficult)
    elif path.is_dir():
        raise IsADirectoryError(f"{path} is a folder, but not PASCAL VOC's. Give a label file.")
    elif path.suffix.lower() == ".json":
        labels = read_coco(path)
    elif path.suffix.lower() == ".arff":
        labels = read_arff(path, choices)
    else:
        (table,) = read_table(path, header, None)
        labels = read(table, choices, like)
    if label_names is not None:
        labels = renamed(labels, label_names, path)
    tell(f"{path}: {labels}", verbose)
    return labels


def feature_blocks(
    path: StrPath, names: Sequence[str], id_column: Column | None
) -> Iterator[tuple[list[str], np.ndarray]]:
    """Yield the ids and the named features of a table, ARFF file or array, a block at a time."""
    with reporting_unseen(path) as unseen:
        yield from _feature_blocks(path, names, id_column, unseen)


def _feature_blocks(
    path: StrPath, names: Sequence[str], id_column: Column | None, unseen: UnseenValues
) -> Iterator[tuple[list[str], np.ndarray]]:
    path = existing(path)
    first = 1
    block_rows = min(math.ceil(_BLOCK_ENTRIES / len(names)), _BLOCK_ROWS)
    if is_array_file(path):
        yield from array_blocks(path, len(names), id_column, block_rows)
        return
    if path.suffix.lower() == ".arff":
        for block in read_blocks(path, block_rows, id_column):
            if first == 1:
                taken = _columns_behind(names, [a.name for a in block.attributes])
                column, _ = find_ids(block, id_column, taken)
            numbers = row_numbers(len(block.lines), first)
            yield (
                numbers if column is None else block.texts[column],
                arff_features(block, names, unseen).x.toarray(),
            )
            first += len(numbers)
        return
    # A model that was trained without a header knows its features by their numbers.
    are_numbers = "0" not in names and all(name.partition("=")[0].isdecimal() for name in names)
    header = None if are_numbers else True
    for table in read_table(path, header, block_rows):
        if first == 1:
            taken = _columns_behind(names, table.headings)
            taken |= {i for i in range(len(table.headings)) if may_be_classes(table, i)}
            kinds = {i: kind_of(cells) for i, cells in enumerate(table.columns) if i not in taken}
            column = find_id(table, kinds, id_column)
        yield ids_of(table, column, first), read_features(table, names, unseen).x
        first += len(table.lines)


def _columns_behind(names: Sequence[str], headings: Sequence[str]) -> set[int]:
    position = {heading: index for index, heading in enumerate(headings)}
    return {position[source[0]] for name in names if (source := source_of(name, position))}


def is_dataframe(source: Any) -> bool:
    return hasattr(source, "iloc") and hasattr(source, "columns")


def name_of(source: StrPath | Labels | Any) -> Path:
    """Return a file's path, or what messages call data in memory."""
    if isinstance(source, Labels) or is_dataframe(source):
        return Path(f"<{type(source).__name__}>")
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"Data must be a path, a DataFrame or `Labels`. Received: {type(source)}")
    return Path(source)


def existing(path: StrPath) -> Path:
    if not Path(path).exists():
        raise FileNotFoundError(f"{os.fspath(path)} does not exist.")
    return Path(path)


def is_table(path: Path) -> bool:
    is_another_format = path.suffix.lower() in (".json", ".arff") or is_array_file(path)
    return not (is_another_format or path.is_dir() or find_voc_root(path))


def read_table(path: Path, header: bool | None, block_rows: int | None) -> Iterator[Table]:
    if path.suffix.lower() in PARQUET_SUFFIXES:
        return read_parquet(path, block_rows)
    return read_delimited(path, header, block_rows)


def renamed(labels: Labels, source: Sequence[str] | StrPath, path: Path) -> Labels:
    if isinstance(source, str | os.PathLike):
        with open_text(existing(source)) as file:
            source = [line.strip() for line in file if line.strip()]
    names = [str(name) for name in source]
    y = empty_labels(len(labels.ids), names, option("label_names"))
    position = {name: index for index, name in enumerate(names)}
    if all(name.isdecimal() and name not in position for name in labels.names):
        position = {name: int(name) for name in labels.names if int(name) < len(names)}
    if unknown := [name for name in labels.names if name not in position]:
        raise ValueError(
            f"{path} has labels that {option('label_names')} lacks: {listing(unknown)}."
        )
    for name, column in zip(labels.names, labels.y.T, strict=True):
        y[:, position[name]] |= column
    reading = replace(labels._reading, has_names=True, has_order=True)
    return replace(labels, names=names, y=y, _reading=reading)
