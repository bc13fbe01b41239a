"""Which columns hold the labels, where the user has not said."""

import re
from collections import Counter
from collections.abc import Sequence

from fmeasure_keras._utils.messages import listing, option, quoted
from fmeasure_keras.data._doubts import doubt, typed
from fmeasure_keras.data.inference._ids import is_text
from fmeasure_keras.data.tables import _cells, _headings
from fmeasure_keras.data.tables._lists import list_items
from fmeasure_keras.data.tables._table import Table

# A column with more values than this is a feature, even if one of them is the positive class.
_MOST_CLASSES = 20
# As in `topic_sport` and `Class12`. What starts with `is_` or `has_` is as often a feature.
_PREFIX = re.compile(r"(?!is_|has_)([^\W_]+[_.:-]|\D+(?=\d+$))", re.IGNORECASE)


def find_labels(
    table: Table, free: Sequence[int], has_images: bool, outputs: Sequence[str]
) -> list[int]:
    """Return one-hot columns, or one column of tags. A heading decides, or else what alone fits."""
    flags, numbers = table.of_kind(free, "flag"), table.of_kind(free, "whole", "fraction")
    # Lists of numbers, such as 4,27, pass for fractions.
    plural = table.headed(numbers, _headings.names_several_tags)
    others = sorted({*table.of_kind(free, "whole", "words"), *plural})

    # Without outputs beside it, `gold` may as well be a feature.
    if outputs and (truths := table.headed(flags + others, _headings.names_the_truth)):
        return _only(table, truths)
    if targets := table.headed(others, _headings.names_a_target):
        is_amid_features = numbers and free[0] < targets[0] < free[-1] and not outputs
        has_rivals = bool(is_amid_features or (len(flags) > 1 and set(numbers) <= set(targets)))
        return _only(table, targets, _besides(table, targets[0], flags) * has_rivals)
    if targets := table.headed(flags, _headings.names_a_target):
        family = table.headed(flags, lambda x: x.startswith(table.headings[targets[0]]))
        is_plain = numbers or (outputs and len(family) == 1) or family == flags
        return _only(table, [], family, [] if is_plain else flags)
    if headed := table.headed(others, _headings.names_tags):
        return _only(table, headed, _besides(table, headed[0], flags))

    words = [i for i in table.of_kind(free, "words") if not is_text(table, i)]
    words = [i for i in words if table.count(i) > 1 or len(free) == 1]
    categories = [i for i in others if _cells.is_category(table.cells(i), fewest=2)]
    # By convention, classes that are whole numbers come last.
    classes = [i for i in categories if i in words or i == free[-1]]
    if flags:
        features = [] if has_images else sorted({*numbers, *categories})
        return _among_flags(table, flags, features, classes, outputs) if features else flags
    lists = [i for i in others if is_text(table, i) and _reuses_words(table.cells(i))]
    if columns := words or lists or table.of_kind(free, "whole"):
        return _only(table, sorted({*columns, *classes * bool(words)}, reverse=True))
    raise ValueError(
        f"{table.path} has no column of tags, and none of 0 and 1. Name the labels with "
        f"{option('label_columns')} or {option('tag_column')}."
    )


def _among_flags(
    table: Table,
    flags: list[int],
    features: list[int],
    classes: list[int],
    outputs: Sequence[str],
) -> list[int]:
    """Beside features, columns of 0 and 1 may be more of them, unless their headings mark them."""
    headings = table.headings
    if marked := table.headed(flags, _headings.named_in(outputs)):
        return marked
    # Beside `x`, a `y` is only a name.
    has_letters = any(len(headings[i]) == 1 for i in flags[:-1])
    if _headings.names_an_outcome(headings[flags[-1]]) and not has_letters:
        return flags[-1:]
    last = [i for i in flags if i > features[-1]] or flags
    prefixes = {match and match[0] for match in (_PREFIX.match(headings[i]) for i in flags)}
    prefix = prefixes.pop() if len(prefixes) == 1 and len(flags) > 1 else None
    is_own = prefix and not any(headings[i].startswith(prefix) for i in features)
    if is_own and (flags[0] > features[-1] or not classes):
        return flags
    singles = [[i] for i in dict.fromkeys([flags[0], flags[-1], *classes[::-1]]) if [i] != last]
    return _only(table, [], last, *singles)


def _besides(table: Table, tags: int, flags: list[int]) -> list[int]:
    """Return the columns of 0 and 1, unless they only repeat the tags."""
    words = set(re.findall(r"\w+", " ".join(table.distinct(tags)[0])))
    return [] if all(words >= {*re.findall(r"\w+", table.headings[i])} for i in flags) else flags


def _reuses_words(cells: Sequence[str]) -> bool:
    """Most tags recur. In a sample of texts, about half of the words turn up only once."""
    counts = Counter(re.findall(r"\w+", " ".join(_cells.spread_sample(cells))))
    recurs = 3 * sum(count > 1 for count in counts.values()) >= 2 * len(counts)
    return recurs and not _cells.is_prose(cells)


def _only(table: Table, singles: list[int], *sets: list[int]) -> list[int]:
    """Return the first of these single columns and sets, and doubt it if there are others."""
    first, *others = filter(None, [*([column] for column in singles), *sets])
    if others:
        columns = table.name_all(sorted({i for x in [first, *others] for i in x}), 8)
        ways = " or ".join(_way_to_choose(table, x) for x in [first, *others[:3]])
        doubt(f"{table.path} may have its labels in any of {columns}. Say which, as in {ways}.")
    return first


def _way_to_choose(table: Table, columns: list[int]) -> str:
    if table.kind(columns[0]) == "flag":
        return table.typed("label_columns", columns)
    way, counts = table.typed("tag_column", columns), Counter(table.cells(columns[0]))
    if len(counts) == 2 < counts.total():
        return f"{way} with {typed('positive_label', counts.most_common()[-1][0])}"
    return way


def find_classes(table: Table, free: Sequence[int], positive: str) -> list[int]:
    """Return the column of a few values that has this class."""

    def classes_in(column: int) -> list[str]:
        cells = table.distinct(column)[0]
        few = [x for x in cells if len(cells) <= _MOST_CLASSES and not _cells.is_unknown(x)]
        return [name for cell in few for name in list_items(cell) or [cell]]

    columns = [i for i in free if i in table.texts or i == len(table.headings) - 1]
    holders = [i for i in columns if _cells.classes_named(classes_in(i), positive)]
    usual = (_headings.names_the_truth, _headings.names_a_target, _headings.names_an_outcome)
    holders = table.headed(holders, *usual) or holders
    if holders[-1:] == columns[-1:] != [] and len(classes_in(holders[-1])) == 2:
        # By convention, the target comes last.
        holders = [i for i in holders if len(classes_in(i)) == 2]
    if not holders:
        classes = next((names for names in map(classes_in, columns[::-1]) if len(names) > 1), [])
        raise ValueError(
            f"No column of a few classes in {table.path} has {quoted(positive)}. The last has "
            f"{listing(classes) or 'none'}. Name any other column with {option('tag_column')}."
        )
    if len(holders) > 1:
        doubt(
            f"{table.path} has {quoted(positive)} in the columns {table.name_all(holders)}. Say "
            f"which holds the classes, as in {table.typed('tag_column', holders[-1:])}."
        )
    return holders[-1:]
