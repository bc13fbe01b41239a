"""The choice of reader for a file."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fmeasure_keras._utils.files import StrPath
from fmeasure_keras._utils.messages import listing, option, tell
from fmeasure_keras.data._labels import Labels, Precedent, check_one_class, empty_labels
from fmeasure_keras.data._text import filled_lines, reading_as
from fmeasure_keras.data.formats._choice import format_of, read_tables
from fmeasure_keras.data.formats._objects import find_voc_root, read_coco, read_voc
from fmeasure_keras.data.formats._records import read_dataframe
from fmeasure_keras.data.tables._table import Choices, Column
from fmeasure_keras.data.tables._table_labels import read_input_table, read_table_labels
from fmeasure_keras.data.tables._tags import with_tag_range_joined

_FOR_TABLES = ("positive_label", "group_column", "text_column", "weight_column")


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
    unknown_labels: str | None = None,
    label_names: Sequence[str] | StrPath | None = None,
    split: str | None = None,
    include_difficult: bool = False,
    encoding: str | None = None,
    verbose: bool = True,
) -> Labels:
    """Read the labels of a table, a PASCAL VOC folder or a COCO JSON file.

    A table is CSV, TSV, `.xlsx`, Parquet, JSON, ARFF, LIBSVM, fastText or `.npy`. Where it could
    be read in two ways, an error or a warning names both and the option that settles it. A
    column is given by its heading, or by its number from 1.

    Args:
        path: The file or folder, or a pandas DataFrame.
        header: Whether a table has a row of headings.
        id_column: The column of ids, or `"none"` to number a table's rows.
        label_columns: The one-hot columns. `"first..last"` is a range.
        tag_column: The column that lists each row's labels, or has one label a line.
            `"first..last"` is several columns, with one label or none in each cell.
        tag_separator: What is between those labels: any text, `"space"`, `"list"` for Python or
            JSON lists, or `"none"`.
        ignore_columns: Columns that are neither labels nor features.
        positive_label: For a column of classes, such as `sick` and `well`, the one that matters.
            The result has that one label.
        group_column: The column that says which rows belong together, for `compare`.
        text_column: The column of free text, which is then the input in place of any features.
        unknown_labels: What to do with -1, blanks and N/A beside 0. `"absent"` reads them as 0,
            `"drop"` leaves their rows out, and `"keep"` holds them as -1, for `ignore_label=-1`.
        label_names: All the labels in the order wanted, or a file with one a line. Where the data
            numbers its labels from 0, these are their names.
        split: VOC's split. `None` means `"trainval"`, or else `"train"`.
        include_difficult: Whether a VOC label counts if all its instances are marked difficult.
        encoding: That of any file which is not Unicode, such as `"cp1251"` or `"gbk"`.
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
        unknown_labels=unknown_labels,
        label_names=label_names,
        split=split,
        include_difficult=include_difficult,
        encoding=encoding,
        verbose=verbose,
    )


def read_like(
    like: Precedent | None,
    source: StrPath | Any,
    *,
    label_names: Sequence[str] | StrPath | None = None,
    split: str | None = None,
    include_difficult: bool = False,
    encoding: str | None = None,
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
    if root is None and (split is not None or include_difficult):
        raise ValueError(
            f"{option('split')} and {option('include_difficult')} are for VOC folders."
        )
    read = read_input_table if has_inputs else read_table_labels
    with reading_as(encoding):
        if is_frame or is_table(path):
            (table,) = (
                [read_dataframe(source, path)] if is_frame else read_tables(path, choices, None)
            )
            labels = read(*with_tag_range_joined(table, choices), like)
        elif given := [name for name in _FOR_TABLES if getattr(choices, name) is not None]:
            raise ValueError(f"Options such as {option(given[0])} are for tables.")
        elif root is not None:
            labels = read_voc(path, root, split, include_difficult)
        elif path.is_dir():
            raise IsADirectoryError(f"{path} is a folder, but not PASCAL VOC's. Give a label file.")
        else:
            labels = read_coco(path)
        if label_names is not None:
            labels = _renamed(labels, label_names, path)
    if choices.has_one_class:
        check_one_class(labels.y, labels.ids, path)
    tell(f"{path}: {labels}", verbose)
    return labels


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
    return not (path.is_dir() or find_voc_root(path) or format_of(path) == "coco")


def _renamed(labels: Labels, source: Sequence[str] | StrPath, path: Path) -> Labels:
    if isinstance(source, str | os.PathLike):
        source = [line.strip() for _, line in filled_lines(existing(source))]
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
    naming = labels._naming._replace(has_names=True, has_order=True)
    return replace(labels, names=names, y=y, _naming=naming)
