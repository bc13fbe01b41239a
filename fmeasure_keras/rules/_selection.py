"""Choosing the best decision rule for a model that is already trained."""

from typing import NamedTuple

from fmeasure_keras._arguments import check_beta, check_integer
from fmeasure_keras._backend import Tensor
from fmeasure_keras.layers import Decoder
from fmeasure_keras.ops import Objective
from fmeasure_keras.rules._catalogue import BASELINE, RULES
from fmeasure_keras.rules._evidence import Entrant, bootstrap, run_contest
from fmeasure_keras.rules._held_out import HeldOut
from fmeasure_keras.rules._report import Report, RuleScore

_FEWEST_ROWS = 4


class Selection(NamedTuple):
    """The best decoder, and the evidence for it."""

    decoder: Decoder
    report: Report


def select_decoder(
    y_true: Tensor,
    y_prob: Tensor,
    *,
    beta: float = 1.0,
    average: str = "auto",
    folds: int = 5,
    seed: int = 0,
) -> Selection:
    """Find the decision rule that gives a trained model its highest F, with no retraining.

    Every rule that suits the objective is cross-validated on these rows, and the best is fitted on
    all of them. The probabilities may come from any framework. GFM and LFP maximise each row's F,
    so they compete only for `average="samples"`.

    Args:
        y_true: The true labels of rows that the model was not trained on, as 0 and 1, `(n, m)`.
            With one label, `(n,)` will do.
        y_prob: The model's output for those rows: each label's probability, in the same shape, or
            the output of a GFM head.
        beta: How many times more recall matters than precision: 1 for F1, 2 for F2.
        average: Which F to raise: `"samples"` is the mean of each row's F, `"micro"` pools all
            entries, `"macro"` is the mean of each label's F, and `"binary"` is the F of a single
            label. `"auto"` is `"samples"` for several labels, and `"binary"` for one.
        folds: The number of folds that each rule is cross-validated on.
        seed: Seeds the folds and the bootstrap.

    Returns:
        A named tuple `(decoder, report)`. The report prints as a table, and has `selected`,
        `has_gain`, and `rules`, with each rule's `fbeta`, `gain` over 0.5 and `gain_interval`.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> y_prob = rng.random((400, 3))
        >>> y_true = rng.random((400, 3)) < np.sqrt(y_prob)  # The model is too doubtful.
        >>> decoder, report = fk.select_decoder(y_true, y_prob, average="micro")
        >>> report.has_gain
        True
    """
    beta = check_beta(beta)
    folds = check_integer("folds", folds, 2)
    seed = check_integer("seed", seed, 0)
    held_out = HeldOut.of(y_true, y_prob)
    objective = Objective.to_maximise(held_out.num_labels, beta, average)
    check_enough_rows(held_out, folds)

    entrants = {
        key: Entrant(rule, held_out)
        for key, rule in RULES.items()
        if rule.suits(objective, held_out)
    }
    contest = run_contest(entrants, objective, folds, seed)
    intervals = bootstrap(held_out.labels, contest.decisions, BASELINE, objective, seed)
    rule_scores = {
        key: RuleScore(
            RULES[key].description, score, score - contest.scores[BASELINE], intervals[key].gain
        )
        for key, score in contest.scores.items()
    }
    report = Report(contest.winner, rule_scores, beta, str(objective.average), len(held_out))
    return Selection(entrants[contest.winner].fit(objective), report)


def check_enough_rows(held_out: HeldOut, folds: int) -> None:
    needed = max(folds, _FEWEST_ROWS)
    with_a_positive = held_out.labels.any(axis=1).sum()
    with_a_negative = (~held_out.labels).any(axis=1).sum()
    if min(with_a_positive, with_a_negative) < needed:
        raise ValueError(
            f"To compare rules, `y_true` needs {needed} or more rows with a 1, and as many "
            "with a 0. Hold out more rows."
        )
