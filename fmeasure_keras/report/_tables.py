"""The tables of a report, and their layout as text."""

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from fmeasure_keras._utils.messages import printable
from fmeasure_keras.contest._model_choice import ModelScore
from fmeasure_keras.contest._standings import Standings
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.report._label_scores import Confusion, LabelScore, MaskScore
from fmeasure_keras.report._wording import are_all_one, gain_text, threshold_text, title_of
from fmeasure_keras.rules._floors import KeptFloor

_WIDTH = 92
_GAIN_WIDTH = 28
_NAME_WIDTH = 24
_NARROWEST_COLUMN = 6


def label_columns(
    labels: Mapping[str, LabelScore],
    objective: Objective,
    thresholds: Mapping[str, float] | None = None,
    floor: KeptFloor | None = None,
    *,
    decimals: int,
    are_exact: bool = False,
) -> dict[str, dict[str, str]]:
    """Return the cells of the table of labels, by heading and then by name."""

    def percent(share: float | None) -> str:
        return "-" if share is None else f"{100 * share:z.{decimals}f}"

    columns: dict[str, dict[str, str]] = defaultdict(dict)
    has_own_thresholds = thresholds is not None and not are_all_one(thresholds)
    cuts = floor.cuts if floor and objective.averages_labels else {}
    for name, label in labels.items():
        columns["images" if objective.is_segmentation else "support"][name] = f"{label.support:,}"
        for heading, share in _shares_of(label).items():
            columns[heading][name] = percent(share)
        if thresholds and has_own_thresholds:
            columns["threshold"][name] = threshold_text(thresholds.get(name, 1.0), are_exact)
        if floor and isinstance(floor.minima, dict):
            columns["floor"][name] = percent(floor.minima.get(name))
        if cuts:
            columns["bound"][name] = percent(cuts[name].bound if name in cuts else None)
            columns["cost"][name] = percent(cuts[name].cost if name in cuts else None)
    return dict(columns)


def _shares_of(label: LabelScore) -> dict[str, float | None]:
    """A ratio of 0/0 is None."""
    if isinstance(label, MaskScore):
        rates = {
            "drawn if absent": label.drawn_if_absent,
            "missed if present": label.missed_if_present,
        }
        return {"Dice": label.fbeta, "IoU": label.iou, **rates}
    return {
        "precision": label.precision if label.is_predicted else None,
        "recall": label.recall if label.support else None,
        "F": label.fbeta,
    }


def label_table(
    names: Sequence[str], columns: Mapping[str, Mapping[str, str]], objective: Objective
) -> list[str]:
    if not names:
        return []
    return _laid_out("label" if objective.task == "labels" else "class", names, columns)


def model_table(models: Mapping[str, ModelScore], selected: str | None) -> list[str]:
    if not models:
        return []
    columns = {
        "best rule": {name: x.description for name, x in models.items()},
        "F": {name: f"{100 * x.fbeta:.2f}" for name, x in models.items()},
        "gain over the best model": {
            name: gain_text(x.over_best_model) if x.gain or x.is_blend else ""
            for name, x in models.items()
        },
    }
    heading, *lines = _laid_out("model", list(models), columns)
    marks = ("*" if name == selected else " " for name in models)
    return [heading, *(mark + line[1:] for mark, line in zip(marks, lines, strict=True))]


def _laid_out(
    noun: str, names: Sequence[str], columns: Mapping[str, Mapping[str, str]]
) -> list[str]:
    rows = [[noun, *columns], *([printable(x), *(c[x] for c in columns.values())] for x in names)]
    first, *widths = (max(*map(len, cells), _NARROWEST_COLUMN) for cells in zip(*rows, strict=True))
    return [
        "  ".join(["", name.ljust(max(first, _NAME_WIDTH)), *map(str.rjust, cells, widths)])
        for name, *cells in rows
    ]


def confusion_table(confusions: Sequence[Confusion]) -> list[str]:
    lines = [
        f"  {x.rows:7,}  {printable(x.true)}, taken for {printable(x.predicted)}"
        for x in confusions
    ]
    return [f"  {'rows':>7}  commonest confusions", *lines] if lines else []


def rule_table(standings: Standings, num_rows: int) -> list[str]:
    def line(mark: str, key: str, name: str, scores: Sequence[str], gains: Iterable[str]) -> str:
        figures = "".join(f"{score:>{width}}" for score, width in zip(scores, widths, strict=True))
        cells = "".join(f"{gain:<{_GAIN_WIDTH}}" for gain in gains)
        # A comparison's results are looked up by these keys.
        method = (
            key.ljust(max(map(len, ["method", *standings.rules])) + 2)
            if standings.are_test_rows
            else ""
        )
        return f"{mark} {method}{name:<{_NAME_WIDTH}}{figures}    {cells}"

    columns = {"F": {key: rule.fbeta for key, rule in standings.rules.items()}}
    if standings.objective.as_iou:
        columns = {"Dice": columns["F"], "IoU": {k: x.score for k, x in standings.rules.items()}}
    how = "measured" if standings.floor else "cross-validated"
    unit = "images" if standings.objective.is_segmentation else "rows"
    if standings.are_test_rows:
        columns = {"validation": dict(standings.validation), "test": columns["F"]}
        how, unit = "measured", "test rows"
    widths = [max(len(heading), _NARROWEST_COLUMN) + 1 for heading in columns]
    lines = [
        f"{title_of(standings.objective)} (%), {how} on {num_rows:,} {unit}, with 95% intervals",
        line(
            " ", "method", "rule", [*columns], (f"gain over {x.name}" for x in standings.opponents)
        ),
    ]
    for key, rule in standings.rules.items():
        scores = [f"{100 * column[key]:.2f}" for column in columns.values()]
        gains = (gain_text(gain) if gain else "" for gain in standings.gains(key))
        mark = "*" if key == standings.selected else " "
        lines.append(line(mark, key, rule.description, scores, gains))
    return lines


def as_text(tables: Iterable[list[str]], notes: Iterable[str], conclusions: Iterable[str]) -> str:
    sentences = [*(f"Note: {note}" for note in notes), *conclusions]
    blocks = (*tables, [textwrap.fill(sentence, _WIDTH) for sentence in sentences])
    return "\n\n".join("\n".join(line.rstrip() for line in block) for block in blocks if block)
