"""The choice of reader for a file."""

from pathlib import Path

from fmeasure_keras._files import StrPath
from fmeasure_keras.data._arff import read_arff
from fmeasure_keras.data._labels import Features, Labels
from fmeasure_keras.data._table import read_table


def read_labels(path: StrPath) -> Labels:
    """Read the labels of a table, or of a Mulan ARFF file.

    Args:
        path: A table with a header, an id in the first column, and a column of 0 and 1 for each
            label; or an `.arff` file, with the XML file that names its labels beside it.

    Returns:
        An object with `ids`, `names` and multi-hot `y`, with rows in file order.
    """
    return read_file(path)[0]


def read_file(path: StrPath) -> tuple[Labels, Features | None]:
    path = Path(path)
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give a label table or an .arff file.")
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist.")
    return read_arff(path) if path.suffix.lower() == ".arff" else (read_table(path), None)
