"""Opening files, which may be compressed, as bytes, as text or as XML."""

import bz2
import functools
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
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from defusedxml import DefusedXmlException, ElementTree

from fmeasure_keras._utils.messages import listing, option, summary_of, warn

ASK_FOR_ENCODING = f"If it is text in another encoding, name that with {option('encoding')}."

_BLOCK = 2**18
_MB = 10**6
_LONGEST_LINE = 40 * _MB
# A compressed file may grow to the larger of these.
_MOST_UNPACKED = 500 * _MB
_MOST_GROWTH = 200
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
        super().__init__(f"{path} is not text, and its format is unsupported. {ASK_FOR_ENCODING}")


class _Decoding(NamedTuple):
    """The encoding that a user stated, or else the files for which one was assumed."""

    stated: str | None
    assumed_for: set[str]


_decoding: ContextVar[_Decoding | None] = ContextVar("decoding", default=None)


@contextmanager
def reading_as(encoding: str | None) -> Iterator[None]:
    """Set the encoding of every file that is not Unicode, or else warn once of them all.

    A reader opens its file several times, and may open others, such as a list of label names.
    """
    if encoding is None and _decoding.get():
        yield
        return
    decoding = _Decoding(None if encoding is None else _checked_encoding(encoding), set())
    token = _decoding.set(decoding)
    try:
        yield
    finally:
        _decoding.reset(token)
        if decoding.assumed_for:
            warn(
                f"Text that is not Unicode is read as Windows-1252 (cp1252), in "
                f"{listing(sorted(decoding.assumed_for))}. Confirm that or name another with "
                f"{option('encoding')}. If a file mixes encodings, save all its parts as UTF-8."
            )


def _checked_encoding(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except (LookupError, TypeError):
        raise ValueError(
            f"{option('encoding')} must name one, such as 'cp1251' or 'gbk'. Received: {encoding=}"
        ) from None
    return encoding


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open text, with every line ending read as a newline."""
    status = path.stat()
    _check_size(path, status.st_size, status.st_mtime_ns)
    with open_bytes(path) as file:
        encoding = _encoding_of(path, _telling_block(file))
        file.seek(0)
        try:
            yield io.TextIOWrapper(file, encoding.replace("utf_8", "utf_8_sig"))
        except UnicodeError as error:
            raise ValueError(
                f"{path} is cut short, or mixes encodings: {error}. {ASK_FOR_ENCODING}"
            ) from error


def _encoding_of(path: Path, block: bytes) -> str:
    from charset_normalizer import from_bytes

    # Labels and ids are not prose, so no encoding may be ruled out for looking odd.
    fits = from_bytes(block, cp_isolation=_ENCODINGS, threshold=float("inf"))
    fit = min(fits, key=lambda fit: _ENCODINGS.index(fit.encoding), default=None)
    if fit is not None and "\0" in str(fit):
        fit = None
    decoding = _decoding.get() or _Decoding(None, set())
    is_unicode = fit is not None and fit.encoding != "cp1252" and not block.isascii()
    # One option serves all of a command's files, and some of them may be Unicode.
    if decoding.stated and not is_unicode:
        return decoding.stated
    if fit is None:
        raise NotTextError(path)
    if fit.encoding == "cp1252" and not block.isascii():
        decoding.assumed_for.add(str(path))
    return fit.encoding


@functools.lru_cache(maxsize=8)
def _check_size(path: Path, size: int, changed: int) -> None:
    """Refuse what would fill the memory, without holding it. `changed` keys the cache."""
    if size <= _LONGEST_LINE and path.suffix.lower() not in _UNPACKERS:
        return
    most = max(_MOST_UNPACKED, _MOST_GROWTH * size)
    # A whole data set may be one line of JSON.
    longest = most if unpacked_name(path).suffix.lower() == ".json" else _LONGEST_LINE
    total = 0
    line = 0
    with open_bytes(path) as file:
        while block := file.read(_BLOCK):
            total += len(block)
            last_break = max(block.rfind(b"\n"), block.rfind(b"\r"))
            line = line + len(block) if last_break < 0 else len(block) - last_break
            if total > most:
                raise ValueError(
                    f"{path} unpacks to more than {most // _MB:,} MB, the limit for a file of its "
                    "size. If that is right, unpack it first."
                )
            if line > longest:
                raise ValueError(f"{path} has a line past the limit of {longest // _MB:,} MB.")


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


def read_xml(path: Path) -> Any:
    """Return the root element. The text is decoded first, as editors leave declarations stale."""
    with open_text(path) as file:
        text = file.read().lstrip()
    try:
        return ElementTree.fromstring(text)
    except DefusedXmlException as error:
        raise ValueError(
            f"{path} declares XML entities, which are not expanded. Remove them."
        ) from error
    except ElementTree.ParseError as error:
        raise ValueError(f"{path} is not valid XML: {error}.") from error
