"""What `select_decoder` found: a view of the standings, each label's scores, and caveats."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fmeasure_keras._utils.messages import listing, printable
from fmeasure_keras.ops._objective import Counts, Objective
from fmeasure_keras.rules._floors import FloorCut, KeptFloor
from fmeasure_keras.rules._held_out import Truth
from fmeasure_keras.rules._standings import RuleScore, Standings
from fmeasure_keras.rules._tasks import CLASSES, LABELS, TASKS, Task

_WIDTH = 92
_NAME_WIDTH = 24
_GAIN_WIDTH = 28
_MOST_LABELS_SHOWN = 30
_MOST_CONFUSIONS = 10
_FEWEST_POSITIVES = 10
# Headings, and their widths.
_LABEL_COLUMNS = {"support": 9, "precision": 11, "recall": 8, "F": 8}
_MASK_COLUMNS = {"images": 8, "Dice": 8, "IoU": 8, "drawn if absent": 17, "missed if present": 19}
_CUT_COLUMNS = {"threshold": 11, "bound": 8, "cost": 8}


@dataclass(frozen=True)
class LabelScore:
    """The number of rows that have a label, and how the selected rule finds them out of fold."""

    support: int
    precision: float
    recall: float
    fbeta: float


@dataclass(frozen=True)
class MaskScore(LabelScore):
    """A class's Dice, as `fbeta`, and its IoU, both averaged as the report's own score is.

    `support` counts images, and precision and recall pool the pixels. The last two are shares of
    the images that lack the class and of those that have it, or None if there are none.
    """

    iou: float
    drawn_if_absent: float | None
    missed_if_present: float | None


@dataclass(frozen=True)
class Confusion:
    """How many rows of one class the selected rule gives another, out of fold."""

    true: str
    predicted: str
    rows: int


@dataclass(frozen=True)
class Report:
    """What `select_decoder` found. Print it for its tables and a verdict."""

    selected: str
    rules: dict[str, RuleScore]
    beta: float
    average: str
    rows: int
    zero_division: float = 1.0
    labels: dict[str, LabelScore] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    task: str = LABELS.name
    confusions: tuple[Confusion, ...] = ()
    floor: KeptFloor | None = None

    @property
    def has_gain(self) -> bool:
        """Whether the interval of the selected rule's gain over 0.5, or argmax, lies above 0."""
        return self._standings.has_gain

    def __str__(self) -> str:
        sentences = [f"Note: {note}" for note in self.notes]
        sentences += [f"Selected: {self.rules[self.selected].description}."]
        sentences += self._standings.verdict()
        paragraphs = [textwrap.fill(sentence, _WIDTH) for sentence in sentences]
        parts = [self._rule_table(), self._label_table(), self._confusion_table(), paragraphs]
        return "\n\n".join("\n".join(line.rstrip() for line in part) for part in parts if part)

    __repr__ = __str__

    @property
    def _standings(self) -> Standings:
        task = TASKS[self.task]
        opponents = (task.baseline, task.rival)
        objective = Objective.of_report(vars(self))
        return Standings(objective, opponents, self.selected, self.rules, floor=self.floor)

    def _rule_table(self) -> list[str]:
        standings = self._standings

        def line(mark: str, name: str, score: str, gains: Sequence[object]) -> str:
            cells = "".join(f"{gain or ''!s:<{_GAIN_WIDTH}}" for gain in gains)
            return f"{mark} {name:<{_NAME_WIDTH}}{score:>7}    {cells}"

        title = standings.objective.title
        unit = "images" if standings.objective.has_positions else "rows"
        how = "measured" if self.floor else "cross-validated"
        lines = [
            f"{title} (%), {how} on {self.rows:,} {unit}, with 95% intervals",
            line(" ", "rule", "F", [f"gain over {x.name}" for x in standings.opponents]),
        ]
        for key, rule in self.rules.items():
            mark = "*" if key == self.selected else " "
            lines.append(
                line(mark, rule.description, f"{100 * rule.fbeta:.2f}", standings.gains(key))
            )
        return lines

    def _label_table(self) -> list[str]:
        if not self.labels:
            return []
        names = list(self.labels)
        if len(names) > _MOST_LABELS_SHOWN:
            names = sorted(names, key=lambda name: -self.labels[name].support)[:_MOST_LABELS_SHOWN]
        width = max(_NAME_WIDTH, *(len(printable(name)) for name in names))
        objective = self._standings.objective
        columns = _MASK_COLUMNS if objective.has_positions else _LABEL_COLUMNS
        cuts = self.floor.cuts if self.floor and objective.averages_labels else {}
        columns = columns | (_CUT_COLUMNS if cuts else {})

        def line(name: str, cells: Iterable[str]) -> str:
            padded = map(str.rjust, cells, columns.values())
            return f"  {printable(name):<{width}}{''.join(padded)}"

        lines = [line("label" if self.task == LABELS.name else "class", columns)]
        for name in names:
            label = self.labels[name]
            of_cut = cut_cells(cuts[name], 2) if cuts else []
            lines.append(line(name, [f"{label.support:,}", *percentages(label, 2), *of_cut]))
        if hidden := len(self.labels) - len(names):
            lines.append(f"  The report's `labels` has these and the {hidden:,} rarer ones.")
        return lines

    def _confusion_table(self) -> list[str]:
        lines = [
            f"  {x.rows:7,}  {printable(x.true)}, taken for {printable(x.predicted)}"
            for x in self.confusions
        ]
        return [f"  {'rows':>7}  commonest confusions", *lines] if lines else []


def percentages(label: LabelScore, decimals: int) -> list[str]:
    """Return the scores of a table's row, with a dash for a ratio of 0/0 that would show as 100."""
    if isinstance(label, MaskScore):
        scores = [label.fbeta, label.iou, label.drawn_if_absent, label.missed_if_present]
    else:
        has_hits = label.support > 0 and label.recall > 0
        ratios = [x if has_hits or x == 0 else None for x in (label.precision, label.recall)]
        scores = [*ratios, label.fbeta]
    return ["-" if x is None else f"{100 * x:.{decimals}f}" for x in scores]


def cut_cells(cut: FloorCut, decimals: int) -> list[str]:
    bound = "-" if cut.bound is None else f"{100 * cut.bound:.{decimals}f}"
    return [f"{cut.threshold:.4g}", bound, f"{100 * cut.cost:z.{decimals}f}"]


def label_scores(
    truth: Truth, names: Sequence[str], counts: Counts, objective: Objective
) -> dict[str, LabelScore]:
    """Score each label that is known in any row, or each class that is true or predicted."""
    totals = truth.totals(counts)

    def share_of_hits(sizes: np.ndarray) -> np.ndarray:
        undefined = np.full_like(sizes, objective.zero_division)
        return np.divide(totals.hits, sizes, out=undefined, where=sizes > 0)

    columns = zip(
        (counts.true_size > 0).sum(axis=0).tolist(),
        share_of_hits(totals.predicted_size).tolist(),
        share_of_hits(totals.true_size).tolist(),
        objective.fbeta(totals).tolist(),
        strict=True,
    )
    scores = [LabelScore(*column) for column in columns]
    is_listed = truth.known_labels
    if objective.task == CLASSES.name:
        is_listed = totals.true_size + totals.predicted_size > 0
    elif objective.has_positions:
        scores = _for_masks(scores, truth, counts, objective)
    return {names[index]: scores[index] for index in np.flatnonzero(is_listed).tolist()}


def _for_masks(
    scores: list[LabelScore], truth: Truth, counts: Counts, objective: Objective
) -> list[LabelScore]:
    of_masks = Counts(*(count.toarray() for count in counts))
    stakes = truth.weighted(np.ones(truth.labels.shape))

    def mean(values: np.ndarray, among: np.ndarray | bool = True) -> list[float | None]:
        sums = zip((values * among * stakes).sum(axis=0), (among * stakes).sum(axis=0), strict=True)
        return [float(total / count) if count else None for total, count in sums]

    scored = of_masks if objective.is_instance_wise else truth.totals(counts)
    dice = scored.fbeta(1.0, objective.zero_division)
    is_drawn = of_masks.predicted_size > 0
    columns: dict[str, list[Any]] = {
        "fbeta": mean(objective.fbeta(scored)),
        "iou": mean(dice / (2 - dice)),
        "drawn_if_absent": mean(is_drawn, ~truth.labels),
        "missed_if_present": mean(~is_drawn, truth.labels),
    }
    return [
        MaskScore(**vars(score) | {name: column[index] for name, column in columns.items()})
        for index, score in enumerate(scores)
    ]


def commonest_confusions(
    truth: Truth, names: Sequence[str], counts: Counts, objective: Objective
) -> tuple[Confusion, ...]:
    if objective.task != CLASSES.name:
        return ()
    pairs = np.column_stack([truth.labels.argmax(axis=1), counts.predicted_size.argmax(axis=1)])
    pairs, rows = np.unique(pairs[pairs[:, 0] != pairs[:, 1]], axis=0, return_counts=True)
    commonest = np.argsort(-rows, kind="stable")[:_MOST_CONFUSIONS]
    return tuple(Confusion(names[pairs[i, 0]], names[pairs[i, 1]], int(rows[i])) for i in commonest)


def notes_on(
    task: Task,
    truth: Truth,
    names: Sequence[str],
    labels: dict[str, LabelScore],
    objective: Objective,
) -> Iterator[str]:
    yield from task.notes(truth, objective)
    free = [name for name, label in labels.items() if not label.support and label.fbeta]
    if objective.averages_labels and free:
        overall = np.mean([label.fbeta for label in labels.values()])
        present = np.mean([label.fbeta for label in labels.values() if label.support])
        yield (
            f"Labels with no positives score 100 by never being predicted: {listing(free)}. Macro "
            f"F is {100 * overall:.2f}, but {100 * present:.2f} over the labels that have "
            "positives. With zero_division 0, such labels score 0."
        )
    positives = dict(zip(names, truth.any_in_group(truth.labels).sum(axis=0), strict=True))
    few = [name for name in labels if positives[name] < _FEWEST_POSITIVES]
    if few and (objective.averages_labels or len(labels) == 1):
        yield (
            f"Fewer than {_FEWEST_POSITIVES} independent positives are too few to judge by: "
            f"{listing(few)}. On new rows, F may be far from what is reported."
        )
