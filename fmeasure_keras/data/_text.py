"""Opening text files."""

import codecs
import unicodedata
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

from fmeasure_keras._messages import listing

_BLOCK = 2**20


def open_text(path: Path) -> TextIO:
    """Open UTF-8, UTF-16 or Windows-1252 text, with every line ending read as a newline."""
    with path.open("rb") as file:
        start = file.read(_BLOCK)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    else:
        encodings = ["utf-8-sig"] if start.startswith(codecs.BOM_UTF8) else ["utf-8", "cp1252"]
    for encoding in encodings:
        try:
            with path.open(encoding=encoding) as text:
                if not any("\0" in block for block in iter(lambda: text.read(_BLOCK), "")):
                    return path.open(encoding=encoding)
        except UnicodeError:
            continue
    raise ValueError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8 text.")


def composed(text: str) -> str:
    """Spell accented letters in one way, since systems differ."""
    return unicodedata.normalize("NFC", text)


def check_distinct(values: Iterable[str], what: str, path: Path | str) -> None:
    if repeated := [value for value, count in Counter(values).items() if count > 1]:
        raise ValueError(f"{path} repeats {what}: {listing(repeated)}.")
