"""The roles that only training needs: the input, the groups, and the file's own split."""

from dataclasses import replace

import numpy as np

from fmeasure_keras._utils.messages import listing
from fmeasure_keras.data._doubts import doubt
from fmeasure_keras.data.inference._ids import PARTS, TRAINING, VALIDATION, is_split, is_text
from fmeasure_keras.data.tables import _cells, _headings
from fmeasure_keras.data.tables._schema import Schema
from fmeasure_keras.data.tables._table import Table

# Fewer values than this may be a category, as a school's subjects are.
_FEWEST_GROUPS = 20
_FOLDS_FOR_ONE_HELD = 5


def for_training(table: Table, schema: Schema, has_images: bool) -> Schema:
    """Afterwards, the schema has features or one text, and neither beside images."""
    splits = [i for i in schema.unused if is_split(table, i) and table.count(i) > 1]
    if len(splits) > 1:
        doubt(
            f"{table.path} has several splits, {table.name_all(splits)}. To use the first, give "
            f"{table.typed('ignore_columns', splits[1:])}."
        )
    group = schema.group if schema.options.group_column is not None else _find_group(table, schema)
    features = [] if has_images else [i for i in schema.features if i != group]
    texts = [] if has_images else [*schema.texts]
    if not has_images and schema.options.text_column is None:
        # Titles may be both the ids and the input. Beside another input, a `name` is none.
        texts = [i for i in [schema.id] if i is not None and is_text(table, i)] + texts
        plain = [i for i in texts if not _headings.may_name_an_id(table.headings[i])]
        texts = plain if plain or features else texts
    if texts and (features or len(texts) > 1):
        problem = "both features and text" if features else "several columns of text"
        ways = [table.typed("text_column", texts[:1])]
        ways += [f"for the features {table.typed('ignore_columns', texts)}"] if features else []
        doubt(
            f"{table.path} has {problem}, in {table.name_all(texts)}, and a model reads one input. "
            f"Say which, as in {', or '.join(ways)}."
        )
    schema = replace(schema, features=[] if texts else features, texts=texts[:1])
    return replace(schema, group=group, split=next(iter(splits), None))


def _find_group(table: Table, schema: Schema) -> int | None:
    """Return the one column that names a person, or another id, and repeats."""
    others = [*schema.unused, *schema.features] if table.numbers is None else []
    others = table.of_kind(others, "words", "whole")
    repeating = [i for i in others if 1 < table.count(i) < len(table.lines)]
    people = table.headed(repeating, _headings.names_a_person)
    ids = table.headed(repeating, lambda x: _headings.names_an_id(x) or x.lower() == "group")
    ids = [i for i in ids if i not in people and table.count(i) >= _FEWEST_GROUPS]
    owners = people + sorted(ids, key=table.count, reverse=True)
    if not owners:
        return None
    has_blanks = any(map(_cells.is_missing, table.distinct(owners[0])[0]))
    if len(owners) == 1 and table.count(owners[0]) >= _FEWEST_GROUPS and not has_blanks:
        return owners[0]
    doubt(
        f"Rows of {table.path} share values in {table.name_all(owners)}, and would be split "
        f"between training and test. To keep them together, give "
        f"{table.typed('group_column', owners[:1])}. If such rows may be on both sides, give "
        "'none'."
    )
    return None


def parts_of(table: Table, column: int) -> np.ndarray:
    """Return each row's part. Of numbered folds, the last fifth is for validation."""
    heading = _headings.words_of(table.headings[column])
    cells, rows = table.distinct(column)
    if heading.startswith("is "):
        marked = PARTS[heading.removeprefix("is ")]
        part_of = {1: marked, 0: VALIDATION if marked == TRAINING else TRAINING}
        parts = [part_of.get(_cells.flag_of(cell) or 0) for cell in cells]
    elif heading.endswith("fold") and cells[0].casefold() not in PARTS:
        folds = sorted(cells, key=lambda cell: (len(cell), cell))
        held = folds[-max(len(folds) // _FOLDS_FOR_ONE_HELD, 1) :]
        parts = [VALIDATION if cell in held else TRAINING for cell in cells]
    else:
        parts = [PARTS.get(cell.casefold()) for cell in cells]
    if None in parts or TRAINING not in parts:
        raise ValueError(
            f"{table.path} has {listing(cells)} in its split, {table.name_all([column])}. "
            "Spell its parts 'train', 'validation' and 'test'. To split the rows anew, give "
            f"{table.typed('ignore_columns', [column])}."
        )
    return np.array(parts)[rows]
