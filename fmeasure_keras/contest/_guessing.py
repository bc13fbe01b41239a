"""Whether a rule beats decisions that ignore the scores, such as predicting every row.

Scores that say nothing, as those of other rows do, let a rule gain much over a cut at 0.5 merely by
finding the best such guess.
"""

from collections.abc import Iterator

import numpy as np

from fmeasure_keras.contest._contest import Contest
from fmeasure_keras.contest._resampling import Record, bootstrap, interval_of, record_of
from fmeasure_keras.held_out._masks import HeldOutMasks
from fmeasure_keras.held_out._rows import Truth
from fmeasure_keras.ops._counts import Counts
from fmeasure_keras.ops._objective import Objective

# Fixed sets of labels are tried up to this size, which bounds the work on very many labels.
_LARGEST_SET = 64
# A guess with a few lucky exceptions passes any paired test, so the lead must also be more than
# this share of F (1 - F). At an F of 0.5, that is half a point.
_LEAST_LEAD = 0.02


def beats_guessing(contest: Contest, truth: Truth, record: Record, lowest: float) -> bool:
    """Judge the rule that has this record, and an F of at least `lowest`."""
    task, objective, _, seed = contest
    is_informed = lowest > _chance_level(truth, record.counts, objective)
    if objective.task == "classes" and not is_informed:
        return False
    least_lead = _LEAST_LEAD * record.score * (1 - record.score)
    # Most rules are so far ahead that no guess needs to be tried.
    for counts in _guesses_above(lowest - least_lead, truth, objective):
        guess = record_of(task, truth, counts, objective)
        lead = record.score - guess.score
        if not is_informed:
            records = {"rule": record, "guess": guess}
            lead, _ = interval_of(np.subtract(*bootstrap(records, truth, objective, seed).values()))
        if lead <= least_lead:
            return False
    return True


def _chance_level(truth: Truth, counts: Counts, objective: Objective) -> float:
    """Return the F of the same predictions, dealt to rows at random, or 1 if totals cannot tell."""
    if objective.is_instance_wise or objective.is_segmentation:
        return 1.0
    _, true_size, predicted_size = (x[truth.known_labels] for x in truth.totals(counts))
    hits = true_size * predicted_size / _known_sizes(truth)[truth.known_labels]
    return _score_of(Counts(hits, true_size, predicted_size), objective)


def _known_sizes(truth: Truth) -> np.ndarray:
    known = truth.where_known(np.broadcast_to(True, truth.labels.shape))
    return np.einsum("n,nm->m", truth.row_weights, known)


def _guesses_above(least: float, truth: Truth, objective: Objective) -> Iterator[Counts]:
    if isinstance(truth, HeldOutMasks):
        yield from truth.counts_of_none_and_all()
        return
    guess, score = _best_fixed_set(truth, objective)
    if score >= least:
        yield truth.count(np.broadcast_to(guess, truth.labels.shape))


def _best_fixed_set(truth: Truth, objective: Objective) -> tuple[np.ndarray, float]:
    """Return the labels that are best to predict for every row alike, and the F of that."""
    weights = truth.row_weights
    true_size = np.einsum("n,nm->m", weights, truth.labels)
    known_size = _known_sizes(truth)
    commonest = np.argsort(-true_size * objective.counted_classes(len(true_size)), kind="stable")

    if objective.is_multiclass:
        size = 1
    elif objective.averages_labels:
        size = int(np.count_nonzero(true_size[commonest[: objective.max_labels]]))
    elif objective.pools_labels:
        hits, sizes = true_size[commonest].cumsum(), known_size[commonest].cumsum()
        size = 1 + objective.fbeta(Counts(hits, hits[-1:], sizes))[: objective.max_labels].argmax()
    else:
        columns = commonest[:_LARGEST_SET][: objective.max_labels]
        row_sizes = truth.labels.sum(axis=1, keepdims=True, dtype="float64")
        known = None if truth.known is None else truth.known[:, columns]
        of_rows = objective.prefix_scores(truth.labels[:, columns], row_sizes, known)
        scores = np.average(of_rows, axis=0, weights=weights)
        return np.argsort(commonest) < scores.argmax(), scores.max()

    guess = np.argsort(commonest) < size
    counts = Counts(true_size * guess, true_size, known_size * guess)
    return guess, _score_of(Counts(*(x[truth.known_labels] for x in counts)), objective)


def _score_of(totals: Counts, objective: Objective) -> float:
    terms = objective.row_terms(Counts(*(total[None] for total in totals)))
    return float(objective.score(np.concatenate(terms)))
