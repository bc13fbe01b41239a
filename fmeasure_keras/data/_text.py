"""What the readers of text files share."""

import codecs
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path


def read_text(path: Path) -> str:
    """Return a UTF-8 or UTF-16 file's text, with every line ending as a newline."""
    with path.open("rb") as file:
        is_utf16 = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    try:
        return path.read_text("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeError as error:
        raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def check_distinct(values: Iterable[str], what: str, path: Path) -> None:
    if repeated := [value for value, count in Counter(values).items() if count > 1]:
        raise ValueError(f"{path} repeats {what}: {listing(repeated)}.")


def listing(values: Sequence[str], limit: int = 5) -> str:
    """Quote the first few values for an error message."""
    shown = ", ".join(repr(str(value)) for value in values[:limit])
    return shown if len(values) <= limit else f"{shown} and {len(values) - limit} more"
