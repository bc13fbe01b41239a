"""Which of a model's columns is for which label, by their headings."""

import re
from collections.abc import Callable, Iterator, Sequence

from fmeasure_keras._utils.frames import only_count, stems_of
from fmeasure_keras._utils.messages import counted, listing, option
from fmeasure_keras.data._doubts import doubt, typed
from fmeasure_keras.data.outputs._pair import Pair
from fmeasure_keras.data.tables._cells import class_of, composed
from fmeasure_keras.data.tables._headings import names_a_prediction, names_a_score
from fmeasure_keras.data.tables._table import Table

# Columns by the names in their headings.
Group = dict[str, int]


def groups_named_for(names: Sequence[str], table: Table, columns: Sequence[int]) -> list[Group]:
    """Return the sets of columns that have the most names under one prefix and suffix.

    A set also has the other columns with that affix, under what is left of their headings.
    """
    headings = [table.headings[i] for i in columns if table.has_header or table.is_array]
    spellings = (
        ([*map(composed, names)], [*map(composed, headings)]),
        ([*map(_loosely, names)], [*map(_loosely, headings)]),
        # As with `cat_true` and `Pred Cat`.
        (stems_of(names), [stems_of([x, ""])[0] for x in headings]),
    )
    best: dict[tuple[int, ...], Group] = {}
    most = 1
    for keys, texts in spellings:
        name_of = dict(zip(keys, names, strict=True))
        for prefix, suffix in dict.fromkeys(_affixes(keys, texts)):
            pattern = re.compile(f"{re.escape(prefix)}(.+){re.escape(suffix)}", re.DOTALL)
            matches = zip(map(pattern.fullmatch, texts), columns, strict=True)
            group = {name_of.get(match[1], match[1]): i for match, i in matches if match}
            count = len(group.keys() & {*names})
            # `salary` is no affix to `y`. With several names, chance does not do that to each.
            if count >= most and (count > 1 or not re.search(r"[^\W_]", prefix[-1:] + suffix[:1])):
                best = best if count == most else {}
                best.setdefault(tuple(group.values()), group)
                most = count
        if best and most == len(names):
            break
    return list(best.values())


def _loosely(text: str) -> str:
    """Spell `p_Yes` as `p 1`."""
    return re.sub(r"[^\W_]+$", lambda word: class_of(word[0]), class_of(text)).casefold()


def _affixes(names: list[str], headings: list[str]) -> Iterator[tuple[str, str]]:
    """Yield what any heading adds to the longest name, and what the first adds to any name."""
    longest = max(names, key=len)
    for place, heading in enumerate(headings):
        for name in filter(None, [longest] if place else names):
            for match in re.finditer(re.escape(name), heading):
                yield heading[: match.start()], heading[match.end() :]


def only_group(pair: Pair, groups: list[Group], names: Sequence[str]) -> Group:
    """Prefer the set that holds the kind of output that is wanted, and is headed as such."""
    table, names_outputs = pair.table, names_a_prediction
    choices = [([x[name] for name in names if name in x], x) for x in groups]
    if pair.option == "score_columns":
        choices = [x for x in choices if table.of_kind(x[0], "fraction")] or choices
        names_outputs = names_a_score
    choices = [x for x in choices if table.headed(x[0], names_outputs)] or choices
    pair.only_choice([columns for columns, _ in choices])
    return choices[0][1]


def match_columns(
    pair: Pair, columns: list[int], sum_to_one: Callable[[list[int]], bool] = lambda _: False
) -> Group:
    """Return each label's column. Some of these labels may be in no true row."""
    truth, table, schema = pair.truth, pair.table, pair.truth.schema
    names, are_tags = set(truth.names), schema.layout == "tags"
    has_names = schema.layout != "flags" or schema.has_header or schema.options.label_names
    groups = groups_named_for(truth.names, table, columns) if has_names else []
    group = only_group(pair, groups, truth.names) if groups else {}
    known = {name: column for name, column in group.items() if name in names}
    are_all_named = len(group) == len(columns) and (are_tags or known == group)
    may_leave_out = pair.chosen and are_all_named and not schema.options.is_multiclass
    if len(known) < len(names) and not may_leave_out:
        return _by_position(pair, columns, known)

    alike = pair.chosen or table.of_kind(group.values(), *{*map(table.kind, known.values())})
    group = {name: column for name, column in group.items() if column in alike}
    others = {name: column for name, column in group.items() if name not in known}
    if not others or (not pair.chosen and truth.has_one_each and sum_to_one([*known.values()])):
        return known
    # A column of tags does not show a label that no row has.
    have_affix = table.is_array or all(table.headings[i] != name for name, i in others.items())
    are_labels = are_tags and (pair.chosen or have_affix)
    if not (are_labels or (truth.has_one_each and sum_to_one([*group.values()]))):
        doubt(
            f"{table.path} has {table.name_all([*others.values()])} beside the true labels. To "
            f"leave such columns out, give {table.typed(pair.option, [*known.values()])}."
            + " To count them as labels that no row has, name them too."
            * are_tags
        )
    return group


def _by_position(pair: Pair, columns: list[int], known: Group) -> Group:
    truth, table, schema, names = pair.truth, pair.table, pair.truth.schema, pair.truth.names
    fractions = table.of_kind(columns, "fraction")
    columns = pair.chosen or table.headed(fractions, names_a_score) or fractions or columns
    headings = [composed(table.headings[column]) for column in columns]
    are_places = not table.has_header or only_count(stems_of(headings), starts=(0, 1))
    are_numbers = all(map(str.isdecimal, names))
    has_order = schema.layout != "tags" or schema.options.label_names or are_numbers
    has_moved = any(known.get(x, i) != i for x, i in zip(names, columns, strict=False))
    is_meant = are_places or are_numbers or (pair.chosen and not has_moved)
    if len(columns) == len(names) and has_order and is_meant:
        takes_names = (
            not are_places and are_numbers and (only_count(names) or not schema.has_header)
        )
        return dict(zip(headings if takes_names else names, columns, strict=True))

    advice = f"Use the labels' names as the columns' headings, or give {option(pair.option)}."
    if len(columns) == 1 and truth.has_one_each:
        advice = (
            "Save a score for every class, and not only the predicted class or its score. If this "
            f"is one class's in every row, give that as in {typed('positive_label', names[-1])}."
        )
    elif len(columns) == len(names) and not has_order and is_meant:
        advice = f"List the labels in the columns' order, in a file for {option('label_names')}."
    elif pair.chosen:
        advice = "Name one column for each label, in the labels' order."
    raise ValueError(
        f"{truth.table.path} has {counted(len(names), 'label')}, and {table.path} has "
        f"{counted(len(columns), 'column')} of outputs, {listing(headings)}. None is named for "
        f"{listing([name for name in names if name not in known])}. {advice}"
    )
