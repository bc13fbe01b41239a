"""Reading a file of labels: its table, then its `Schema`, and then its rows."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from fmeasure_keras._utils.files import StrPath, without_folders
from fmeasure_keras._utils.messages import tell
from fmeasure_keras.data._doubts import one_error
from fmeasure_keras.data._labels import Labels
from fmeasure_keras.data.formats._choice import existing, read_table
from fmeasure_keras.data.formats._files import read_lines
from fmeasure_keras.data.inference._ids import has_images
from fmeasure_keras.data.inference._roles import infer
from fmeasure_keras.data.tables._options import Column, Options
from fmeasure_keras.data.tables._table_labels import labels_of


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
    be read in two ways, one error names each doubt and the option that settles it. A column is
    given by its heading, or by its number from 1.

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
        positive_label: The class to detect, such as `sick` in a column of `sick` and `well`.
            The result has that one label.
        group_column: The column that says which rows belong together, for `compare`.
            `"none"` says that no column does.
        text_column: The column of free text, which is then the input in place of any features.
        unknown_labels: What to do with -1, blanks and N/A beside 0. `"absent"` reads them as 0,
            `"drop"` leaves their rows out, and `"keep"` holds them as -1, for `ignore_label=-1`.
        label_names: All the labels in the order wanted, or a file with one a line. Where the data
            numbers its labels from 0, these are their names.
        split: VOC's split. `None` means `"trainval"`, or else `"train"`.
        include_difficult: Whether a VOC label counts if all its instances are marked difficult.
        encoding: The encoding of any file that is not Unicode, such as `"cp1251"` or `"gbk"`.
        verbose: Whether to print what was understood, on standard error.

    Returns:
        The `Labels`, with rows in file order.

    Example:
        >>> labels = fk.data.read_labels("labels.csv")  # With the headings id,red,green,blue
        >>> labels.names, labels.y.shape
        (['red', 'green', 'blue'], (40, 3))
    """
    options = options_of(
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
    )
    with one_error():
        table = read_table(path, options)
        rows = labels_of(table, infer(table, options))
        if not has_images(table, rows.schema.id):
            # Their faults belong in the same error.
            _ = rows.features
    tell(f"{table.path}: {rows}", verbose)
    return Labels([*map(str, rows.ids)], rows.names, rows.dense_y(), _rows=rows)


def options_of(label_names: Sequence[str] | StrPath | None = None, **options: Any) -> Options:
    """Check the arguments of `read_labels`, and read any file of label names."""
    if isinstance(label_names, str | os.PathLike):
        lines = read_lines(existing(label_names), Options(**options).encoding)
        label_names = [line.strip() for _, line in lines]
    return Options(label_names=label_names and [*map(str, label_names)], **options)


def shareable(read_options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options as a report may hold them. Only one can be a path."""
    return {k: without_folders(x) if k == "label_names" else x for k, x in read_options.items()}
