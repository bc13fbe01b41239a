"""What a comparison found, as its report, its page and its figures need it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from functools import partial
from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from fmeasure_keras._utils.frames import numbers_as_names
from fmeasure_keras._utils.messages import listing
from fmeasure_keras.held_out._related_rows import note_on_copies
from fmeasure_keras.held_out._rows import Truth
from fmeasure_keras.layers._running import decode
from fmeasure_keras.report._assembly import Findings, report_on
from fmeasure_keras.report._mistakes import Predictions, worst_mistakes
from fmeasure_keras.report._page import Lazy, Page
from fmeasure_keras.report._report import Report
from fmeasure_keras.report._trade_off import Point, trade_off_of_labels
from fmeasure_keras.rules._floors import Floor
from fmeasure_keras.runs._figures import Material
from fmeasure_keras.study._methods import Comparison, describe_sets, widened
from fmeasure_keras.study._splits import Splits
from fmeasure_keras.study.recipes._recipes import Trained


def predictions_of(comparison: Comparison, splits: Splits) -> Predictions:
    """Return what the selected method makes of the test rows."""
    test = splits.test
    decoder = comparison.decoders[comparison.selected]
    outputs = decode(decoder, comparison.test_outputs[comparison.selected_head])
    return Predictions(
        ids=splits.test_ids or numbers_as_names(len(test.y), 1),
        label_names=splits.label_names + splits.extra_labels,
        truth=Truth(labels=test.y > 0),
        labels=widened(outputs["labels"] > 0, test.y.shape[1]),
        marginals=widened(outputs["marginals"], test.y.shape[1]),
        expected_f=outputs.get("expected_f"),
        previews=partial(test.kind.previews, test.x),
    )


def material_of(comparison: Comparison, trained: Trained, predictions: Predictions) -> Material:
    batches = {head: tagger.batches for head, tagger in trained.taggers.items() if tagger.batches}
    stacked: Any = comparison.decoders.get("br_stack")
    plain, *_ = trained.taggers
    return Material(predictions, comparison.test_outputs[plain], stacked, batches)


def report_of(
    comparison: Comparison, predictions: Predictions, splits: Splits, other_notes: Iterable[str]
) -> Report:
    standings, truth = comparison.standings, predictions.truth
    counts, decoder = comparison.selected_counts, comparison.decoders[comparison.selected]
    findings = Findings.of(truth, predictions.label_names, counts, standings.objective)
    notes = [
        *(_notes_on_floor(standings.floor, comparison, truth) if standings.floor else ()),
        *comparison.notes,
        *_notes_on_data(splits),
        *other_notes,
    ]
    return report_on(standings, findings, len(truth), decoder, splits.label_names, notes)


def fields_of(
    report: Report, comparison: Comparison, splits: Splits, trained: Trained
) -> dict[str, Any]:
    """Return what `report.json` holds of it."""
    parts = {
        "train": trained.y_train,
        "validation": trained.held_out[comparison.selected_head].labels,
        "test": splits.test.y,
    }
    return {
        **asdict(comparison.standings.objective),
        "selected": report.selected,
        "methods": comparison.results,
        "labels": {name: asdict(scores) for name, scores in report.labels.items()},
        "confusions": [asdict(confusion) for confusion in report.confusions],
        "floor": report.floor and asdict(report.floor),
        "thresholds": report.thresholds,
        "notes": list(report.notes),
        "data": {
            **{name: {"rows": len(y), **describe_sets(y)} for name, y in parts.items()},
            "input": splits.train.kind.name,
            "label_names": splits.label_names,
            "feature_names": splits.feature_names,
            "unseen_labels": splits.unseen_labels,
            "skipped_ids": [PureWindowsPath(id_).name for id_ in splits.skipped_ids],
        },
        "training": {head: tagger.history for head, tagger in trained.taggers.items()},
    }


def page_of(
    report: Report,
    fields: Mapping[str, Any],
    comparison: Comparison,
    material: Material,
    trained: Trained,
) -> Page:
    predictions, standings = material.predictions, comparison.standings
    truth = predictions.truth
    chosen = Point.of(truth.totals(comparison.selected_counts))
    marginals = widened(material.plain_marginals, truth.num_labels)
    source = fields["settings"]["data"]
    return Page(
        report=report,
        standings=standings,
        chosen=chosen,
        trade_off=Lazy(trade_off_of_labels, truth, marginals, chosen, standings),
        mistakes=Lazy(worst_mistakes, predictions, report),
        subject="Composed digits" if source is None else None if source.startswith("<") else source,
        facts=_facts_of(fields["settings"], fields["data"], bool(standings.floor)),
    )


def _facts_of(
    settings: Mapping[str, Any], data: Mapping[str, Any], has_floor: bool
) -> dict[str, str]:
    train, validation = (data[part]["rows"] for part in ("train", "validation"))
    sources = filter(None, (settings["data"], settings["test"]))
    backbone = f", through {settings['backbone']}" if settings["backbone"] else ""
    how = f"{validation:,} more were kept out of training"
    if settings["recipe"] == "tuned" and not has_floor:
        how = "Each was also scored by models that were trained without it"
    return {
        "Data": " and ".join(sources) or "Images that are composed of handwritten digits",
        "Model": f"Trained on {data['input']}{backbone}, with the recipe “{settings['recipe']}”",
        "Rows": f"{train:,} trained the model. {how}. Those are the validation rows, which tuned "
        "the methods and chose among them. The test rows only measure the result.",
    }


def _notes_on_floor(floor: Floor, comparison: Comparison, truth: Truth) -> Iterator[str]:
    totals = truth.totals(comparison.selected_counts)
    if comparison.standings.objective.pools_labels:
        totals = totals.summed(axis=0)
    trials = totals.predicted_size if floor.measure == "precision" else totals.true_size
    # A label that only test rows have was given no floor of its own.
    minima = np.array([x.minimum for x in floor.of_each(len(trials))])
    counted = np.flatnonzero(trials[: len(minima)])
    reached = totals.hits[counted] / trials[counted]
    if len(trials) > 1:
        met = np.sum(reached >= minima[counted])
        which = "were predicted" if floor.measure == "precision" else "occur"
        yield f"On test rows, the floor was met by {met:,} of {len(reached):,} labels that {which}."
    elif len(reached):
        yield f"On test rows, {floor.measure} was {reached[0]:.1%}."


def _notes_on_data(splits: Splits) -> Iterator[str]:
    if splits.is_copy is not None:
        yield note_on_copies(splits.is_copy)
    yield from splits.notes
    if splits.unseen_labels:
        yield f"Labels that training never saw count as misses: {listing(splits.unseen_labels)}."
    if splits.skipped_ids:
        yield f"Rows without a readable image were left out: {len(splits.skipped_ids):,}."
