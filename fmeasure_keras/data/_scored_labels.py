"""What `fmeasure-keras select` reads: labels, scores, and any weights and groups."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fmeasure_keras._files import StrPath
from fmeasure_keras._messages import DataWarning, listing
from fmeasure_keras._progress import tell
from fmeasure_keras.data._labels import Labels
from fmeasure_keras.data._matching import matched
from fmeasure_keras.data._readers import existing, is_table, read_like
from fmeasure_keras.data._scores import read_scores
from fmeasure_keras.data.formats import format_of, read_tables
from fmeasure_keras.data.tables import Choices


class ScoredLabels(NamedTuple):
    """Arrays with the same rows. Unknown labels are -1."""

    labels: Labels
    scores: np.ndarray
    score_names: list[str]  # What a later table of scores must head its columns with
    weights: np.ndarray | None
    groups: Sequence[str] | None


def read_scored_labels(
    labels_file: StrPath,
    scores_file: StrPath,
    *,
    weight_column: str | None = None,
    group_column: str | None = None,
    ignore_columns: Sequence[str] = (),
    header: bool | None = None,
    id_column: str | None = None,
    verbose: bool = True,
    **label_options: Any,
) -> ScoredLabels:
    """Read both files. `ignore_columns` and `id_column` apply to whichever has those headings."""
    paths = [existing(labels_file), existing(scores_file)]
    if paths[0].samefile(paths[1]):
        raise ValueError(f"{paths[0]} cannot be both the labels and the scores. Give two files.")
    in_labels, in_scores = (_headings(path, header) for path in paths)
    set_aside = [*ignore_columns, *filter(None, (weight_column, group_column))]
    if absent := [name for name in set_aside if name not in (*in_labels, *in_scores)]:
        raise ValueError(f"Neither {paths[0]} nor {paths[1]} has a column {listing(absent)}.")

    def id_column_among(own: list[str], others: list[str]) -> str | None:
        return None if id_column in others and id_column not in own else id_column

    labels = read_like(
        None,
        paths[0],
        header=header,
        id_column=id_column_among(in_labels, in_scores),
        ignore_columns=[name for name in set_aside if name in in_labels],
        group_column=group_column,
        weight_column=weight_column,
        verbose=verbose,
        **label_options,
    )
    scores = read_scores(
        paths[1],
        labels.names,
        header=header,
        id_column=id_column_among(in_scores, in_labels),
        ignore_columns=set_aside,
    )
    tell(f"{paths[1]}: {scores.summary}", verbose)
    others = labels._others
    labels, values = matched(labels, paths[0], scores)

    is_array = format_of(paths[1]) == "array"
    takes_label_names = is_array and len(labels.names) == len(scores.headings)
    score_names = labels.names if takes_label_names else scores.headings
    return ScoredLabels(labels, values, score_names, others.weights, others.groups)


def _headings(path: Path, header: bool | None) -> list[str]:
    # The full reading repeats any doubt.
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        return next(read_tables(path, Choices(header), 1)).headings if is_table(path) else []
