"""The formats in which predicted labels are written."""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, TextIO

import numpy as np

from fmeasure_keras._utils.arguments import check_choice
from fmeasure_keras._utils.messages import listing, option, spreadsheet_text

# How every row of CSV or JSON Lines starts.
_HEADINGS = ["id", "labels", "expected_f"]

_KAGGLE_HEADINGS = ["image_name", "tags"]
_BY_SUFFIX = {".csv": "csv", ".tsv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_NOT_WRITTEN = (
    *(".arff", ".html", ".json", ".xml", ".npy", ".npz", ".parquet", ".pq", ".feather", ".pkl"),
    *(".ods", ".xls", ".xlsm", ".xlsx", ".h5", ".bz2", ".gz", ".xz", ".zip", ".zst"),
)


class Layout(NamedTuple):
    """What a file of predictions is to hold."""

    names: Sequence[str]
    has_classes: bool
    has_probabilities: bool = False
    ids_are_paths: bool = False
    headings: Sequence[str] | None = None
    delimiter: str = ","


class Prediction(NamedTuple):
    """What a model gave one row."""

    id: str
    tags: list[str]
    expected_f: float | None
    probabilities: list[str]  # With the digits that give each float32 back


def is_from_predict(headings: list[str]) -> bool:
    return headings[: len(_HEADINGS)] == _HEADINGS


def numbers_its_rows(headings: list[str]) -> bool:
    """Whether `predict` wrote these headings, and so may have made the ids up."""
    return is_from_predict(headings) or headings == _KAGGLE_HEADINGS


def choose_format(
    out: Path | None, format: str | None, probabilities: bool, headings: Sequence[str] | None
) -> str:
    suffix = "" if out is None else out.suffix.lower()
    format = check_choice("format", format or _BY_SUFFIX.get(suffix, "csv"), WRITERS)
    written = "jsonl" if format == "jsonl" else "csv"
    if suffix in _NOT_WRITTEN or _BY_SUFFIX.get(suffix, written) != written:
        raise ValueError(f"{out} has the suffix of another format. End its name with .{written}.")
    if format == "kaggle" and probabilities:
        raise ValueError(
            f"Kaggle's format has two columns. For {option('probabilities')}, choose csv or jsonl."
        )
    if headings is not None and format != "kaggle":
        raise ValueError(f"{option('headings')} are for the {option('format')} 'kaggle'.")
    if headings is not None and (
        isinstance(headings, str) or len(headings) != 2 or not all(headings)
    ):
        raise ValueError(f"{option('headings')} must be the submission's two, as in id,tags.")
    return format


def predictions_of(
    layout: Layout,
    ids: Sequence[str],
    labels: np.ndarray,
    marginals: np.ndarray,
    expected_f: np.ndarray | None,
) -> Iterator[Prediction]:
    for row, id_ in enumerate(ids):
        tags = [layout.names[index] for index in np.flatnonzero(labels[row]).tolist()]
        score = None if expected_f is None else round(float(expected_f[row]), 6)
        yield Prediction(
            id_, tags, score, [*map(str, marginals[row])] if layout.has_probabilities else []
        )


def write_cells(file: TextIO, rows: Iterable[Sequence[str]], layout: Layout) -> None:
    writer = csv.writer(file, delimiter=layout.delimiter, lineterminator="\n")
    writer.writerows(map(spreadsheet_text, cells) for cells in rows)


def as_list(tags: Sequence[str]) -> str:
    """A JSON list holds any name exactly, and is neither date nor formula to a spreadsheet."""
    return json.dumps(tags, ensure_ascii=False).replace(";", "\\u003b")


def _write_json_lines(file: TextIO, rows: Iterable[Prediction], layout: Layout) -> None:
    for row in rows:
        record: dict[str, Any] = dict(zip(_HEADINGS, row[:3], strict=True))
        if layout.has_classes:
            (record["class"],) = row.tags
        if row.probabilities:
            record["probabilities"] = dict(
                zip(layout.names, map(float, row.probabilities), strict=True)
            )
        print(json.dumps(record, ensure_ascii=False), file=file)


def _write_csv(file: TextIO, rows: Iterable[Prediction], layout: Layout) -> None:
    def cells_of(row: Prediction) -> list[str]:
        score = "" if row.expected_f is None else f"{row.expected_f:.6f}"
        return [
            row.id,
            as_list(row.tags),
            score,
            *row.tags * layout.has_classes,
            *row.probabilities,
        ]

    headings = [*_HEADINGS, *["class"] * layout.has_classes]
    headings += [f"prob_{name}" for name in layout.names if layout.has_probabilities]
    write_cells(file, [headings], layout)
    write_cells(file, map(cells_of, rows), layout)


def check_separable(layout: Layout, separator: str) -> None:
    if not layout.has_classes and (parted := [name for name in layout.names if separator in name]):
        raise ValueError(
            f"Labels separated by {separator!r} cannot hold {listing(parted)}. Choose csv or jsonl."
        )


def _write_kaggle(file: TextIO, rows: Iterable[Prediction], layout: Layout) -> None:
    check_separable(layout, " ")
    if layout.ids_are_paths:
        # Only all the names show whether they tell the files apart.
        rows = list(rows)
        named = [row._replace(id=PurePosixPath(row.id).stem) for row in rows]
        rows = named if len({row.id for row in named}) == len(rows) else rows
    write_cells(file, [layout.headings or _KAGGLE_HEADINGS], layout)
    write_cells(file, ([row.id, " ".join(row.tags)] for row in rows), layout)


WRITERS = {"csv": _write_csv, "jsonl": _write_json_lines, "kaggle": _write_kaggle}
