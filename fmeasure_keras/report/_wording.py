"""The words for each figure of a report, which its text, its page and its plots share."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from fmeasure_keras._utils.messages import counted, quoted
from fmeasure_keras.contest._model_choice import ModelScore
from fmeasure_keras.contest._standings import Gain, Standings
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.rules._floor_measures import MEASURES
from fmeasure_keras.rules._floors import KeptFloor

_MOST_DECIMALS = 4
_DIGITS = 4
_DIGITS_OF_A_LOGIT = 8

_MEANINGS = {
    "samples": "It is computed for each row, and then averaged over the rows.",
    "micro": "It is computed once, over every label of every row.",
    "macro": "It is computed for each label, and then averaged, so rare labels count fully.",
    "binary": "It is computed for the one label.",
}
_MEANINGS_FOR_CLASSES = {
    "micro": "It is computed once, over all rows, and so equals accuracy.",
    "macro": "It is computed for each class, and then averaged, so rare classes count fully.",
    "weighted": "It is computed for each class, and then averaged by the classes' sizes.",
}
_MEANINGS_FOR_MASKS = {
    "samples": "It is computed for each class's mask in each image, and then averaged.",
    "micro": "It is computed once, over every class's pixels in every image.",
    "macro": "It is computed for each class, over its pixels in every image, and then averaged.",
    "binary": "It is computed once, over the pixels of every image.",
}


def title_of(objective: Objective) -> str:
    if objective.as_iou:
        return "Mean IoU"
    of_each = "Mean" if objective.is_segmentation else "Instance-wise"
    kind = of_each if objective.is_instance_wise else str(objective.average).capitalize()
    is_dice = objective.is_segmentation and objective.beta == 1
    return f"{kind} Dice" if is_dice else f"{kind} F{objective.beta:g}"


def meaning_of(objective: Objective) -> str:
    if objective.is_segmentation:
        return _MEANINGS_FOR_MASKS[str(objective.average)]
    if objective.ignore_classes and objective.pools_labels:
        return "It is computed once, over all the classes that count."
    return (_MEANINGS_FOR_CLASSES if objective.is_multiclass else _MEANINGS)[str(objective.average)]


def gain_text(gain: Gain) -> str:
    low, high = gain.interval
    return f"{points(gain.size)} ({points(low)} to {points(high)})"


def verdict_on(standings: Standings) -> Iterator[str]:
    """Yield sentences on the selected rule."""
    if standings.floor:
        yield from _verdict_on_floor(standings.floor)
        return
    if not standings.beats_guessing:
        yield (
            "No gain: the rule is not clearly better than ignoring the scores, as by making "
            "the same prediction for every row. The model may be weak, or its scores may be in "
            "another order than the true rows."
        )
        return
    baseline, _ = standings.opponents
    selected = standings.selected
    scores = standings.validation or {key: rule.score for key, rule in standings.rules.items()}
    best = max(scores, key=scores.__getitem__)
    is_passed_over = scores[best] > scores[selected]
    where = "on the validation rows" if standings.are_test_rows else "in cross-validation"
    if selected == baseline.key:
        beat = "clearly beat" if is_passed_over else "beat"
        yield f"No gain: no rule {beat} {baseline.name} {where}."
    elif is_passed_over:
        yield (
            f"Another rule, {standings.rules[best].description}, scored a little higher {where}, "
            "but by no more than chance could explain. So we kept the rule that usually does best "
            "on new data."
        )
    if ties := [key for key in scores if key != selected and scores[key] == scores[selected]]:
        tied = " and ".join(standings.rules[key].description for key in ties)
        yield f"It is tied with {tied} {where}. Of tied rules, the simplest is chosen."
    where = "On test rows" if standings.are_test_rows else "In cross-validation"
    for opponent, gain in zip(standings.opponents, standings.gains(selected), strict=True):
        if gain is not None:
            yield f"{where}, its gain over {opponent.name} is {_judged(gain)}."


def verdict_on_models(models: Mapping[str, ModelScore], selected: str | None) -> Iterator[str]:
    """Yield sentences on which of several models is used."""
    if selected is None or len(models) == 1:
        return
    blend = next((x for x in models.values() if x.is_blend), None)
    used = "a blend of all the models" if models[selected] is blend else f"only {quoted(selected)}"
    yield f"The decoder uses {used}."
    if blend is None:
        return
    gain = blend.over_best_model
    yield f"The blend's gain over the best single model is {_judged(gain)}."
    if models[selected] is blend and gain.size <= 0:
        yield "The blend is used because its probabilities are more accurate than one model's."
    elif models[selected] is not blend and gain.size > 0:
        yield "The blend is not used, since its probabilities are hardly more accurate."


def headline_of(standings: Standings, reached: float | None) -> str:
    """`reached` is the measure that a floor maximises, over all labels together."""
    if not (floor := standings.floor):
        return f"{title_of(standings.objective)} of {standings.rules[standings.selected].score:.1%}"
    wanted = "their own floors" if floor.minima else f"a floor of {100 * floor.minimum:g}%"
    if failed := sum(cut.bound is None for cut in floor.cuts.values()):
        return (
            f"{failed:,} of {len(floor.cuts):,} labels predict {MEASURES[floor.measure].fallback}, "
            f"since they cannot keep {wanted} on {floor.measure}"
        )
    wanted = "each label's own floor" if floor.minima else wanted
    return f"{floor.other.capitalize()} of {reached or 0:.1%}, under {wanted} on {floor.measure}"


def _verdict_on_floor(floor: KeptFloor) -> Iterator[str]:
    surely = f"{100 * floor.confidence:g}% confidence"
    kept = [cut for cut in floor.cuts.values() if cut.bound is not None]
    # Release 0.3.0 stored reports in which no cut keeps the floor.
    if len(floor.cuts) > 1 or not kept:
        wanted = f"a {floor.measure} of {100 * floor.minimum:g}%"
        wanted = f"their own floor on {floor.measure}" if floor.minima else wanted
        yield (
            f"On rows like the held-out ones, {len(kept):,} of {len(floor.cuts):,} labels keep "
            f"{wanted}, each with {surely}."
        )
    else:
        (cut,) = kept
        yield (
            f"With {surely}, {floor.measure} is at least {cut.bound:.1%} on rows like the "
            f"held-out ones. Expect a precision near {cut.precision:.1%} and a recall near "
            f"{cut.recall:.1%}."
        )
    cost = 100 * np.mean([cut.cost for cut in floor.cuts.values()])
    yield (
        f"The safety margin costs {cost:z.1f} points of {floor.other}"
        f"{', as a mean over the labels' if len(floor.cuts) > 1 else ''}. A threshold with no "
        "margin would miss the floor about half of the time."
    )


def points(difference: float, decimals: int = 2) -> str:
    """Spell a difference in F, with more digits if it would otherwise pass for 0."""
    shown = (
        places for places in range(decimals, _MOST_DECIMALS + 1) if round(100 * difference, places)
    )
    return f"{100 * difference:+z.{next(shown, decimals)}f}"


def points_with_interval(gain: Gain) -> str:
    low, high = gain.interval
    return f"{points(gain.size)} points (95% interval: {points(low)} to {points(high)})"


def _judged(gain: Gain) -> str:
    judgement = "may be noise"
    if gain.is_clear or gain.is_clear_loss:
        judgement = "is clear" if gain.is_clear else "is a clear loss"
    return f"{points_with_interval(gain)}, which {judgement}"


def threshold_text(threshold: float, is_exact: bool = False) -> str:
    """Give four digits of the distance from 0 or 1, so that 0.99997 does not read as 1."""
    if is_exact:
        return np.format_float_positional(np.float32(threshold), trim="-")
    if abs(threshold) > 1:
        return f"{threshold:.{_DIGITS_OF_A_LOGIT}g}"
    nines = math.floor(-math.log10(1 - threshold)) if 0.9 < threshold < 1 else 0
    return f"{threshold:.{_DIGITS + nines}g}"


def are_all_one(thresholds: Mapping[str, float]) -> bool:
    return len(set(thresholds.values())) == 1


def sentence_on_thresholds(
    thresholds: Mapping[str, float] | None, objective: Objective, are_logits: bool, is_exact: bool
) -> str:
    if thresholds is None and objective.is_multiclass:
        return "The rule has no threshold: it weighs the classes against each other, and picks one."
    if thresholds is None:
        others = "image's other pixels" if objective.is_segmentation else "row's other scores"
        limit = (
            f" A row gets at most {counted(objective.max_labels, 'label')}."
            if objective.max_labels
            else ""
        )
        return f"The rule has no fixed threshold: each decision depends on the {others} too.{limit}"
    what = "a pixel" if objective.is_segmentation else "a label"
    what += " whose logit" if are_logits else " whose probability"
    if not are_all_one(thresholds):
        return f"It predicts {what} is above its own threshold, in the table."
    (threshold,) = set(thresholds.values())
    if threshold >= 1 and not are_logits:
        return "Its threshold is 1, which no probability passes."
    if threshold < 0 and not are_logits:
        return "Its threshold is below 0, so every probability passes it."
    return f"It predicts {what} is above the threshold {threshold_text(threshold, is_exact)}."
