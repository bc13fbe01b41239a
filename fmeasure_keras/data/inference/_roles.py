"""From a table and the user's options to a `Schema`.

An option decides a role, or else the format does. Otherwise a role is filled if exactly one choice
of columns fits it. If several do, the likeliest is taken, so that one error can name every doubt.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from fmeasure_keras._utils.messages import option
from fmeasure_keras.data._doubts import doubt, typed
from fmeasure_keras.data.inference._ids import find_id, has_images, is_split, is_text, varies_within
from fmeasure_keras.data.inference._labels import find_classes, find_labels
from fmeasure_keras.data.inference._tags import with_tags_settled
from fmeasure_keras.data.tables import _cells, _headings
from fmeasure_keras.data.tables._features import holds_categories
from fmeasure_keras.data.tables._options import Options
from fmeasure_keras.data.tables._schema import Schema
from fmeasure_keras.data.tables._table import Table
from fmeasure_keras.data.tables._table_labels import tags_in


def infer(table: Table, options: Options, outputs: Sequence[str] = ()) -> Schema:
    """`outputs` are the headings of a model's outputs for these rows, which may name the labels."""
    group = table.find(options.group_column, "group_column")
    weight = table.find(options.weight_column, "weight_column")
    text = table.find(options.text_column or table.stated.get("text_column"), "text_column")
    taken = {group, weight, text, *table.find_all(options.ignore_columns, "ignore_columns")}
    free = [i for i in range(len(table.headings)) if i not in taken and i not in table.index]
    labels, are_tags = _stated_labels(table, options, free)
    if text is not None and text in (*labels, group):
        raise ValueError(
            f"{option('text_column')} names a column that is already used for something else."
        )
    free = sorted({*free} - {*labels})
    id_column = find_id(table, free, options.id_column, has_classes=are_tags)
    free = [i for i in free if i != id_column]
    data = [i for i in free if holds_data(table, i)]
    if not labels:
        labels = find_labels(table, data, has_images(table, id_column), outputs)
        are_tags = len(labels) == 1 and (
            table.kind(labels[0]) != "flag" or _has_third_class(table, labels[0])
        )
        _doubt_constant_labels(table, labels)

    schema = Schema(
        options=options,
        headings=table.headings,
        has_header=table.has_header,
        id=id_column,
        labels=labels,
        group=group,
        weight=weight,
    )
    if are_tags or (options.is_multiclass and len(labels) == 1):
        schema = with_tags_settled(table, schema, _headings.named_in(outputs))
        _doubt_further_tags(table, schema, free)
    # A column that is named after a tag repeats it.
    repeats = {*schema.names} if table.has_header and table.numbers is None else set()
    data = sorted({i for i in data if table.headings[i] not in repeats} - {*labels})
    # So does `label_text` beside `label`.
    twins = table.headed(data, _headings.names_tags) if len(labels) == 1 else []
    data = [i for i in data if i not in twins or varies_within(table, labels[0], i)]
    texts = [i for i in data if is_text(table, i)] if text is None else [text]
    features = [i for i in data if text is None and i not in texts and _is_a_feature(table, i)]
    unused = sorted({*free} - {*labels, *texts, *features})
    schema = replace(schema, features=features, texts=texts, unused=unused)
    return _with_repeated_ids_settled(table, schema)


def holds_data(table: Table, column: int) -> bool:
    """Whether a column is more than another id, a row counter or a split."""
    if column not in table.texts or column in table.categories:
        return True
    heading, kind = table.headings[column], table.kind(column)
    is_another_id = kind != "flag" and _headings.names_an_id(heading)
    is_counter = (kind != "flag" or column == 0) and _headings.is_unnamed(heading)
    return not (kind == "empty" or is_another_id or is_counter or is_split(table, column))


def _stated_labels(table: Table, options: Options, free: list[int]) -> tuple[list[int], bool]:
    """Return the labels' columns if an option or the format gives them, and if they are tags."""
    positive = None if options.positive_label is None else str(options.positive_label)
    if flags := table.find_all(options.label_columns, "label_columns"):
        if positive is not None and len(flags) > 1:
            raise ValueError(f"{option('positive_label')} is for one column of classes.")
        return flags, positive is not None
    if tags := table.find_all(options.tag_column or table.stated.get("tag_column"), "tag_column"):
        return tags, True
    if positive is None:
        listed = table.find_labels() if table.find_labels else []
        is_a_vector = table.is_array and len(listed) == 1
        return sorted({*listed} & {*free}), is_a_vector and _has_third_class(table, 0)
    own = [i for i in free if table.headings[i] == positive and table.kind(i) == "flag"]
    if own and not positive.isdecimal():
        return own, False
    return find_classes(table, [i for i in free if holds_data(table, i)], positive), True


def _has_third_class(table: Table, column: int) -> bool:
    """Classes such as 0, 1 and a rare 2 pass for flags. One such cell alone may be a typo."""
    cells = map(_cells.without_point_zero, table.cells(column))
    return sum(x.isdecimal() and int(x) > 1 for x in cells) > 1


def _is_a_feature(table: Table, column: int) -> bool:
    """Numbers in a spelling that is not read, such as `12 kg`, count, so that they are named."""
    if holds_categories(table, column) or table.kind(column) != "words":
        return column not in table.texts or table.numbers is None or column in table.categories
    return table.numbers is None and _cells.looks_numeric(table.cells(column))


def _doubt_constant_labels(table: Table, labels: Sequence[int]) -> None:
    are_constant = all(table.count(column) == 1 for column in labels)
    if are_constant and len(table.lines) >= _cells.MANY_ROWS:
        doubt(
            f"{table.path} has the same value in every row of {table.name_all(labels)}, so the "
            f"labels may be elsewhere. Give {option('label_columns')} or {option('tag_column')}, "
            f"and for one class of two {option('positive_label')}."
        )


def _doubt_further_tags(table: Table, schema: Schema, free: list[int]) -> None:
    """A spreadsheet puts each further tag in a column without a heading."""
    after = range(schema.labels[-1] + 1, len(table.headings))
    blank = [*itertools.takewhile(lambda i: i in free and not table.headings[i], after)]
    if any(cell in schema.names for i in blank for cell in table.distinct(i)[0]):
        doubt(
            f"{table.path} seems to have more tags after column {table.name_all(schema.labels)}. "
            f"Give {typed('tag_column', f'{schema.labels[0] + 1}..{blank[-1] + 1}')}, or the "
            f"others in {option('ignore_columns')}."
        )


def _with_repeated_ids_settled(table: Table, schema: Schema) -> Schema:
    """Lines that share an id and differ are one row's labels, or rows that share an owner."""
    options = schema.options
    is_guess = options.id_column is None and "id_column" not in table.stated
    are_classes = options.is_multiclass or options.positive_label is not None
    may_list_labels = schema.layout == "tags" and len(schema.labels) == 1 and not are_classes
    if schema.id is None:
        is_a_pair = len(table.headings) == 2 and 0 in (*schema.features, *schema.unused)
        if is_guess and is_a_pair and may_list_labels and table.kind(0) in ("words", "whole"):
            _ask_about_merging(table, 0)
        return schema
    id_column, heading = schema.id, table.headings[schema.id]
    if _cells.is_distinct(table.cells(id_column)):
        return schema
    varied = [i for i in (*schema.features, *schema.texts) if varies_within(table, id_column, i)]
    sets = tags_in(table, schema.labels[0], schema.separator).values() if may_list_labels else ()
    if max(map(len, sets), default=2) > 1:
        is_owner = (
            is_guess and varied and not has_images(table, id_column) and heading.lower() != "id"
        )
        return replace(schema, id=None, unused=[id_column, *schema.unused]) if is_owner else schema

    rivals = table.headed(schema.unused, _headings.names_an_id)
    are_plain_ids = _headings.names_an_id(heading) and not (varied or rivals)
    differs = varied or varies_within(table, id_column, schema.labels[0])
    if is_guess and differs and not (are_plain_ids or has_images(table, id_column)):
        _ask_about_merging(table, id_column, rivals)
    _doubt_absent_labels(table, schema, table.count(id_column))
    return replace(
        schema,
        features=[i for i in schema.features if i not in varied],
        texts=[i for i in schema.texts if i not in varied or options.text_column],
    )


def _ask_about_merging(table: Table, column: int, rivals: Sequence[int] = ()) -> None:
    others = f", or another of {table.name_all(rivals)}" if rivals else ""
    doubt(
        f"{table.path} repeats values in column {table.name_all([column])}. To merge the lines "
        f"that share one, give {table.typed('id_column', [column])}{others}. To keep each line "
        "as a row, give 'none'."
    )


def _doubt_absent_labels(table: Table, schema: Schema, num_ids: int) -> None:
    """With one label a line, each line must say that its label is present."""
    varied = [i for i in schema.features if table.count(i) > 1]
    marks = table.of_kind(varied, "flag") + table.headed(varied, _headings.names_a_score)
    if marks:
        doubt(
            f"{table.path} has one label a line, and {table.name_all(marks)} may mark absent ones. "
            f"Remove such lines, and then give {table.typed('ignore_columns', marks)}."
        )
    elif num_ids >= _cells.MANY_ROWS and num_ids * len(schema.names) == len(table.lines):
        pairs = zip(table.cells(schema.id or 0), table.cells(schema.labels[0]), strict=True)
        if len(set(pairs)) == len(table.lines):
            doubt(f"{table.path} has a line for every id and label. Remove those of absent labels.")
