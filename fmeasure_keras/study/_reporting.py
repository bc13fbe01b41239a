"""A comparison's results, in the forms that its report is made of."""

from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from typing import Any

from fmeasure_keras._messages import listing
from fmeasure_keras.data import row_numbers
from fmeasure_keras.report import Material, Predictions
from fmeasure_keras.rules import Truth, decode, label_scores, notes_on
from fmeasure_keras.study._methods import Comparison, describe_sets, widened
from fmeasure_keras.study._splits import Splits
from fmeasure_keras.study.recipes import Trained


def predictions_of(comparison: Comparison, splits: Splits) -> Predictions:
    """Return what the selected method makes of the test rows."""
    test = splits.test
    decoder = comparison.decoders[comparison.selected]
    outputs = decode(decoder, comparison.test_outputs[comparison.selected_head])
    return Predictions(
        ids=splits.test_ids or row_numbers(len(test.y)),
        label_names=splits.label_names + splits.extra_labels,
        truth=Truth(labels=test.y > 0),
        labels=widened(outputs["labels"] > 0, test.y.shape[1]),
        marginals=widened(outputs["marginals"], test.y.shape[1]),
        expected_f=outputs.get("expected_f"),
        previews=partial(test.kind.previews, test.x),
    )


def material_of(comparison: Comparison, trained: Trained) -> Material:
    batches = {head: tagger.batches for head, tagger in trained.taggers.items() if tagger.batches}
    stacked: Any = comparison.decoders.get("br_stack")
    return Material(comparison.test_outputs["br"], stacked, batches)


def report_of(
    comparison: Comparison,
    predictions: Predictions,
    splits: Splits,
    trained: Trained,
) -> dict[str, Any]:
    objective = comparison.standings.objective
    truth = predictions.truth
    parts = {
        "train": trained.y_train,
        "validation": trained.held_out["br"].labels,
        "test": splits.test.y,
    }
    labels = label_scores(truth, predictions.label_names, comparison.selected_counts, objective)
    return {
        **objective.report_fields,
        "selected": comparison.selected,
        "methods": comparison.results,
        "labels": {name: asdict(scores) for name, scores in labels.items()},
        "notes": [
            *notes_on(comparison.task, truth, labels, objective),
            *_notes_on_data(splits),
            *trained.left_out,
        ],
        "data": {
            **{name: {"rows": len(y), **describe_sets(y)} for name, y in parts.items()},
            "input": splits.train.kind.name,
            "label_names": splits.label_names,
            "feature_names": splits.feature_names,
            "unseen_labels": splits.unseen_labels,
            "skipped_ids": splits.skipped_ids,
        },
        "training": {head: tagger.history for head, tagger in trained.taggers.items()},
    }


def _notes_on_data(splits: Splits) -> Iterator[str]:
    if splits.unseen_labels:
        yield f"Labels that training never saw count as misses: {listing(splits.unseen_labels)}."
    if splits.skipped_ids:
        yield f"Rows without a readable image were left out: {listing(splits.skipped_ids)}."
