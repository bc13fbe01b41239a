"""Choosing among several models and their blend.

Each is judged under its own best rule, and the blend is fitted anew for every fold. F is noisy, and
the best of several models' F is partly luck. So unless F clearly settles it, the blend wins only if
its probabilities fit the truth better than one model's, which far fewer rows can show.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fmeasure_keras._utils.messages import quoted, stage
from fmeasure_keras._utils.threads import one_blas_thread
from fmeasure_keras.contest._contest import Contest, Trial
from fmeasure_keras.contest._folds import deal_folds
from fmeasure_keras.contest._standings import Gain, paired_gains
from fmeasure_keras.held_out._models import HeldOutModels
from fmeasure_keras.layers._blends import Blend
from fmeasure_keras.rules._blending import FittedBlend, blended_parts

# The share of the best model's cross-entropy that a blend must save, to be worth running them all.
_LEAST_SAVING = 0.005
# Under a floor, one of this many parts of the rows fits the blend and chooses.
_PARTS_FOR_A_FLOOR = 3


@dataclass(frozen=True)
class ModelScore:
    """How a model, or the blend, did under its own best rule.

    Precision and recall are those of all labels together. The gain in F is over the best single
    model, with its paired 95% interval.
    """

    rule: str
    description: str
    fbeta: float
    precision: float | None
    recall: float | None
    gain: float
    gain_interval: tuple[float, float]
    is_blend: bool = False

    @property
    def over_best_model(self) -> Gain:
        return Gain(self.gain, self.gain_interval)


class ModelChoice(NamedTuple):
    """The winner, with its trial, and all the scores from the highest down."""

    name: str
    trial: Trial
    source: Blend | str
    scores: dict[str, ModelScore]
    notes: tuple[str, ...] = ()


def choose_model(contest: Contest, held_out: HeldOutModels, verbose: bool) -> ModelChoice:
    names = list(held_out.as_read)
    if contest.task.floor and len(names) > 1:
        return _choose_for_a_floor(contest, held_out, verbose)
    trials = _trials_of_each(contest, held_out, verbose)
    best = max(trials, key=lambda name: trials[name].record.score)
    if len(names) == 1 or contest.task.thresholds_only:
        return ModelChoice(best, trials[best], best, _scores(contest, trials))

    key = _name_of_blend(names)
    with stage("Trying the blend", verbose), one_blas_thread():
        of_folds, losses = _blends_of_folds(contest, held_out)
        blend = FittedBlend.of(blended_parts(held_out), contest.objective)
        trials[key] = contest.trial(
            blend.rows(held_out), False, lambda fold: of_folds[fold].rows(held_out)
        )
    scores = _scores(contest, trials, key)
    gain = scores[key].over_best_model
    if gain.is_clear or (_fits_better(losses) and not gain.is_clear_loss):
        return ModelChoice(key, trials[key], blend.layer(held_out), scores)
    return ModelChoice(best, trials[best], best, scores)


def _choose_for_a_floor(contest: Contest, held_out: HeldOutModels, verbose: bool) -> ModelChoice:
    """A floor holds only if the rows that set its threshold had no say in what it is applied to."""
    chooses = deal_folds(held_out, _PARTS_FOR_A_FLOOR, contest.seed) == 0
    choosing, setting = held_out[chooses], held_out[~chooses]
    trials = _trials_of_each(contest, setting, verbose)
    names = list(trials)
    with one_blas_thread():
        _, losses = _blends_of_folds(contest, choosing)
    best = names[losses[:, :-1].sum(axis=0).argmin()]
    notes = (
        f"{len(choosing):,} of the {len(held_out):,} rows were used to choose among the models. "
        "The floor needs fresh rows, so only the others were used to set the threshold.",
    )
    if contest.task.thresholds_only:
        return ModelChoice(best, trials[best], best, _scores(contest, trials), notes)
    key = _name_of_blend(names)
    with one_blas_thread():
        blend = FittedBlend.of(blended_parts(choosing), contest.objective)
    trials[key] = contest.trial(blend.rows(setting), verbose=False)
    scores = _scores(contest, trials, key)
    if _fits_better(losses):
        return ModelChoice(key, trials[key], blend.layer(held_out), scores, notes)
    return ModelChoice(best, trials[best], best, scores, notes)


def _trials_of_each(contest: Contest, held_out: HeldOutModels, verbose: bool) -> dict[str, Trial]:
    trials = {}
    for name in held_out.as_read:
        with stage(f"Trying the rules on {quoted(name)}", verbose):
            trials[name] = contest.trial(held_out.model(name), verbose=False)
    return trials


def _blends_of_folds(
    contest: Contest, held_out: HeldOutModels
) -> tuple[dict[int, FittedBlend], np.ndarray]:
    """Return a blend fitted without each fold, and the losses on it, `(folds, models + 1)`.

    The last is the blend's. Each other is that of a blend of one model, since a blend also
    calibrates, and must not win by that alone.
    """
    fold_of = deal_folds(held_out, contest.folds, contest.seed)
    blends, losses = {}, []
    for fold in np.unique(fold_of).tolist():
        # One object for each model, so that all these blends share its calibration.
        models = blended_parts(held_out[fold_of != fold])
        blends[fold] = FittedBlend.of(models, contest.objective)
        alone = [FittedBlend.of({name: x}, contest.objective) for name, x in models.items()]
        judged_on = held_out[fold_of == fold]
        losses.append([blend.loss(judged_on) for blend in (*alone, blends[fold])])
    return blends, np.array(losses)


def _fits_better(losses: np.ndarray) -> bool:
    """Choosing a model is a fit too, so each fold judges the one that the other folds choose."""
    of_models, of_blend = losses[:, :-1], losses[:, -1]
    chosen = (of_models.sum(axis=0) - of_models).argmin(axis=1)
    return bool(of_blend.sum() < (1 - _LEAST_SAVING) * of_models[range(len(losses)), chosen].sum())


def _name_of_blend(model_names: list[str]) -> str:
    name = "blend"
    while name in model_names:
        name = f"new {name}"
    return name


def _scores(
    contest: Contest, trials: Mapping[str, Trial], blend: str | None = None
) -> dict[str, ModelScore]:
    best = max((name for name in trials if name != blend), key=lambda x: trials[x].record.score)
    truth = trials[best].held_out
    records = {name: trial.record for name, trial in trials.items()}
    gains = paired_gains(contest, records, truth, best, claimed=blend)
    return {
        name: ModelScore(
            trial.winner,
            trial.rules[trial.winner].description,
            trial.record.score,
            *truth.totals(trial.record.counts).pooled_precision_and_recall(),
            *gains[name],
            is_blend=name == blend,
        )
        for name, trial in sorted(trials.items(), key=lambda item: -item[1].record.score)
    }
