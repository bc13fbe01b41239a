"""Which format a file has: by its suffix, or else by its first lines."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from fmeasure_keras.data._text import ASK_FOR_ENCODING, NotTextError, first_lines, unpacked_name
from fmeasure_keras.data.formats._arff import read_arff
from fmeasure_keras.data.formats._arrays import read_array
from fmeasure_keras.data.formats._delimited import read_delimited
from fmeasure_keras.data.formats._labelled_lines import (
    is_fasttext,
    is_libsvm,
    read_fasttext,
    read_libsvm,
)
from fmeasure_keras.data.formats._records import read_json_array, read_json_lines, read_parquet
from fmeasure_keras.data.formats._sheets import read_sheet
from fmeasure_keras.data.tables._grids import MisshapenError
from fmeasure_keras.data.tables._table import Choices, Table

_READERS: dict[str, Callable[[Path, Choices, int | None], Iterator[Table]]] = {
    "delimited": read_delimited,
    "arff": read_arff,
    "array": read_array,
    "fasttext": read_fasttext,
    "json array": read_json_array,
    "json lines": read_json_lines,
    "libsvm": read_libsvm,
    "parquet": read_parquet,
    "sheet": read_sheet,
}
_BY_SUFFIX = {
    **dict.fromkeys((".csv", ".tsv"), "delimited"),
    ".arff": "arff",
    ".npy": "array",
    **dict.fromkeys((".jsonl", ".ndjson"), "json lines"),
    **dict.fromkeys((".svm", ".libsvm", ".svmlight"), "libsvm"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm"), "sheet"),
}
# Their lines might pass for a table's.
_OTHER_TEXT = re.compile(r"\.(xml|html?|ya?ml|toml|ini|md|sql|rtf|tex|pdf|conllu?|vw|mtx|geojson)")
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_SAMPLE_LINES = 50


def format_of(path: Path) -> str:
    """Return `"coco"`, or a key of `_READERS`."""
    suffix = unpacked_name(path).suffix.lower()
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    if _OTHER_TEXT.fullmatch(suffix):
        raise _unsupported(path)
    try:
        lines = first_lines(path, 2 if suffix == ".json" else _SAMPLE_LINES)
    except NotTextError:
        raise _unsupported(path, advice=ASK_FOR_ENCODING) from None
    if all(line.lstrip().startswith('{"') and line.rstrip().endswith("}") for line in lines[:2]):
        return "coco" if suffix == ".json" and len(lines) == 1 else "json lines"
    if suffix == ".json":
        return "json array" if lines[0].lstrip().startswith("[") else "coco"
    if any(line.lower().startswith("@relation ") for line in lines):
        return "arff"
    if lines[0].lower().startswith(("<?xml", "<!doctype", "<html")):
        raise _unsupported(path)
    if is_fasttext(lines):
        return "fasttext"
    return "libsvm" if is_libsvm(lines) else "delimited"


def read_tables(path: Path, choices: Choices, block_rows: int | None) -> Iterator[Table]:
    """Yield a file's table in blocks of rows, or whole if `block_rows` is None."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give a file.")
    if (name := format_of(path)) == "coco":
        raise ValueError(f"{path} is no table, so it is unsupported here. Save it as JSON Lines.")
    try:
        yield from _READERS[name](path, choices, block_rows)
    except NotTextError:
        raise _unsupported(path, "is not text, and its format", ASK_FOR_ENCODING) from None
    except MisshapenError as error:
        if unpacked_name(path).suffix.lower() in _TABLE_SUFFIXES:
            raise
        raise _unsupported(path, f"is no table ({error.fault}), and its format") from None


def _unsupported(path: Path, subject: str = "has a format that", advice: str = "") -> ValueError:
    return ValueError(
        f"{path} {subject} is unsupported. These are read: CSV, TSV, .xlsx, .parquet, JSON Lines, "
        "JSON arrays, ARFF, LIBSVM, fastText, .npy, COCO's .json and PASCAL VOC folders. "
        f"{advice}".strip()
    )
