"""`report.html`: one page, with nothing outside it, for someone who has not read the papers."""

import base64
import html
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fmeasure_keras.inputs._kind import Usage
from fmeasure_keras.rules._held_out import Truth
from fmeasure_keras.rules._report import LabelScore, cut_cells, percentages
from fmeasure_keras.rules._standings import Standings

_MOST_MISTAKES = 12

# A JPEG file, or a text.
_Preview = bytes | str | None


class Predictions(NamedTuple):
    """What a rule made of the rows that it is judged on. The arrays are `(n, m)`."""

    ids: Sequence[str]
    label_names: Sequence[str]
    truth: Truth
    labels: np.ndarray
    marginals: np.ndarray
    expected_f: np.ndarray | None = None
    previews: Callable[[Sequence[int]], Sequence[_Preview]] = lambda rows: [None] * len(rows)


class Mistake(NamedTuple):
    """A row, with the probability of each label that it should or should not have got."""

    id: str
    preview: _Preview
    missed: dict[str, float]
    wrong: dict[str, float]
    right: list[str]


def worst_mistakes(predictions: Predictions) -> list[Mistake]:
    """Rank rows by how far their wrong labels' probabilities are from the truth, in all."""
    y, marginals = predictions.truth.labels, predictions.marginals
    is_wrong = predictions.truth.where_known(predictions.labels != y)
    # A label that the model lacks is missed in every row, and would fill the list.
    is_modelled = marginals.any(axis=0)
    distances = np.sum(np.abs(y - marginals), axis=1, where=is_wrong & is_modelled)
    ranked = np.argsort(-distances, kind="stable")[:_MOST_MISTAKES]
    rows = [row for row in ranked.tolist() if is_wrong[row].any()]

    def mistake(row: int, preview: _Preview) -> Mistake:
        worst_first = np.argsort(-np.abs(y[row] - marginals[row]), kind="stable")

        def chances(chosen: np.ndarray) -> dict[str, float]:
            columns = worst_first[chosen[worst_first]].tolist()
            return {predictions.label_names[column]: marginals[row, column] for column in columns}

        missed = chances(is_wrong[row] & y[row])
        wrong = chances(is_wrong[row] & ~y[row])
        right = list(chances(~is_wrong[row] & y[row]))
        return Mistake(predictions.ids[row], preview, missed, wrong, right)

    return list(map(mistake, rows, predictions.previews(rows)))


class Picture(NamedTuple):
    """A PNG file, and what to see in it."""

    png: bytes
    caption: str


class DisplayedReport(dict[str, Any]):
    """A report, which a notebook shows as its page."""

    page = ""
    standings: Standings

    def _repr_html_(self) -> str | None:
        # A frame keeps the page's style and the notebook's apart.
        frame = '<iframe sandbox srcdoc="{}" style="width: 100%; height: 45em; border: 0"></iframe>'
        return frame.format(html.escape(self.page)) if self.page else None


def write_page(
    report: Mapping[str, Any],
    standings: Standings,
    predictions: Predictions,
    usage: Usage,
    pictures: Sequence[Picture],
    path: Path,
) -> None:
    """Write the page of a report from `compare` or from `select`."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "base64": lambda data: base64.b64encode(data).decode(),
        "cut_cells": lambda cut: cut_cells(cut, 1),
        "percent": lambda share: f"{100 * share:.1f}",
        "percentages": lambda label: percentages(LabelScore(**label), 1),
        "points": lambda share: f"{100 * share:+z.1f}".replace("-", "−"),
        "thousands": "{:,}".format,
    }
    is_comparison = standings.are_test_rows
    page = environment.get_template("page.html").render(
        report=report,
        standings=standings,
        is_comparison=is_comparison,
        rows=len(predictions.ids),
        labels=sorted(report["labels"].items(), key=lambda item: -item[1]["support"]),
        mistakes=worst_mistakes(predictions),
        usage=usage,
        takes=report["data"]["input"] if is_comparison else "scores",
        pictures=pictures,
    )
    path.write_text(page, "utf-8", errors="backslashreplace")
