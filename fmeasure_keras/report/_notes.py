"""Caveats about an F on these rows."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fmeasure_keras._utils.matrices import as_sparse
from fmeasure_keras._utils.messages import listing, option
from fmeasure_keras.held_out._rows import Truth
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.report._label_scores import LabelScore

_FEWEST_POSITIVES = 10


def notes_on(
    truth: Truth, names: Sequence[str], labels: Mapping[str, LabelScore], objective: Objective
) -> Iterator[str]:
    if objective.task == "labels":
        yield from _notes_on_labels(truth, objective)
    elif objective.task == "classes" and np.count_nonzero(truth.labels.sum(axis=0)) == 1:
        yield "Every row has the same class, so these rows cannot show which rule is best."
    if objective.ignore_classes:
        ignored = [names[place] for place in objective.ignore_classes]
        labels = {name: label for name, label in labels.items() if name not in ignored}
        yield f"The overall F leaves out {listing(ignored)}."
    free = [name for name, label in labels.items() if not label.support and label.fbeta]
    if objective.averages_labels and free:
        overall = np.mean([label.fbeta for label in labels.values()])
        present = np.mean([label.fbeta for label in labels.values() if label.support])
        yield (
            f"Labels with no positives score 100 by never being predicted: {listing(free)}. Macro "
            f"F is {100 * overall:.2f}, but {100 * present:.2f} over the labels that have "
            "positives. Without zero_division=1, such labels score 0."
        )
    in_groups = truth.sum_in_groups(as_sparse(truth.labels)) > 0
    positives = dict(zip(names, in_groups.sum(axis=0), strict=True))
    few = [name for name in labels if positives[name] < _FEWEST_POSITIVES]
    if few and (objective.averages_labels or len(labels) == 1):
        yield (
            f"There are fewer than {_FEWEST_POSITIVES} independent positives for {listing(few)}. "
            "That is too few to judge by, so F on new rows may be far from what is reported."
        )


def _notes_on_labels(truth: Truth, objective: Objective) -> Iterator[str]:
    if objective.is_instance_wise and truth.num_labels == 1:
        yield (
            "With one label, instance-wise F is only accuracy. For F, choose the average 'binary'."
        )
    if truth.num_labels > 1 and np.all(truth.labels.sum(axis=1) == 1):
        yield (
            "Every row has exactly one label, but a rule for labels may give it none or several. "
            f"For exactly one, set {option('task')} to 'classes'."
        )
