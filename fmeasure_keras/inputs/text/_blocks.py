"""Blocks of texts that are small enough to take apart at once, however long each is."""

from collections.abc import Iterator, Sequence

import numpy as np

from fmeasure_keras._messages import quoted

_MOST_TEXTS = 1024
_MOST_CHARACTERS = 2**19
_LONGEST_TEXT = 10**7


def text_blocks(
    texts: Sequence[str] | np.ndarray, most_texts: int = _MOST_TEXTS
) -> Iterator[slice]:
    start = 0
    characters = 0
    for end, text in enumerate(texts, start=1):
        if len(text) > _LONGEST_TEXT:
            raise ValueError(
                f"The text {quoted(text)} has {len(text):,} characters, and the limit is "
                f"{_LONGEST_TEXT:,}. Shorten or split it."
            )
        characters += len(text)
        if characters >= _MOST_CHARACTERS or end - start == most_texts or end == len(texts):
            yield slice(start, end)
            start = end
            characters = 0
