"""The formats in which predicted labels are written."""

import csv
import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any, NamedTuple, TextIO

import numpy as np

from fmeasure_keras._utils.messages import listing, option, spreadsheet_text, warn

# How every row of CSV or JSON Lines starts.
PREDICTED_HEADINGS = ["id", "labels", "expected_f"]

_KAGGLE_HEADINGS = ("image_name", "tags")
# Such as a video's id. Without brackets, spaces or operators, it can call nothing.
_HARMLESS_ID = re.compile(r"[+@-][\w./-]*")


class Layout(NamedTuple):
    """What a file of predictions is to hold."""

    names: Sequence[str]
    has_classes: bool
    has_probabilities: bool = False
    ids_are_paths: bool = False
    headings: Sequence[str] | None = None


class _Row(NamedTuple):
    id: str
    tags: list[str]
    expected_f: float | None
    probabilities: list[str]  # With the digits that give each float32 back


def check_layout(format: str, probabilities: bool, headings: Sequence[str] | None) -> None:
    if format == "kaggle" and probabilities:
        raise ValueError(
            f"Kaggle's format has two columns. For {option('probabilities')}, choose csv or jsonl."
        )
    if headings is None:
        return
    if format != "kaggle":
        raise ValueError(f"{option('headings')} are for the {option('format')} 'kaggle'.")
    if isinstance(headings, str) or len(headings) != 2 or not all(headings):
        raise ValueError(
            f"{option('headings')} must be the submission's two, such as id,tags. "
            f"Received: {headings=}"
        )


class _Writer:
    """Writes JSON Lines."""

    def __init__(self, file: TextIO, layout: Layout) -> None:
        self._file = file
        self._layout = layout
        self._start()

    def write(
        self,
        ids: Sequence[str],
        labels: np.ndarray,
        marginals: np.ndarray,
        expected_f: np.ndarray | None,
    ) -> None:
        for row, id_ in enumerate(ids):
            tags = [self._layout.names[index] for index in np.flatnonzero(labels[row]).tolist()]
            score = None if expected_f is None else round(float(expected_f[row]), 6)
            probabilities = [*map(str, marginals[row])] if self._layout.has_probabilities else []
            self._write_row(_Row(id_, tags, score, probabilities))

    def finish(self) -> None:
        pass

    def _start(self) -> None:
        pass

    def _write_row(self, row: _Row) -> None:
        cells = (row.id, row.tags, row.expected_f)
        record: dict[str, Any] = dict(zip(PREDICTED_HEADINGS, cells, strict=True))
        if self._layout.has_classes:
            (record["class"],) = row.tags
        if row.probabilities:
            numbers = map(float, row.probabilities)
            record["probabilities"] = dict(zip(self._layout.names, numbers, strict=True))
        print(json.dumps(record, ensure_ascii=False), file=self._file)

    def _write_cells(self, *cells: str) -> None:
        csv.writer(self._file, lineterminator="\n").writerow(cells)


class _CSVWriter(_Writer):
    def _start(self) -> None:
        headings = [*PREDICTED_HEADINGS, *["class"] * self._layout.has_classes]
        if self._layout.has_probabilities:
            headings += [f"prob_{name}" for name in self._layout.names]
        self._write_cells(*map(spreadsheet_text, headings))

    def _write_row(self, row: _Row) -> None:
        # A JSON list holds any name exactly, and is neither date nor formula to a spreadsheet.
        tags = json.dumps(row.tags, ensure_ascii=False)
        score = "" if row.expected_f is None else f"{row.expected_f:.6f}"
        classes = row.tags if self._layout.has_classes else []
        texts = map(spreadsheet_text, (row.id, tags, score, *classes))
        self._write_cells(*texts, *row.probabilities)


class _KaggleWriter(_Writer):
    def _start(self) -> None:
        spaced = [name for name in self._layout.names if name.split() != [name]]
        if spaced and not self._layout.has_classes:
            raise ValueError(
                f"Kaggle's format puts spaces between labels, so it cannot hold {listing(spaced)}. "
                "Choose csv or jsonl."
            )
        self._write_cells(*map(spreadsheet_text, self._layout.headings or _KAGGLE_HEADINGS))
        self._of_images: list[_Row] = []
        self._marked: list[str] = []

    def _write_row(self, row: _Row) -> None:
        if self._layout.ids_are_paths:
            # Only all the names show whether they tell the files apart.
            self._of_images.append(row)
        else:
            self._write_pair(row.id, row.tags)

    def finish(self) -> None:
        stems = [PurePosixPath(row.id).stem for row in self._of_images]
        if shared := [stem for stem, count in Counter(stems).items() if count > 1]:
            warn(f"Several images are named {listing(shared)}, so every id is a whole path.")
        for stem, row in zip(stems, self._of_images, strict=True):
            self._write_pair(row.id if shared else stem, row.tags)
        if self._marked:
            warn(
                f"A spreadsheet or terminal would run the ids {listing(self._marked)}, so they are "
                "marked as text. The format 'jsonl' keeps them as they are."
            )

    def _write_pair(self, id_: str, tags: list[str]) -> None:
        written = id_ if _HARMLESS_ID.fullmatch(id_) else spreadsheet_text(id_)
        if written != id_:
            self._marked.append(id_)
        self._write_cells(written, spreadsheet_text(" ".join(tags)))


WRITERS = {"csv": _CSVWriter, "jsonl": _Writer, "kaggle": _KaggleWriter}
