"""The formats that predictions are written in."""

import csv
import json
import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import TextIO

import numpy as np

from fmeasure_keras._messages import listing, printable, quoted, warn


class Writer:
    """Writes JSON Lines. `are_files` says that the ids are paths."""

    def __init__(self, file: TextIO, names: Sequence[str], are_files: bool) -> None:
        self._file = file
        self._names = names
        self._are_files = are_files
        self._start()

    def write(self, ids: Sequence[str], labels: np.ndarray, expected_f: np.ndarray | None) -> None:
        for row, id_ in enumerate(ids):
            tags = [self._names[index] for index in np.flatnonzero(labels[row]).tolist()]
            self._write_row(
                id_, tags, None if expected_f is None else round(float(expected_f[row]), 6)
            )

    def _start(self) -> None:
        pass

    def _write_row(self, id_: str, tags: list[str], expected_f: float | None) -> None:
        row = {"id": id_, "labels": tags, "expected_f": expected_f}
        print(json.dumps(row, ensure_ascii=False), file=self._file)

    def _write_cells(self, *cells: str) -> None:
        csv.writer(self._file, lineterminator="\n").writerow(map(_as_text, cells))


class _CSVWriter(Writer):
    def _start(self) -> None:
        self._write_cells("id", "labels", "expected_f")

    def _write_row(self, id_: str, tags: list[str], expected_f: float | None) -> None:
        # A JSON list holds any name exactly, and is neither date nor formula to a spreadsheet.
        score = "" if expected_f is None else f"{expected_f:.6f}"
        self._write_cells(id_, json.dumps(tags, ensure_ascii=False), score)


class _KaggleWriter(Writer):
    def _start(self) -> None:
        if spaced := [name for name in self._names if name.split() != [name]]:
            raise ValueError(
                f"Kaggle's format puts spaces between labels, so it cannot hold {listing(spaced)}. "
                "Choose csv or jsonl."
            )
        self._write_cells("image_name", "tags")
        self._last_stem = PurePosixPath()

    def _write_row(self, id_: str, tags: list[str], expected_f: float | None) -> None:
        if not self._are_files:
            self._write_cells(id_, " ".join(tags))
            return
        stem = PurePosixPath(id_).with_suffix("")
        if stem == self._last_stem:
            warn(f"{quoted(id_)} has no row, since the file before it has the same name.")
        else:
            self._write_cells(stem.name, " ".join(tags))
        self._last_stem = stem


WRITERS = {"csv": _CSVWriter, "jsonl": Writer, "kaggle": _KaggleWriter}


def _as_text(cell: str) -> str:
    """Escape what a terminal would obey, and mark what a spreadsheet would run as a formula."""
    cell = printable(cell)
    return f"'{cell}" if re.match(r"\s*[=+@-]", cell) and not re.fullmatch(r"-\d+", cell) else cell
