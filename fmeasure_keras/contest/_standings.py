"""How rules did on some rows: scores, gains, intervals and the verdict. Every report shows this."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from fmeasure_keras.contest._resampling import (
    Interval,
    Record,
    bootstrap,
    interval_of,
    interval_of_score,
    margin_of_best,
    margin_of_chance,
    swapped_gains,
)
from fmeasure_keras.contest._tasks import Opponent
from fmeasure_keras.held_out._rows import HeldOut, Truth
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.rules._floors import KeptFloor
from fmeasure_keras.rules._rule import Rule

# Fitted on other rows, an opponent's F would move by about this share of what it overfits.
_FITTING_NOISE = 0.5
# Runs of neighbours miss related rows that lie far apart, so a claim on them needs more room.
_ROOM_FOR_RUNS = 1.5
_MOST_DECIMALS = 4


@dataclass(frozen=True)
class RuleScore:
    """A rule's cross-validated F, and its gains over 0.5 and over the best single threshold.

    With one class for each row or position, they are over argmax and over tuning for each class.
    Each interval is the middle 95% of paired bootstrap resamples. The selected rule's are wider,
    to allow for its having won, for the noise of fitting, and for gains that rest on few rows.
    """

    description: str
    fbeta: float
    gain: float
    gain_interval: tuple[float, float]
    gain_over_threshold: float = 0.0
    gain_over_threshold_interval: tuple[float, float] = (0.0, 0.0)


class Gain(NamedTuple):
    """A difference in F, with its 95% interval."""

    size: float
    interval: Interval

    @property
    def is_clear(self) -> bool:
        return self.interval[0] > 0

    def widened_to(self, margin: float) -> "Gain":
        low, high = self.interval
        ends = (min(low, self.size - margin), max(high, self.size + margin))
        return Gain(self.size, (max(ends[0], -1.0), min(ends[1], 1.0)))

    def __str__(self) -> str:
        low, high = self.interval
        return f"{points(self.size)} ({points(low)} to {points(high)})"


def points(difference: float, decimals: int = 2) -> str:
    """Spell a difference in F, with more digits if it would otherwise pass for 0."""
    shown = (
        places for places in range(decimals, _MOST_DECIMALS + 1) if round(100 * difference, places)
    )
    return f"{100 * difference:+z.{next(shown, decimals)}f}"


@dataclass(frozen=True)
class Standings:
    """Each rule's F and its gains over the opponents: first the baseline, and then the rival."""

    objective: Objective
    opponents: tuple[Opponent, Opponent]
    selected: str
    rules: dict[str, RuleScore]
    # The scores on other rows that made the choice, if these rows played no part in it.
    validation: Mapping[str, float] = field(default_factory=dict)
    # What only the page and `compare` show: the interval of each F, and what each rule does.
    intervals: Mapping[str, Interval] = field(default_factory=dict)
    explanations: Mapping[str, str] = field(default_factory=dict)
    # What the selected rule keeps, if it was not chosen for its F.
    floor: KeptFloor | None = None
    # Whether the selected rule clearly beats decisions that ignore the scores.
    beats_guessing: bool = True

    @classmethod
    def measure(
        cls,
        rules: Mapping[str, Rule],
        records: Mapping[str, Record],
        truth: Truth,
        objective: Objective,
        opponents: tuple[Opponent, Opponent],
        selected: str,
        seed: int,
        *,
        validation: Mapping[str, float] | None = None,
        overfits: Mapping[str, float] | None = None,
    ) -> Self:
        """`overfits` has how much more an opponent scores on rows that it was fitted on."""
        resampled = bootstrap(records, truth, objective, seed)

        def margin_over(opponent: str) -> float:
            swapped = swapped_gains(records[selected], records[opponent], truth, objective, seed)
            of_rows = margin_of_chance(swapped)
            if validation is None:
                gains = {key: x - resampled[opponent] for key, x in resampled.items()}
                of_rows = max(of_rows, margin_of_best(gains[selected], list(gains.values())))
            if isinstance(truth, HeldOut) and truth.has_runs:
                of_rows *= _ROOM_FOR_RUNS
            return math.hypot(of_rows, _FITTING_NOISE * (overfits or {}).get(opponent, 0))

        def gain(key: str, opponent: Opponent) -> Gain:
            size = records[key].score - records[opponent.key].score
            plain = Gain(size, interval_of(resampled[key] - resampled[opponent.key]))
            is_claimed = key == selected != opponent.key
            return plain.widened_to(margin_over(opponent.key)) if is_claimed else plain

        baseline, rival = opponents
        scores = {
            key: RuleScore(
                x.description, records[key].score, *gain(key, baseline), *gain(key, rival)
            )
            for key, x in rules.items()
        }
        intervals = {
            key: interval_of_score(x, truth, objective, seed) for key, x in records.items()
        }
        explanations = {key: rule.explanation for key, rule in rules.items()}
        return cls(
            objective, opponents, selected, scores, validation or {}, intervals, explanations
        )

    @property
    def are_test_rows(self) -> bool:
        return bool(self.validation)

    @property
    def has_gain(self) -> bool:
        over_baseline, _ = self.gains(self.selected)
        return over_baseline is not None and over_baseline.is_clear and self.beats_guessing

    def gains(self, key: str) -> list[Gain | None]:
        """Return a rule's gain over each opponent, or None where it is that opponent."""
        rule = self.rules[key]
        gains = (
            Gain(rule.gain, rule.gain_interval),
            Gain(rule.gain_over_threshold, rule.gain_over_threshold_interval),
        )
        pairs = zip(self.opponents, gains, strict=True)
        return [None if opponent.key == key else gain for opponent, gain in pairs]

    def verdict(self) -> Iterator[str]:
        """Yield sentences on the selected rule."""
        if self.floor:
            yield from self.floor.verdict()
            return
        if not self.beats_guessing:
            yield (
                "No gain: the rule is not clearly better than ignoring the scores, as by making "
                "the same prediction for every row. The model may be weak, or its scores may be in "
                "another order than the true rows."
            )
            return
        baseline, _ = self.opponents
        scores = self.validation or {key: rule.fbeta for key, rule in self.rules.items()}
        best = max(scores, key=scores.__getitem__)
        is_passed_over = scores[best] > scores[self.selected]
        if self.selected == baseline.key:
            beat = "clearly beat" if is_passed_over else "beat"
            yield f"No gain: no rule {beat} {baseline.name} on the rows that chose it."
        elif is_passed_over:
            yield (
                "It is usually the best on new rows, and so stays: on the rows that chose it, the "
                f"lead of {self.rules[best].description} may be noise."
            )
        where = "On test rows" if self.are_test_rows else "In cross-validation"
        for opponent, gain in zip(self.opponents, self.gains(self.selected), strict=True):
            if gain is not None:
                yield f"{where}, its gain over {opponent.name} is {_judged(gain)}."


def _judged(gain: Gain) -> str:
    low, high = gain.interval
    judgement = "may be noise"
    if gain.is_clear or high < 0:
        judgement = "is clear" if gain.is_clear else "is a clear loss"
    interval = f"95% interval: {points(low)} to {points(high)}"
    return f"{points(gain.size)} points ({interval}), which {judgement}"
