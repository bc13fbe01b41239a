"""LIBSVM's and fastText's files, in which each line brings its own labels."""

import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fmeasure_keras._utils.messages import quoted, summary_of
from fmeasure_keras.data.formats._files import File, in_blocks
from fmeasure_keras.data.tables._features import LARGEST
from fmeasure_keras.data.tables._options import Options
from fmeasure_keras.data.tables._table import Table

_PREFIX = "__label__"
_LABEL = re.compile(rf"(?<!\S){_PREFIX}(\S+)\s*")
_LIBSVM_ROW = re.compile(r"([-+\d.,]+\s+)?(qid:\d+\s+)?(\d+:[-+\w.]+(\s+|$))+(#.*)?")
# The Extreme Classification Repository starts with the numbers of rows, features and labels.
_SIZES = re.compile(r"\d+ \d+ \d+")
_MOST_FEATURES = 5_000_000


def is_fasttext(lines: list[str]) -> bool:
    return 2 * sum(bool(_LABEL.search(line)) for line in lines) > len(lines)


def is_libsvm(lines: list[str]) -> bool:
    rows = [line.strip() for line in lines if line[0] != "#" and not _SIZES.fullmatch(line.strip())]
    return 2 * sum(bool(_LIBSVM_ROW.fullmatch(row)) for row in rows) > len(rows)


def read_fasttext(file: File, options: Options, block_rows: int | None) -> Iterator[Table]:
    stated = {"id_column": "none", "tag_column": 1, "tag_separator": "space", "text_column": 2}
    for block in in_blocks(file.filled_lines(), block_rows, file.path):
        labels = [" ".join(_LABEL.findall(line)) for _, line in block]
        texts = [_LABEL.sub("", line).strip() for _, line in block]
        columns = {0: labels, 1: texts}
        yield Table(file.path, ["labels", "text"], columns, [*dict(block)], stated=stated)


def read_libsvm(file: File, options: Options, block_rows: int | None) -> Iterator[Table]:
    """Features are named by their indices as written, whether those count from 0 or 1."""
    from scipy import sparse

    path = file.path
    rows = ((number, line) for number, line in file.filled_lines() if line.lstrip()[0] != "#")
    first = [row for row in itertools.islice(rows, 1) if not _SIZES.fullmatch(row[1].strip())]
    for block in in_blocks(itertools.chain(first, rows), block_rows, path):
        x, labels = _parse(block, path)
        indices = np.unique(x.indices)
        if block_rows is None:
            indices = np.arange(indices.min(initial=1), x.shape[1])
        yield Table(
            path,
            ["labels", *map(str, indices.tolist())],
            {0: [",".join(str(label).removesuffix(".0") for label in row) for row in labels]},
            [number for number, _ in block],
            sparse.hstack([sparse.csr_array((len(block), 1)), x[:, indices]], "csc", "float32"),
            omits_zeros=True,
            stated={"id_column": "none", "tag_column": "labels"},
        )


def _parse(block: list[tuple[int, str]], path: Path) -> tuple[Any, Any]:
    from sklearn.datasets import load_svmlight_file

    content = io.BytesIO("\n".join(line for _, line in block).encode())
    try:
        x, labels = load_svmlight_file(content, multilabel=True, zero_based=True)
        if x.shape[1] > _MOST_FEATURES:
            raise ValueError(f"The limit on an index is {_MOST_FEATURES - 1:,}")
        if (is_infinite := np.abs(x.data) > LARGEST).any():
            raise ValueError(f"Feature {x.indices[is_infinite.argmax()]} is not a finite number")
    except (ValueError, OverflowError) as error:
        if len(block) > 1:
            # The library does not say where the fault is.
            _parse(block[: len(block) // 2], path)
            _parse(block[len(block) // 2 :], path)
        number, line = block[0]
        raise ValueError(
            f"{path}, line {number}: {quoted(line)} is not LIBSVM's `label,label index:value ...`. "
            f"{summary_of(error).rstrip('.')}."
        ) from None
    return x, labels
