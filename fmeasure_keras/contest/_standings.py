"""How rules did on some rows: their scores, gains and intervals. Every report shows this."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from fmeasure_keras.contest._contest import Contest
from fmeasure_keras.contest._guessing import beats_guessing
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


@dataclass(frozen=True)
class RuleScore:
    """A rule's cross-validated F, and its gains over 0.5 and over the best single threshold.

    With one class for each row or position, they are over argmax and over tuning for each class.
    Each interval is the middle 95% of paired bootstrap resamples. The selected rule's are wider,
    to allow for its having won, for the noise of fitting, and for gains that rest on few rows.
    For a class map under the average `"macro"`, `iou` is the mean IoU, and the gains are in that.
    """

    description: str
    fbeta: float
    gain: float
    gain_interval: tuple[float, float]
    gain_over_threshold: float = 0.0
    gain_over_threshold_interval: tuple[float, float] = (0.0, 0.0)
    iou: float | None = None

    @property
    def score(self) -> float:
        """What the rules are ranked by."""
        return self.fbeta if self.iou is None else self.iou


class Gain(NamedTuple):
    """A difference in F, with its 95% interval."""

    size: float
    interval: Interval

    @property
    def is_clear(self) -> bool:
        return self.interval[0] > 0

    @property
    def is_clear_loss(self) -> bool:
        return self.interval[1] < 0

    def widened_to(self, margin: float) -> "Gain":
        low, high = self.interval
        ends = (min(low, self.size - margin), max(high, self.size + margin))
        return Gain(self.size, (max(ends[0], -1.0), min(ends[1], 1.0)))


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
    thresholds_only: bool = False

    @classmethod
    def measure(
        cls,
        contest: Contest,
        rules: Mapping[str, Rule],
        records: Mapping[str, Record],
        truth: Truth,
        selected: str,
        *,
        validation: Mapping[str, float] | None = None,
        overfits: Mapping[str, float] | None = None,
        floor: KeptFloor | None = None,
    ) -> Self:
        """`overfits` has how much more an opponent scores on rows that it was fitted on."""
        task, objective, _, seed = contest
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

        # Beside a mean IoU, Dice is a mean over the same classes: those that are true or predicted.
        of_f = replace(objective, as_iou=False, task="classes") if objective.as_iou else objective
        baseline, rival = task.opponents
        scores = {
            key: RuleScore(
                x.description,
                records[key].score_under(of_f),
                *gain(key, baseline),
                *gain(key, rival),
                iou=records[key].score if objective.as_iou else None,
            )
            for key, x in rules.items()
        }
        intervals = {
            key: interval_of_score(x, truth, objective, seed) for key, x in records.items()
        }
        lowest, _ = intervals[selected]
        return cls(
            objective=objective,
            opponents=task.opponents,
            selected=selected,
            rules=scores,
            validation=validation or {},
            intervals=intervals,
            explanations={key: rule.explanation for key, rule in rules.items()},
            floor=floor,
            thresholds_only=task.thresholds_only,
            beats_guessing=beats_guessing(contest, truth, records[selected], lowest),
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


def paired_gains(
    contest: Contest, records: Mapping[str, Record], truth: Truth, base: str, claimed: str | None
) -> dict[str, Gain]:
    """Return each record's gain over one of them. A gain that is claimed must also beat chance."""
    _, objective, _, seed = contest
    resampled = bootstrap(records, truth, objective, seed)
    gains = {
        key: Gain(x.score - records[base].score, interval_of(resampled[key] - resampled[base]))
        for key, x in records.items()
    }
    if claimed is not None:
        swapped = swapped_gains(records[claimed], records[base], truth, objective, seed)
        gains[claimed] = gains[claimed].widened_to(margin_of_chance(swapped))
    return gains
