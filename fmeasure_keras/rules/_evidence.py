"""How good rules are: their contest out of fold, and bootstrap intervals of their F."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fmeasure_keras._progress import Reporter, stage
from fmeasure_keras.layers import Decoder
from fmeasure_keras.ops import Objective
from fmeasure_keras.rules._held_out import HeldOut, decide
from fmeasure_keras.rules._rule import Rule
from fmeasure_keras.rules._truth import Decisions, PackedLabels, Truth

_RESAMPLES = 1000
_BLOCK_FLOATS = 2**22
_INTERVAL_ENDS = (0.025, 0.975)


class Entrant(NamedTuple):
    """A rule, and the rows that it is fitted and judged on."""

    rule: Rule
    held_out: HeldOut

    def fit(self, objective: Objective) -> Decoder:
        return self.rule.fit(self.held_out, objective)


class Contest(NamedTuple):
    """Each entrant's cross-validated labels, and their F."""

    decisions: dict[str, PackedLabels]
    scores: dict[str, float]

    @property
    def winner(self) -> str:
        """The first of the best."""
        return max(self.scores, key=self.scores.__getitem__)


def run_contest(
    entrants: Mapping[str, Entrant], objective: Objective, folds: int, seed: int, verbose: bool
) -> Contest:
    decisions: dict[str, PackedLabels] = {}
    for held_out in dict.fromkeys(entrant.held_out for entrant in entrants.values()):
        rules = {name: rule for name, (rule, rows) in entrants.items() if rows is held_out}
        fold_of = held_out.deal_folds(folds, seed)
        decisions |= _cross_validate(rules, held_out, objective, fold_of, verbose)
    scores = {
        name: entrant.held_out.score(decisions[name], objective)
        for name, entrant in entrants.items()
    }
    return Contest(decisions, scores)


def _cross_validate(
    rules: Mapping[str, Rule],
    held_out: HeldOut,
    objective: Objective,
    fold_of: np.ndarray,
    verbose: bool,
) -> dict[str, PackedLabels]:
    """Return each rule's labels, decided so that fitting gives it no advantage."""
    decisions = {name: PackedLabels(*held_out.labels.shape) for name in rules}
    fitted = {name: rule for name, rule in rules.items() if rule.can_overfit}

    def decide_fold(in_fold: np.ndarray, reporter: Reporter) -> None:
        # One object for all the rules, so that they share its calibrations.
        others = held_out[~in_fold]
        outputs = held_out.outputs[in_fold]
        for done, (name, rule) in enumerate(fitted.items(), start=1):
            reporter.show(done, len(fitted))
            decisions[name][in_fold] = decide(rule.fit(others, objective), outputs)

    folds = np.unique(fold_of)
    for fold in folds:
        with stage(f"Trying the rules on fold {fold + 1} of {len(folds)}", verbose) as reporter:
            decide_fold(fold_of == fold, reporter)
    for name in rules.keys() - fitted.keys():
        decisions[name][:] = decide(rules[name].fit(held_out, objective), held_out.outputs)
    return decisions


def bootstrap(
    truth: Truth, decisions: Mapping[str, Decisions], objective: Objective, seed: int
) -> dict[str, np.ndarray]:
    """Score every prediction on the same resamples of the groups, so that differences pair up."""
    terms = {name: _terms_by_group(truth, labels, objective) for name, labels in decisions.items()}
    scores = {name: np.empty(_RESAMPLES) for name in terms}
    rng = np.random.default_rng(seed)
    count = int(truth.group_numbers.max()) + 1
    num_blocks = min(max(count, truth.num_labels) * _RESAMPLES // _BLOCK_FLOATS + 1, _RESAMPLES)
    # A resample that lost a rare label's positives would score that label 0/0. Random weights, as
    # in the Bayesian bootstrap, lose none.
    is_macro = objective.average == "macro"
    for block in np.array_split(range(_RESAMPLES), num_blocks):
        if is_macro:
            weights = rng.exponential(size=(count, len(block)))
        else:
            draws = (rng.integers(count, size=count) for _ in block)
            weights = np.stack([np.bincount(x, minlength=count) for x in draws], 1, dtype="float64")
        for name, matrices in terms.items():
            totals = np.stack([(matrix.T @ weights).T for matrix in matrices])
            scores[name][block] = objective.score(totals)
    if is_macro:
        # Each label's ratio is biased a little, which a mean over labels does not average out.
        for name, matrices in terms.items():
            observed = objective.score(np.stack([matrix.sum(axis=0) for matrix in matrices]))
            scores[name] += observed - scores[name].mean()
    return scores


def interval_of(resampled: np.ndarray) -> tuple[float, float]:
    """Return the middle 95%."""
    low, high = np.quantile(resampled, _INTERVAL_ENDS).tolist()
    return low, high


def _terms_by_group(truth: Truth, decisions: Decisions, objective: Objective) -> list[Any]:
    """Return a sparse matrix for each of the objective's terms, with a row for each group."""
    from scipy import sparse

    membership = sparse.csr_array((np.ones(len(truth)), (truth.group_numbers, range(len(truth)))))
    blocks = [[*map(sparse.csr_array, terms)] for terms in truth.terms(decisions, objective)]
    return [membership @ sparse.vstack(term) for term in zip(*blocks, strict=True)]
