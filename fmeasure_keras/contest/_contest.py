"""The contest between rules, in which none is judged on rows that it was fitted on."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from fmeasure_keras._utils.matrices import stacked
from fmeasure_keras._utils.messages import stage
from fmeasure_keras._utils.threads import one_blas_thread
from fmeasure_keras.contest._folds import deal_folds
from fmeasure_keras.contest._resampling import Record, bootstrap, interval_of, record_of
from fmeasure_keras.contest._tasks import FLOOR_RULE, Task
from fmeasure_keras.held_out._rows import HeldOut, Truth
from fmeasure_keras.ops._counts import Counts
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.rules._rule import Rule


class Trial(NamedTuple):
    """How every rule did on one model's output, and which won."""

    held_out: HeldOut
    rules: dict[str, Rule]
    records: dict[str, Record]
    winner: str

    @property
    def record(self) -> Record:
        return self.records[self.winner]


# Given a fold's number, it returns all the rows as that fold is to see them.
RowsOfFold: TypeAlias = Callable[[int], HeldOut]


class Contest(NamedTuple):
    """What is to be maximised, and how the rows are split."""

    task: Task
    objective: Objective
    folds: int
    seed: int

    def trial(self, held_out: HeldOut, verbose: bool, of_fold: RowsOfFold | None = None) -> Trial:
        """Try every suitable rule. Probabilities that were themselves fitted need `of_fold`."""
        rules = self.task.suitable_rules(held_out, self.objective)
        with one_blas_thread():
            records = self.cross_validate(rules, held_out, verbose, of_fold)
        return Trial(held_out, rules, records, self.winner_of(records, held_out))

    def cross_validate(
        self,
        rules: Mapping[str, Rule],
        held_out: HeldOut,
        verbose: bool = False,
        of_fold: RowsOfFold | None = None,
    ) -> dict[str, Record]:
        """Return what each rule makes of these rows, out of fold if it could overfit them."""
        fold_of = deal_folds(held_out, self.folds, self.seed)
        folds = np.unique(fold_of)
        parts: dict[str, list[Counts]] = {
            key: [] for key in rules if of_fold or rules[key].can_overfit
        }
        for fold in folds:
            # One object for all the rules, so that they share its calibrations.
            rows = of_fold(fold) if of_fold else held_out
            fitted_on, judged_on = rows[fold_of != fold], rows[fold_of == fold]
            with stage(f"Trying the rules on fold {fold + 1} of {len(folds)}", verbose) as reporter:
                for done, key in enumerate(parts, start=1):
                    reporter.show(done, len(parts))
                    parts[key].append(self._try(rules[key], fitted_on, judged_on))
            del rows, fitted_on, judged_on

        places = np.argsort(np.argsort(fold_of, kind="stable"))
        counts = {
            key: Counts(*(stacked(count)[places] for count in zip(*by_fold, strict=True)))
            for key, by_fold in parts.items()
        }
        others = (key for key in rules if key not in counts)
        counts |= {key: self._try(rules[key], held_out, held_out) for key in others}
        return {key: record_of(self.task, held_out, counts[key], self.objective) for key in rules}

    def winner_of(self, records: Mapping[str, Record], truth: HeldOut) -> str:
        """Return the first of the best, or the task's favourite if no rule clearly beats it.

        From few rows, the best of several noisy scores is often the wrong rule.
        """
        if self.task.floor:
            return FLOOR_RULE
        favourite = next(
            (x for x in self.task.favourites(truth, self.objective) if x in records), None
        )
        to_match = max(record.score for record in records.values())
        if favourite and not self._is_clearly_beaten(favourite, records, truth):
            to_match = records[favourite].score
        return next(key for key, record in records.items() if record.score == to_match)

    def overfit_of(self, rule: Rule, record: Record, held_out: HeldOut) -> float:
        """Return how much more than its record a rule scores on rows that it was fitted on."""
        counts = self._try(rule, held_out, held_out)
        fitted = record_of(self.task, held_out, counts, self.objective)
        return max(fitted.score - record.score, 0)

    def _is_clearly_beaten(self, key: str, records: Mapping[str, Record], truth: Truth) -> bool:
        leaders = {other: x for other, x in records.items() if x.score > records[key].score}
        if not leaders:
            return False
        resampled = bootstrap({key: records[key], **leaders}, truth, self.objective, self.seed)
        return any(interval_of(resampled[other] - resampled[key])[0] > 0 for other in leaders)

    def _try(self, rule: Rule, fitted_on: HeldOut, judged_on: HeldOut) -> Counts:
        return rule.fit(fitted_on, self.objective).counts(judged_on)
