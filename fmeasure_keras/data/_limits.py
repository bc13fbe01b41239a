"""Limits on what a file may hold, which are checked before it fills the memory."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from fmeasure_keras._utils.messages import listing

_MOST_LABELS = 100_000
_MOST_ENTRIES = 10**9
_MOST_COLUMNS = 10**6


def check_label_names(names: Sequence[str], source: Path | str) -> None:
    if len(names) > _MOST_LABELS:
        raise ValueError(
            f"{source} has {len(names):,} labels, and the limit is {_MOST_LABELS:,}. "
            "Check that they are labels, and not ids or free text."
        )
    check_distinct(names, "label names", source)


def check_entries(num_rows: int, num_columns: int, what: str, source: Path | str) -> None:
    if num_rows * num_columns > _MOST_ENTRIES:
        raise ValueError(
            f"{source} has {num_rows:,} rows × {num_columns:,} {what} or more, and the limit on "
            f"that product is {_MOST_ENTRIES:,}."
        )


def check_width(width: int, source: Path) -> None:
    if width > _MOST_COLUMNS:
        raise ValueError(f"{source} has {width:,} columns, and the limit is {_MOST_COLUMNS:,}.")


def check_distinct(values: Iterable[str], what: str, source: Path | str) -> None:
    if repeated := [value for value, count in Counter(values).items() if count > 1]:
        raise ValueError(f"{source} repeats {what}: {listing(repeated)}.")
