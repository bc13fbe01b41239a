"""Opening a file once, which may be compressed, for its bytes, its lines or its XML."""

import bz2
import codecs
import functools
import gzip
import io
import itertools
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from defusedxml import DefusedXmlException, ElementTree

from fmeasure_keras._utils.messages import option, summary_of
from fmeasure_keras.data._doubts import doubt, typed

UNSUPPORTED = (
    "has a format that is unsupported. These are read: CSV, TSV, .xlsx, .parquet, JSON Lines, JSON "
    "arrays, ARFF, LIBSVM, fastText, .npy, COCO's .json and PASCAL VOC folders."
)
SAMPLE_LINES = 500
Lines = Iterator[tuple[int, str]]

_Row = TypeVar("_Row")
_MB = 10**6
_LONGEST_LINE = 40 * _MB
# A compressed file may grow to the larger of these.
_MOST_UNPACKED = 500 * _MB
_MOST_GROWTH = 200
_DAMAGE = (EOFError, OSError, lzma.LZMAError, zipfile.BadZipFile, zlib.error, NotImplementedError)
_UNDECODED = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class File:
    """An open file. Its lines can be taken once, before or after a look at `sample`."""

    path: Path
    name: Path  # That of its content, which differs if it is compressed
    stream: Any  # Buffered bytes
    encoding: str | None

    @property
    def suffix(self) -> str:
        return self.name.suffix.lower()

    @property
    def sample(self) -> list[str]:
        """The first lines that are not blank."""
        if lines := [line.removesuffix("\n") for _, line in self._start if not line.isspace()]:
            return lines
        raise ValueError(f"{self.path} has no rows.")

    def lines(self) -> Lines:
        return itertools.chain(self._start, self._rest)

    def filled_lines(self) -> Lines:
        return ((n, line.removesuffix("\n")) for n, line in self.lines() if not line.isspace())

    @functools.cached_property
    def _start(self) -> list[tuple[int, str]]:
        return list(itertools.islice(self._rest, SAMPLE_LINES))

    @functools.cached_property
    def _rest(self) -> Lines:
        # A whole data set may be one line of JSON.
        limit = -1 if self.suffix == ".json" else _LONGEST_LINE
        with io.TextIOWrapper(self.stream, self._codec(), "surrogateescape") as text:
            for number, line in enumerate(iter(lambda: text.readline(limit), ""), start=1):
                if len(line) == limit:
                    raise ValueError(f"{self.path} has a line past the limit of {limit // _MB} MB.")
                if "\0" in line:
                    raise ValueError(f"{self.path} is not text, and {UNSUPPORTED}")
                if not line.isascii() and _UNDECODED.search(line):
                    self._doubt_encoding(number)
                yield number, line

    def _codec(self) -> str:
        start = self.stream.peek()
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return "utf-16"
        if b"\0" in start and not self.encoding:
            raise ValueError(f"{self.path} is not text, and {UNSUPPORTED}")
        # One option serves all of a command's files, and some of them may be UTF-8.
        is_utf_8 = not start.isascii() and "\ufffd" not in start.decode(errors="replace")[:-1]
        return "utf-8-sig" if is_utf_8 or not self.encoding else self.encoding

    def _doubt_encoding(self, number: int) -> None:
        advice = f"For a Western file from Excel, give {typed('encoding', 'cp1252')}"
        if self.encoding:
            advice = f"Check {option('encoding')}, and that the file does not mix two"
        problem = f"{self.path}, line {number} is not in the encoding {self.encoding or 'UTF-8'}"
        doubt(f"{problem}. {advice}.", topic="encoding")


def _only_member(stream: Any) -> Any:
    archive = zipfile.ZipFile(stream)
    files = [x for x in archive.infolist() if not x.is_dir() and Path(x.filename).name[0] != "."]
    if len(files) != 1 or files[0].flag_bits & 1:
        raise ValueError(f"{stream.name} must hold one file, with no password. Unzip it first.")
    return archive.open(files[0])


# By suffix, how such a file starts and what opens it.
_UNPACKERS: dict[str, tuple[bytes, Callable[[Any], Any]]] = {
    ".gz": (b"\x1f\x8b", gzip.open),
    ".bz2": (b"BZ", bz2.open),
    ".xz": (b"\xfd7", lzma.open),
    ".zip": (b"PK", _only_member),
}


@contextmanager
def open_file(path: Path, encoding: str | None) -> Iterator[File]:
    start, unpack = _UNPACKERS.get(path.suffix.lower(), (b"", None))
    name = path.with_suffix("") if unpack else path
    with io.BufferedReader(io.FileIO(path), _MB) as stream:
        # A browser may unpack a download and keep its name.
        unpack = unpack if stream.peek().startswith(start) else None
        try:
            content = unpack(stream) if unpack else stream
            if unpack:
                name = path.with_name(Path(content.name).name) if unpack is _only_member else name
                _check_growth(content, path)
            yield File(path, name, io.BufferedReader(content, _MB) if unpack else stream, encoding)
        except UnicodeError as error:
            raise ValueError(
                f"{path} is cut short, or needs another {option('encoding')}: {error}."
            ) from None
        except _DAMAGE as error:
            if unpack is None or getattr(error, "errno", None):
                raise
            raise ValueError(f"{path} cannot be unpacked: {summary_of(error)}.") from error


def _check_growth(content: Any, path: Path) -> None:
    """Refuse what would fill the memory, without holding it."""
    most = max(_MOST_UNPACKED, _MOST_GROWTH * path.stat().st_size)
    if content.seek(most + 1) > most:
        raise ValueError(
            f"{path} unpacks to more than {most // _MB:,} MB, the limit for a file of its size. If "
            "that is right, unpack it first."
        )
    content.seek(0)


def in_blocks(rows: Iterator[_Row], size: int | None, path: Path) -> Iterator[list[_Row]]:
    """Yield so many rows at a time, or with None all of them."""
    if not (block := list(itertools.islice(rows, size))):
        raise ValueError(f"{path} has no rows.")
    while block:
        yield block
        block = list(itertools.islice(rows, size))


def read_lines(path: Path, encoding: str | None) -> list[tuple[int, str]]:
    """Return each line that is not blank, with its number."""
    with open_file(path, encoding) as file:
        return list(file.filled_lines())


def read_xml(path: Path, encoding: str | None) -> Any:
    """Return the root element. The text is decoded first, as editors leave declarations stale."""
    with open_file(path, encoding) as file:
        text = "".join(line for _, line in file.lines()).lstrip()
    try:
        return ElementTree.fromstring(text)
    except DefusedXmlException:
        raise ValueError(f"{path} declares XML entities, which are not expanded.") from None
    except ElementTree.ParseError as error:
        raise ValueError(f"{path} is not valid XML: {error}.") from error
