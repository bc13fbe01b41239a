"""Opening files, which may be compressed, as bytes or as text."""

import bz2
import gzip
import io
import itertools
import lzma
import unicodedata
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from fmeasure_keras._messages import listing, summary_of

_BLOCK = 2**18
# Nearly any bytes are valid in the last, so the first that fits is taken.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_DAMAGE = (EOFError, OSError, lzma.LZMAError, zipfile.BadZipFile, zlib.error, NotImplementedError)


def _only_member(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        files = [
            x for x in archive.infolist() if not x.is_dir() and Path(x.filename).name[0] != "."
        ]
        if len(files) != 1 or files[0].flag_bits & 1:
            raise ValueError(f"{path} must hold one file, with no password. Unzip it first.")
        return archive.open(files[0])


# By suffix, how such a file starts and what opens it.
_UNPACKERS: dict[str, tuple[bytes, Callable[[Path], Any]]] = {
    ".gz": (b"\x1f\x8b", gzip.open),
    ".bz2": (b"BZ", bz2.open),
    ".xz": (b"\xfd7", lzma.open),
    ".zip": (b"PK", _only_member),
}


@contextmanager
def open_bytes(path: Path) -> Iterator[Any]:
    start, unpack = _UNPACKERS.get(path.suffix.lower(), (b"", None))
    with path.open("rb") as file:
        # A browser may unpack a download and keep its name.
        unpack = unpack if file.read(len(start)) == start else None
    try:
        with unpack(path) if unpack else path.open("rb") as file:
            yield file
    except _DAMAGE as error:
        if unpack is None or getattr(error, "errno", None):
            raise
        raise ValueError(f"{path} cannot be unpacked: {summary_of(error)}.") from error


def unpacked_name(path: Path) -> Path:
    """Return the path that a compressed file's content would have, or else the file's own."""
    if path.suffix.lower() == ".zip":
        with open_bytes(path) as file:
            return path.with_name(Path(file.name).name)
    return path.with_suffix("") if path.suffix.lower() in _UNPACKERS else path


class NotTextError(ValueError):
    """A file that must be text is not."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is not text, and its format is unsupported.")


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open UTF-8, UTF-16 or Windows-1252 text, with every line ending read as a newline."""
    from charset_normalizer import from_bytes

    with open_bytes(path) as file:
        # Labels and ids are not prose, so no encoding may be ruled out for looking odd.
        fits = from_bytes(_telling_block(file), cp_isolation=_ENCODINGS, threshold=float("inf"))
        fit = min(fits, key=lambda fit: _ENCODINGS.index(fit.encoding), default=None)
        if fit is None or "\0" in str(fit):
            raise NotTextError(path)
        file.seek(0)
        try:
            yield io.TextIOWrapper(file, fit.encoding.replace("utf_8", "utf_8_sig"))
        except UnicodeDecodeError as error:
            raise ValueError(f"{path} is cut short, or mixes encodings: {error}.") from error


def filled_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield each line that is not blank, with its number."""
    with open_text(path) as file:
        for number, line in enumerate(file, start=1):
            if "\0" in line:
                raise NotTextError(path)
            if not line.isspace():
                yield number, line.removesuffix("\n")


def first_lines(path: Path, count: int) -> list[str]:
    if lines := [line for _, line in itertools.islice(filled_lines(path), count)]:
        return lines
    raise ValueError(f"{path} has no rows.")


def _telling_block(file: Any) -> bytes:
    """Return the first block that is more than ASCII, so that a large file is never held whole."""
    while block := file.read(_BLOCK):
        if not block.isascii() or b"\0" in block:
            # It must not end within a letter.
            while not block[-1:].isascii() and (more := file.read(2)):
                block += more
            return block
    return b""


def composed(text: str) -> str:
    """Spell accented letters in one way, since systems differ."""
    return unicodedata.normalize("NFC", text)


def check_distinct(values: Iterable[str], what: str, path: Path | str) -> None:
    if repeated := [value for value, count in Counter(values).items() if count > 1]:
        raise ValueError(f"{path} repeats {what}: {listing(repeated)}.")
