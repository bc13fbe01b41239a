"""Matching a column's values to the categories that a model was trained on."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from fmeasure_keras._messages import listing, quoted
from fmeasure_keras._progress import tell

_MOST_LISTED = 5
_TYPEWRITER = str.maketrans("\u2010\u2013\u2014\u2212\u2018\u2019\u201c\u201d", "----''\"\"")


class UnseenValues:
    """Counts the cells that match no category, over any number of blocks, in constant memory."""

    def __init__(self) -> None:
        self._cells: Counter[str] = Counter()
        self._examples: dict[str, list[str]] = defaultdict(list)

    def add(self, heading: str, value: str, count: int) -> None:
        self._cells[heading] += count
        examples = self._examples[heading]
        if value not in examples and len(examples) < _MOST_LISTED:
            examples.append(value)

    def report(self, source: object) -> None:
        for heading, count in self._cells.items():
            tell(
                f"Warning: {source}, column {quoted(heading)}: training never saw the value in "
                f"{count:,} of the rows, such as {listing(self._examples[heading])}. They count "
                "as none of its categories."
            )


@contextmanager
def reporting_unseen(source: object) -> Iterator[UnseenValues]:
    unseen = UnseenValues()
    yield unseen
    unseen.report(source)


def one_hot(
    heading: str, cells: Sequence[str | None], categories: Sequence[str], unseen: UnseenValues
) -> np.ndarray:
    """Return a column for each category, with NaN in the rows whose cell is None.

    A value matches its own spelling, or else the one category that it differs from only as
    `plain_spelling` allows.
    """
    alike = defaultdict(list)
    for category in categories:
        alike[plain_spelling(category)].append(category)

    rows: dict[str | None, list[float]] = {}
    for cell, count in Counter(cells).items():
        if cell is None:
            rows[cell] = [np.nan] * len(categories)
            continue
        matches = [cell] if cell in categories else alike[plain_spelling(cell)]
        if len(matches) != 1:
            unseen.add(heading, cell, count)
        rows[cell] = [[category] == matches for category in categories]
    return np.array([rows[cell] for cell in cells], "float32")


def plain_spelling(value: str) -> str:
    """Drop case, typography, what joins two words, and the .0 of a whole number."""
    text = unicodedata.normalize("NFKC", value).casefold().strip().translate(_TYPEWRITER)
    # A hyphen after a space alone is a minus sign.
    text = re.sub(r"(?<=[^\W_])(?:[\s_]+|-|\s-\s)(?=[^\W_])", " ", text)
    return without_point_zero(text)


def without_point_zero(text: str) -> str:
    """One table may have whole numbers as floats, and another not."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text)
