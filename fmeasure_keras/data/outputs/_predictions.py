"""What `score` reads: true labels, and predicted ones for the same rows."""

from collections.abc import Sequence
from dataclasses import replace

from fmeasure_keras._utils.files import StrPath
from fmeasure_keras._utils.messages import listing, option, quoted
from fmeasure_keras.data._doubts import doubt
from fmeasure_keras.data.inference._ids import is_text
from fmeasure_keras.data.outputs._alignment import align
from fmeasure_keras.data.outputs._columns import groups_named_for, match_columns
from fmeasure_keras.data.outputs._pair import Pair, read_pair, shared_rows
from fmeasure_keras.data.outputs._score_values import FEWEST_ROWS_TO_JUDGE
from fmeasure_keras.data.outputs._writers import is_from_predict
from fmeasure_keras.data.tables import _cells, _headings
from fmeasure_keras.data.tables._lists import best_separator
from fmeasure_keras.data.tables._options import Options
from fmeasure_keras.data.tables._rows import LabelledRows
from fmeasure_keras.data.tables._schema import Schema
from fmeasure_keras.data.tables._table import Table
from fmeasure_keras.data.tables._table_labels import any_of, labels_of, with_names

_TO_DECIDE = "Find their threshold with `select`, and turn them into labels with `predict`."


def read_predicted_labels(
    labels: Table,
    predictions_file: StrPath,
    options: Options,
    predicted_columns: Sequence[str] = (),
    skip_unpredicted: bool = False,
) -> tuple[LabelledRows, LabelledRows]:
    """Return the truth and the predictions, with the same rows and names."""
    pair = read_pair(labels, predictions_file, predicted_columns, "predicted_columns", options)
    table, columns = pair.table, pair.chosen or _find_columns(pair)
    truth, predicted = _read(pair, columns)
    true_rows, rows = align(pair, predicted.ids, columns, skip_unpredicted, may_have_more=True)
    truth, predicted = truth.take(true_rows), predicted.take(rows)
    if predicted.has_unknown.any():
        blank = truth.ids[predicted.has_unknown.argmax()]
        doubt(f"{table.path} has no prediction for row {quoted(blank)}. Fill such rows in.")
    is_guess = not (pair.chosen or table.is_array or is_from_predict(table.headings))
    may_be_a_copy = is_guess and any(i not in columns and not is_text(table, i) for i in pair.free)
    if may_be_a_copy and len(rows) >= FEWEST_ROWS_TO_JUDGE and not (truth.y != predicted.y).nnz:
        doubt(
            f"{table.name_all(columns)} in {table.path} equals the truth, and may be a copy of it. "
            f"Name the predictions with {option(pair.option)}, even if they are those."
        )
    return truth, predicted


def on_the_same_labels(
    pairs: Sequence[tuple[LabelledRows, LabelledRows]],
) -> tuple[LabelledRows, list[LabelledRows], list[str]]:
    """Return the truth and each file's predictions, with the rows that they share and all names.

    Also return the names that only some of the files brought.
    """
    (first, _), *others = pairs
    if not others:
        return first, [pairs[0][1]], []
    names = list(dict.fromkeys(name for truth, _ in pairs for name in truth.names))
    truths, predictions = [], []
    for (truth, predicted), rows in zip(pairs, shared_rows([x for x, _ in pairs]), strict=True):
        truths.append(with_names(truth.take(rows), names))
        predictions.append(with_names(predicted.take(rows), names))
    if any((truth.y != truths[0].y).nnz for truth in truths):
        paths = " and ".join(str(predicted.table.path) for predicted in predictions)
        raise ValueError(
            f"{paths} predict different labels, so their F cannot be compared. Name those that "
            f"both have with {option('label_columns')}."
        )
    shared = set(first.names).intersection(*(truth.names for truth, _ in others))
    return truths[0], predictions, [name for name in names if name not in shared]


def _find_columns(pair: Pair) -> list[int]:
    """Take the columns that are headed as predictions, or as labels, or else the only ones."""
    table, names = pair.table, pair.truth.names
    if is_from_predict(table.headings) or "tag_column" in table.stated:
        return table.find_all(table.stated.get("tag_column", "labels"), pair.option)
    if table.numbers is not None:
        return table.find_labels() if table.find_labels else []
    columns = [
        i for i in table.of_kind(pair.free, "flag", "whole", "words") if not is_text(table, i)
    ]
    columns = sorted({*columns} - {*table.headed(columns, _headings.names_the_truth)})
    # Predictions may all be empty, and scores get an error of their own.
    columns = columns or table.headed(pair.free, _headings.names_labels, _headings.names_a_score)
    columns = table.headed(columns, _headings.names_a_prediction) or columns
    flags = table.of_kind(columns, "flag")
    are_named = any(x.keys() >= {*names} for x in groups_named_for(names, table, flags))
    if len(names) > 1 and (are_named or len(names) == len(flags) == len(columns)):
        return flags
    columns = table.headed(columns, _headings.names_a_target, _headings.names_tags) or columns
    schema = pair.truth.schema
    is_told = schema.options.names_the_labels or table.headed(columns, _headings.names_a_prediction)
    is_told = is_told or pair.truth.table.headed(schema.labels, _headings.names_the_truth)
    if pair.is_one_file and columns and not is_told:
        # PyCaret heads its predictions `Label`.
        columns = [*columns, *schema.labels[:1]]
    return pair.only_choice([[column] for column in columns])


def _read(pair: Pair, columns: list[int]) -> tuple[LabelledRows, LabelledRows]:
    truth, table = pair.truth, pair.table
    # Lists of numbers, such as 4,27, pass for fractions.
    if scores := [i for i in table.of_kind(columns, "fraction") if "." in "".join(table.cells(i))]:
        raise ValueError(f"{table.path} has scores in {table.name_all(scores)}. {_TO_DECIDE}")
    id_column = None if pair.is_one_file else pair.id
    schema = Schema(options=Options(unknown_labels="keep"), id=id_column, labels=columns)
    are_flags = truth.schema.layout == "flags"
    if truth.has_two_sides and len(columns) == 1:
        return truth, _one_label(pair, schema)
    marks_one = are_flags and table.kind(columns[0]) == "flag" and not truth.has_one_each
    if len(columns) == 1 and not marks_one:
        return _with_same_names(pair, _tags(pair, schema, truth.names))
    # One column that is named for a label is scored alone.
    matched = match_columns(pair._replace(chosen=columns) if len(columns) == 1 else pair, columns)
    predicted = labels_of(table, replace(schema, labels=[*matched.values()]))
    return with_names(truth, [*matched]), replace(predicted, names=[*matched])


def _tags(pair: Pair, schema: Schema, known: Sequence[str]) -> LabelledRows:
    """The result has the known names, and then any others that are predicted."""
    table, of_truth = pair.table, pair.truth.schema
    cells = table.distinct(schema.labels[0])[0]
    if of_truth.options.label_names and all(map(str.isdecimal, cells)) and not {*cells} & {*known}:
        schema, known = replace(schema, options=replace(schema.options, label_names=known)), []
    separator = best_separator(cells, known, of_truth.separator) if known else "none"
    schema = replace(schema, layout="tags", separator=separator, names=known)
    if of_truth.layout == "vectors":
        return replace(labels_of(table, replace(schema, layout="vectors")), names=list(known))
    rows = labels_of(table, schema)
    has_vectors = any(heading.endswith("]") for heading in table.headings)
    if has_vectors and rows.sizes.min() == rows.sizes.max() > 1:
        doubt(f"{table.path} only ranks each row's candidates by their scores. {_TO_DECIDE}")
    return rows


def _with_same_names(pair: Pair, predicted: LabelledRows) -> tuple[LabelledRows, LabelledRows]:
    truth = pair.truth
    others = predicted.names[len(truth.names) :]
    if others and not predicted.y[:, : len(truth.names)].nnz:
        raise _strangers(pair, others)
    numbers = [{int(x) for x in rows.used_names if x.isdecimal()} for rows in (truth, predicted)]
    if others and any(numbers[0] == {x + shift for x in numbers[1]} != set() for shift in (-1, 1)):
        doubt(
            f"{pair.table.path} numbers its classes from {min(numbers[1])}, and the truth from "
            f"{min(numbers[0])}. Number them alike."
        )
    # Tags do not show a label that no row has, so there the others are false alarms.
    if truth.schema.layout == "tags" or truth.has_one_each:
        return with_names(truth, predicted.names), predicted
    if others and not truth.schema.options.label_columns:
        own = truth.table.typed("label_columns", truth.schema.labels)
        doubt(f"{_strangers(pair, others)} To score only the true labels, give {own}.")
    return truth, with_names(predicted, truth.names)


def _one_label(pair: Pair, schema: Schema) -> LabelledRows:
    table, (column,), (name,) = pair.table, schema.labels, pair.truth.names
    classes, positive = pair.truth.two_sides()
    spelt = _cells.spelt_as(classes, table.distinct(column)[0])
    if table.kind(column) in ("flag", "fraction") and not {*spelt.values()} <= {*classes}:
        # 1 is the positive class by one convention, and the last in sorted order by another.
        if positive != classes[-1] and not groups_named_for([positive], table, [column]):
            doubt(
                f"{table.path} has 0 and 1, and not {listing(classes)}. If 1 stands for "
                f"{quoted(positive)}, use that name as the column's heading."
            )
        return replace(labels_of(table, schema), names=[name])
    # Transformers calls 0 and 1 by these names.
    synonyms = [] if pair.truth.schema.names else ["negative", "positive"]
    known = list(dict.fromkeys([*classes, name, *synonyms]))
    rows = _tags(pair, schema, known)
    used = rows.used_names
    # A model of one label may call it anything.
    if len(used) == 1 and is_from_predict(table.headings) and "class" not in table.headings:
        return any_of(rows, used, name)
    # Beside named classes, one more is only another negative.
    strangers = [x for x in used if x not in known]
    if strangers and (synonyms or strangers == used):
        raise _strangers(pair, strangers)
    return any_of(rows, [positive, name, *synonyms[1:]], name)


def _strangers(pair: Pair, names: list[str]) -> ValueError:
    truth = pair.truth
    advice = f"spell them alike, or name those that are numbers with {option('label_names')}"
    return ValueError(
        f"{pair.table.path} predicts labels that {truth.table.path} lacks: {listing(names)}. If "
        f"they are the same as its {listing(truth.schema.names or truth.names)}, {advice}."
    )
