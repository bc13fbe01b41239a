"""What a column's heading says of it, and whether a row holds headings at all."""

import re
from collections.abc import Sequence

from fmeasure_keras._utils.frames import only_count
from fmeasure_keras.data.tables._cells import flag_of, is_missing, is_number, is_wordy, usual_words

_FILE = re.compile(r"(image|img|file|photo|picture)( ?(name|file|path|id|index|label))?|fname|path")
_ID = re.compile(r"(.* )?(id|uid|uuid)")
_WEAK_ID = re.compile(r"name|key|sample|index|row|item|document")
_SEVERAL_TAGS = re.compile(
    r"(.* )?(tags|labels|classes|categories|genres|topics|keywords|targets)|attribute ids"
    r"|(tag|label|class|category) (ids|names|list)"
)
_ONE_TAG = re.compile(r"(tag|label|class|category|genre|topic|target)( (id|name))?")
_TARGET = re.compile(r"(tag|label|class|target)s?( ?(id|name)s?)?")
_TEXT = re.compile(
    r"(.* )?(text|sentence|comment|review|tweet|message|content|body|abstract|description"
    r"|headline|question|utterance)s?"
)
_SCORE = re.compile(r"(.* )?(score|confidence|probability|prob)")
_ROW_NUMBERS = re.compile(r"unnamed \d+|(index )?level \d+")
_SPLIT = re.compile(r"is (valid|val|train|test)|split|k?fold")
# With this many rows for each class, one that only the first row has is a heading.
_ROWS_A_CLASS = 8


def names_tags(heading: str) -> bool:
    return names_several_tags(heading) or _matches(_ONE_TAG, heading)


def names_several_tags(heading: str) -> bool:
    return _matches(_SEVERAL_TAGS, heading)


def names_a_target(heading: str) -> bool:
    """Unlike `category` or `genre`, these words never head a feature."""
    return _matches(_TARGET, heading)


def may_name_labels(heading: str) -> bool:
    """Such as `primary_label`, or `fold`, which is a split or else a flaw in a slide."""
    last_word = _words(heading).rpartition(" ")[2]
    return names_a_target(last_word) or names_a_split(last_word)


def names_a_score(heading: str) -> bool:
    return _matches(_SCORE, heading)


def names_a_text(heading: str) -> bool:
    """Unlike `review_text`, "Good question" may be a text itself."""
    is_one_name = re.fullmatch(r"[\w-]+|\w+ [Tt]ext", heading) is not None
    return is_one_name and _matches(_TEXT, heading)


def id_rank(heading: str) -> int | None:
    """Return 0 for a heading of file names, more for weaker signs of an id, and None for none."""
    ranks = (rank for rank, kind in enumerate((_FILE, _ID, _WEAK_ID)) if _matches(kind, heading))
    return None if names_tags(heading) else next(ranks, None)


def names_an_id(heading: str) -> bool:
    """Unlike `name` or `key`, these words never head a feature."""
    return id_rank(heading) in (0, 1)


def is_unnamed(heading: str) -> bool:
    """Whether this is how pandas or R heads its row names."""
    return not heading or _matches(_ROW_NUMBERS, heading)


def names_a_split(heading: str) -> bool:
    return _matches(_SPLIT, heading)


def is_header(first: Sequence[str], body: Sequence[Sequence[str]]) -> tuple[bool | None, bool]:
    """Return whether a row differs from those below as headings do, and whether that is sure."""
    body = [row for row in body if row[: len(first)] != first] or body
    columns = [[row[index] for row in body if len(row) > index] for index in range(len(first))]
    heads_ids = id_rank(first[0]) is not None and first[0] not in columns[0]
    if heads_ids or (not first[0] and all(columns[0])):
        return True, True
    if len(first) > 1 and only_count(first, starts=(0, 1)):
        # This is how pandas heads an array's columns, but a short row may count up by chance.
        return True if len(first) > 3 else None, True

    def is_value(cell: str) -> bool:
        return is_number(cell.replace(" ", ",")) or flag_of(cell, letters=False) is not None

    sure, by_ids, by_words, by_classes, by_texts = (set[bool]() for _ in range(5))
    for cell, column in zip(first, columns, strict=True):
        below = [other for other in column if not is_missing(other)]
        if is_missing(cell):
            continue
        if below and 4 * sum(map(is_value, below)) > 3 * len(below):
            sure.add(not is_value(cell))
        elif _is_usual_heading(cell, below):
            sure.add(True)
        elif below and is_wordy(below):
            # Any word may turn up in texts, so sharing one says little.
            by_texts.add(not _shares_a_word(cell, below) and usual_words([cell]) < 2)
        elif below and all(map(_looks_like_an_id, below)):
            by_ids.add(not _looks_like_an_id(cell) and not _shares_a_word(cell, below))
        elif _shares_a_word(cell, below):
            by_words.add(False)
        elif below and len(below) >= _ROWS_A_CLASS * len(set(below)):
            by_classes.add(cell not in below)
    votes = _strongest(sure, by_ids | by_words, by_texts, by_classes)
    texts_and_classes_agree = by_classes == by_texts == votes
    is_sure = bool(sure or by_ids) or texts_and_classes_agree
    return next(iter(votes)) if len(votes) == 1 else None, is_sure


def _strongest(
    sure: set[bool], likely: set[bool], by_texts: set[bool], by_classes: set[bool]
) -> set[bool]:
    """Return the votes of the most telling kind of column. Classes count only beside texts."""
    if sure or likely:
        return sure or likely
    return by_classes if by_texts and by_classes else by_texts


def _is_usual_heading(cell: str, below: Sequence[str]) -> bool:
    if below and names_a_text(cell) and usual_words(below) > 1:
        return True
    return (names_tags(cell) or id_rank(cell) is not None) and cell not in below


def _shares_a_word(cell: str, below: Sequence[str]) -> bool:
    return bool(set(re.findall(r"\w+", cell)) & set(re.findall(r"\w\w+", " ".join(below))))


def _looks_like_an_id(cell: str) -> bool:
    return re.search(r"\d|\.\w{3,4}$", cell) is not None


def _matches(pattern: re.Pattern[str], heading: str) -> bool:
    return pattern.fullmatch(_words(heading)) is not None


def _words(heading: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)
    return " ".join(re.findall(r"[^\W_]+", spaced)).lower()
