"""Reading a table for a model without images, whose input is its features or else its text."""

import re
from collections import Counter
from dataclasses import replace

from fmeasure_keras.data._labels import Labels, Precedent
from fmeasure_keras.data.tables._cells import is_distinct
from fmeasure_keras.data.tables._headings import names_tags
from fmeasure_keras.data.tables._prose import text_columns, text_like, the_only_text
from fmeasure_keras.data.tables._roles import assign_roles
from fmeasure_keras.data.tables._table import Choices, Table
from fmeasure_keras.data.tables._table_labels import read_table_labels

_SAMPLE = 500


def read_input_table(table: Table, choices: Choices, like: Precedent | None) -> Labels:
    """Find the text before any other column, which could otherwise be taken for ids or tags."""
    if like is None:
        is_settled = choices.text_column is not None or "text_column" in table.stated
        text = None if is_settled else _find_text(table, choices)
    else:
        text = None if like.text_heading is None else text_like(table, like.text_heading)
        choices = replace(choices, text_column=None)
        # A few test rows may not show what the training rows did.
        if text is not None and table.has_header and like.tag_heading in table.headings:
            choices = replace(choices, tag_column=like.tag_heading, label_columns=None)
    if text is not None:
        choices = replace(choices, text_column=table.headings[text] or text + 1)
    return read_table_labels(table, choices, like)


def _find_text(table: Table, choices: Choices) -> int | None:
    named = (choices.tag_column, choices.group_column, choices.id_column)
    taken = {i for i, heading in enumerate(table.headings) if heading in named}
    taken |= {*table.find_all(choices.ignore_columns, "ignore_columns"), *(table.index or ())}
    columns = text_columns(table, (i for i in table.texts if i not in taken))
    if not columns or _reads_without_text(table, choices, columns):
        return None
    return the_only_text(table, columns)


def _reads_without_text(table: Table, choices: Choices, texts: list[int]) -> bool:
    """Whether the table makes sense as labels and features, or as the tags of images."""
    try:
        roles = assign_roles(table, choices, ())
    except ValueError:
        return False
    are_tags_guessed = choices.tag_column is None and len(roles.features) <= 1
    if roles.tags is not None and are_tags_guessed and not _reuses_words(table, roles.tags):
        return False
    has_ids = roles.id is None or is_distinct(table.cells(roles.id))
    return has_ids and (bool(roles.features) or roles.tags in texts)


def _reuses_words(table: Table, column: int) -> bool:
    """Most tags recur. In a sample of texts or codes, most words turn up only once."""
    counts = Counter(re.findall(r"\w+", " ".join(table.cells(column)[:_SAMPLE])))
    is_headed = names_tags(table.headings[column])
    return is_headed or 2 * sum(count > 1 for count in counts.values()) >= len(counts)
