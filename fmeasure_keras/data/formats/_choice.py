"""Which reader a file needs: by its suffix, or else by its first lines."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from fmeasure_keras._utils.messages import option
from fmeasure_keras.data.formats import _labelled_lines, _objects, _records
from fmeasure_keras.data.formats._arff import read_arff
from fmeasure_keras.data.formats._arrays import read_array
from fmeasure_keras.data.formats._delimited import read_delimited
from fmeasure_keras.data.formats._files import UNSUPPORTED, File, open_file
from fmeasure_keras.data.formats._sheets import read_sheet
from fmeasure_keras.data.tables._options import Options
from fmeasure_keras.data.tables._table import Table

# It yields blocks of so many rows, or with None one table of them all.
Reader = Callable[[File, Options, int | None], Iterator[Table]]

_BY_SUFFIX: dict[str, Reader] = {
    **dict.fromkeys((".csv", ".tsv"), read_delimited),
    ".arff": read_arff,
    ".npy": read_array,
    **dict.fromkeys((".jsonl", ".ndjson"), _records.read_json_lines),
    **dict.fromkeys((".svm", ".libsvm", ".svmlight"), _labelled_lines.read_libsvm),
    **dict.fromkeys((".parquet", ".pq"), _records.read_parquet),
    **dict.fromkeys((".xlsx", ".xlsm"), read_sheet),
}
# Their lines might pass for a table's.
_OTHER_TEXT = re.compile(r"\.(xml|html?|ya?ml|toml|ini|md|sql|rtf|tex|pdf|conllu?|vw|mtx|geojson)")
_MARKUP = re.compile(r"<(\?xml|!doctype|html)", re.IGNORECASE)


def read_table(source: Any, options: Options) -> Table:
    """Read a file, a VOC folder or a DataFrame."""
    is_frame = hasattr(source, "iloc") and hasattr(source, "columns")
    if not (is_frame or isinstance(source, str | os.PathLike)):
        raise TypeError(f"Data must be a path, a DataFrame or `Labels`. Received: {type(source)}")
    root = None if is_frame else _objects.find_voc_root(existing(source))
    if root is not None:
        return _objects.read_voc(existing(source), root, options)
    if options.split is not None or options.include_difficult:
        raise ValueError(
            f"{option('split')} and {option('include_difficult')} are for VOC folders."
        )
    if is_frame:
        return _records.read_dataframe(source)
    (table,) = read_blocks(existing(source), options, None)
    return table


def read_blocks(path: Path, options: Options, block_rows: int | None) -> Iterator[Table]:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder, but not PASCAL VOC's. Give a file.")
    with open_file(path, options.encoding) as file:
        yield from reader_of(file)(file, options, block_rows)


def existing(source: str | os.PathLike[str]) -> Path:
    if not (path := Path(source).expanduser()).exists():
        raise FileNotFoundError(f"{os.fspath(source)} does not exist.")
    return path


def reader_of(file: File) -> Reader:
    if file.suffix in _BY_SUFFIX:
        return _BY_SUFFIX[file.suffix]
    if _OTHER_TEXT.fullmatch(file.suffix) or _MARKUP.match(file.sample[0]):
        raise ValueError(f"{file.path} {UNSUPPORTED}")
    lines = file.sample
    are_objects = all(x.lstrip().startswith('{"') and x.rstrip().endswith("}") for x in lines[:2])
    if are_objects and (len(lines) > 1 or file.suffix != ".json"):
        return _records.read_json_lines
    if file.suffix == ".json":
        return _records.read_json_array if lines[0].lstrip()[0] == "[" else _objects.read_coco
    if any(line.lower().startswith("@relation ") for line in lines):
        return read_arff
    if _labelled_lines.is_fasttext(lines):
        return _labelled_lines.read_fasttext
    return _labelled_lines.read_libsvm if _labelled_lines.is_libsvm(lines) else read_delimited
