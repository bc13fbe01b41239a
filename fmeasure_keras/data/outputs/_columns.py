"""Which of a file's columns is for which label, by their headings."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fmeasure_keras._utils.frames import describe_mismatch, only_count
from fmeasure_keras._utils.messages import counted, listing, option, quoted, warn
from fmeasure_keras.data._labels import Labels
from fmeasure_keras.data._text import composed
from fmeasure_keras.data.outputs._pair import Pair
from fmeasure_keras.data.tables._classes import class_of


class Offered(NamedTuple):
    """The columns of a file that may hold outputs."""

    headings: list[str]
    has_names: bool  # Whether the headings are more than the columns' numbers
    are_chosen: bool  # Whether the user named them
    option: str  # The one that names them
    flags: Collection[str] = ()  # Those that hold only 0 and 1, where scores are wanted
    are_logits: bool = False


class Match(NamedTuple):
    """The labels that are scored, and their columns. One label may have two: absent, present."""

    names: list[str]
    headings: list[str]
    # Each name's column in `Labels.y`, or None for a label that no row has.
    places: Sequence[int | None]

    def applied_to(self, labels: Labels) -> Labels:
        nothing = np.zeros(len(labels.y), labels.y.dtype)
        columns = [nothing if place is None else labels.y[:, place] for place in self.places]
        return replace(labels, names=self.names, y=np.stack(columns, axis=1))


class _Affix(NamedTuple):
    """What a heading adds to a label's name."""

    prefix: str
    suffix: str

    def stems(self, headings: Sequence[str]) -> dict[str, str]:
        """Map each heading that has it to the rest of that heading."""
        pattern = re.compile(f"{re.escape(self.prefix)}(.+){re.escape(self.suffix)}", re.DOTALL)
        matches = {heading: pattern.fullmatch(composed(heading)) for heading in headings}
        return {heading: match[1] for heading, match in matches.items() if match}

    @property
    def stands_apart(self) -> bool:
        """`salary` is no affix to `y`. With several names, chance does not do that to each."""
        return not (self.prefix[-1:].isalnum() or self.suffix[:1].isalnum())


def _affixes(names: Sequence[str], headings: Sequence[str]) -> Iterator[_Affix]:
    """Yield each way in which one of the headings holds one of the names."""
    for heading in map(composed, headings):
        for name in names:
            for place in re.finditer(f"(?={re.escape(name)})", heading) if name in heading else ():
                yield _Affix(heading[: place.start()], heading[place.start() + len(name) :])


def groups_named_for(names: Sequence[str], headings: Sequence[str]) -> list[dict[str, str]]:
    """Return each set of headings that has all the names under one affix, or none, with stems."""
    longest = max(names, key=len)
    affixes = dict.fromkeys(_affixes([longest], headings))
    groups = (x.stems(headings) for x in affixes if len(names) > 1 or x.stands_apart)
    return [group for group in groups if set(names) <= set(group.values())]


def match_columns(pair: Pair, offered: Offered) -> Match:
    labels, headings = pair.labels, offered.headings
    if of_class := _columns_of_positive_class(pair, offered):
        return Match(labels.names, of_class, [0])
    if not labels._naming.has_names:
        names = [*map(composed, headings)] if offered.has_names else labels.names
        return _by_position(pair, offered, names)
    if len(labels.names) == len(headings) == 1:
        return Match(labels.names, headings, [0])
    plain = {heading: composed(heading) for heading in headings}
    if not offered.has_names:
        # Labels that are numbered from 0 name the columns of an array, or of a table that was one.
        if headings[0] == "0" and set(labels.names) <= set(headings):
            return _by_name(pair, offered, plain)
        return _by_position(pair, offered, labels.names)

    stems = _stems_of_chosen(labels, headings) if offered.are_chosen else _one_group(pair, offered)
    if stems:
        return _by_name(pair, offered, stems)
    are_class_numbers = pair.choices.has_one_class and only_count(labels.names)
    is_each_named = len(headings) == len(labels.names) and not any(map(str.isdecimal, headings))
    if are_class_numbers and is_each_named:
        return Match([*plain.values()], headings, range(len(headings)))
    if offered.are_chosen and not _has_moved_name(labels.names, [*plain.values()]):
        match = _by_position(pair, offered, labels.names)
        if pair.is_one_file and not (pair.choices.label_columns or pair.choices.has_one_class):
            warn(
                f"{listing(headings)} are paired in that order with the labels "
                f"{listing(labels.names)}. To be sure, name the labels with "
                f"{option('label_columns')}."
            )
        return match
    return _by_name(pair, offered, plain)


def _one_group(pair: Pair, offered: Offered) -> dict[str, str] | None:
    """Return the columns that are named for the labels. Beside others, 0 and 1 are no scores."""
    groups = groups_named_for(pair.labels.names, offered.headings)
    groups = [x for x in groups if not _holds_flags(x, pair.labels.names, offered)] or groups
    if plain := [x for x in groups if len(x) == len(offered.headings) and _is_plain(x)]:
        return plain[0]
    if len(groups) > 1:
        examples = [next(iter(group)) for group in groups]
        raise ValueError(
            f"{pair.path} has several sets of columns that are named for the labels, such as "
            f"{listing(examples)}. Name the right ones with {option(offered.option)}."
        )
    return groups[0] if groups else None


def _holds_flags(group: dict[str, str], names: Collection[str], offered: Offered) -> bool:
    return all(heading in offered.flags for heading, stem in group.items() if stem in names)


def _is_plain(group: dict[str, str]) -> bool:
    return all(composed(heading) == stem for heading, stem in group.items())


def _stems_of_chosen(labels: Labels, headings: list[str]) -> dict[str, str] | None:
    """Return the label that each of the user's columns is named for, if they all are."""
    names = set(labels.names)
    shortest_first = sorted(_affixes(labels.names, headings[:1]), key=lambda x: len("".join(x)))
    for affix in shortest_first:
        stems = affix.stems(headings)
        is_plain_to_see = len(headings) > 1 or affix.stands_apart
        if len(stems) == len(headings) and names.issuperset(stems.values()) and is_plain_to_see:
            return stems
    for group in groups_named_for(labels.names, headings):
        if len(group) == len(headings):
            return group
    # As with `true_cat` and `pred_cat`.
    name_of = dict(zip(_own_words(labels.names), labels.names, strict=True))
    parts = _own_words([*map(composed, headings)])
    if sorted(parts) == sorted(name_of) and len(parts) == len(labels.names):
        return {heading: name_of[part] for heading, part in zip(headings, parts, strict=True)}
    return None


def _own_words(texts: list[str]) -> list[tuple[str, ...]]:
    """Return each text's words and numbers, without those that all of them have."""
    words = [re.findall(r"\d+|[^\W\d_]+", text.casefold()) for text in texts]
    shared = set(words[0]).intersection(*words)
    return [tuple(word for word in own if word not in shared) for own in words]


def are_for_other_classes(first: str, second: str) -> bool:
    """Whether two headings differ only in a class, as `prob_0` and `prob_1`, or `no` and `yes`."""
    classes = [class_of(" ".join(words)) for words in _own_words([first, second])]
    return all(map(str.isdecimal, classes)) and classes[0] != classes[1]


def _has_moved_name(names: list[str], headings: list[str]) -> bool:
    shared = {name for name in names if name in headings and not name.isdecimal()}
    return any(a != b and {a, b} & shared for a, b in zip(names, headings, strict=False))


def _columns_of_positive_class(pair: Pair, offered: Offered) -> list[str] | None:
    """Return the column that is headed as the positive class, after that of any one other."""
    if pair.choices.positive_label is None or len(offered.headings) == 1:
        return None
    classes, wanted = pair.labels._precedent.classes, class_of(str(pair.choices.positive_label))
    headed = {class_of(heading): heading for heading in offered.headings}
    lowered = {heading.lower(): heading for heading in offered.headings}
    groups = groups_named_for(classes, list(lowered))
    if wanted not in headed and len(groups) == 1:
        headed = {stem: lowered[heading] for heading, stem in groups[0].items()}
    has_every_class = set(classes) <= set(headed)
    # Two logits mean something only together, and an array cannot be told which one it holds.
    needs_both = offered.are_logits or not offered.has_names
    if needs_both and has_every_class and len(classes) == len(headed) == 2:
        return [headed[name] for name in sorted(classes, key=wanted.__eq__)]
    if has_every_class or (offered.has_names and wanted in headed and not wanted.isdecimal()):
        return [headed[wanted]]
    if len(offered.headings) == 2 and not offered.has_names and wanted != classes[-1]:
        warn(
            f"The second column of {pair.path} is read as the score of "
            f"{quoted(str(pair.choices.positive_label))}. If the first is, give "
            f"{offered.headings[0]} as {option(offered.option)}."
        )
    return None


def _by_position(pair: Pair, offered: Offered, names: list[str]) -> Match:
    labels = pair.labels
    are_numbers_in_order = offered.are_chosen and all(map(str.isdecimal, labels.names))
    if not (labels._naming.has_order or are_numbers_in_order):
        raise ValueError(
            f"{pair.path} does not head its columns with the labels' names, and "
            f"{pair.labels_path} does not give the labels an order. List them in the order of "
            f"those columns, in a file for {option('label_names')}."
        )
    counts = len(labels.names), len(offered.headings)
    is_two_classes = counts == (1, 2) and not offered.has_names
    if counts[0] != counts[1] and not is_two_classes:
        raise ValueError(
            f"{pair.labels_path} has {counted(counts[0], 'label')}, {listing(labels.names)}, and "
            f"{pair.path} has {counted(counts[1], 'column')}, {listing(offered.headings)}. Without "
            f"the same names, they must have the same labels in the same order. "
            f"{_advice(pair, offered)}"
        )
    return Match(names, offered.headings, range(len(names)))


def _by_name(pair: Pair, offered: Offered, stems: dict[str, str]) -> Match:
    labels, names = pair.labels, list(stems.values())
    position = {name: place for place, name in enumerate(labels.names)}
    may_leave_out = offered.are_chosen and not pair.choices.has_one_class
    wanted = [x for x in labels.names if x in set(names)] if may_leave_out else labels.names
    if problem := describe_mismatch("columns", names, wanted, pair.path, pair.labels_path):
        # A column of tags does not show a label that no row has.
        if labels._naming.names_every_label or not set(wanted) <= set(names):
            if pair.is_one_file:
                problem = (
                    f"{pair.path} seems to have the labels {listing(labels.names)}, and "
                    f"{listing(list(stems))} beside them."
                )
            raise ValueError(f"{problem} {_advice(pair, offered)}")
        warn(
            f"{problem} They count as labels that no row has. If they are none, name the right "
            f"columns with {option(offered.option)}."
        )
    return Match(names, list(stems), [position.get(name) for name in names])


def _advice(pair: Pair, offered: Offered) -> str:
    names = pair.labels.names
    if len(names) == 1:
        return f"Give the one column of the label's own class as {option(offered.option)}."
    if pair.choices.has_one_class:
        advice = f"Name a column for each class with {option(offered.option)}"
    else:
        advice = (
            f"Name the columns with {option(offered.option)}, and only their labels are scored. "
            f"If their headings are not the labels' names, give as many {option('label_columns')} "
            "in the same order"
        )
    if all(map(str.isdecimal, names)):
        advice += f", or name labels that are numbered from 0 with {option('label_names')}"
    return f"{advice}."
