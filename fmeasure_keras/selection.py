"""Choosing the best decision rule for a model that is already trained."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from fmeasure_keras._backend import Tensor
from fmeasure_keras._utils.arguments import FromLogits, check_choice
from fmeasure_keras._utils.frames import numbers_as_names
from fmeasure_keras._utils.messages import stage
from fmeasure_keras._utils.threads import one_blas_thread
from fmeasure_keras.contest._contest import Contest, Trial
from fmeasure_keras.contest._model_choice import choose_model
from fmeasure_keras.contest._request import Request
from fmeasure_keras.contest._standings import Standings
from fmeasure_keras.held_out._masks import HeldOutMasks
from fmeasure_keras.held_out._models import HeldOutModels
from fmeasure_keras.held_out._one_sigmoid import BothClasses
from fmeasure_keras.held_out._rows import HeldOut
from fmeasure_keras.layers import Decoder
from fmeasure_keras.layers._blends import BlendedDecoder
from fmeasure_keras.ops._ignored import Ignored
from fmeasure_keras.ops._objective import ZeroDivision
from fmeasure_keras.report._assembly import Findings, report_on
from fmeasure_keras.report._label_scores import weak_classes
from fmeasure_keras.report._mask_mistakes import MaskSource, draw_masks, worst_images
from fmeasure_keras.report._mistakes import Predictions, worst_mistakes
from fmeasure_keras.report._page import Lazy, Page
from fmeasure_keras.report._report import Report
from fmeasure_keras.report._trade_off import (
    Point,
    pooled_pixels,
    trade_off_of_labels,
    trade_off_of_masks,
)
from fmeasure_keras.rules._floor_cuts import kept_floor
from fmeasure_keras.rules._floors import Floor, Minimum
from fmeasure_keras.rules._shipping import layer_for_model

# From here on, the wait is long enough to want progress.
_MANY_ENTRIES = 10**6


class Selection(NamedTuple):
    """The best decoder, and the evidence for it."""

    decoder: Decoder
    report: Report


class Outcome(NamedTuple):
    """The best decoder, and the page of its report."""

    decoder: Decoder
    page: Page

    @property
    def report(self) -> Report:
        return replace(self.page.report, write_pages=self.page.html)


def select_decoder(
    y_true: Tensor,
    y_prob: Tensor | Mapping[str, Tensor],
    *,
    beta: float = 1.0,
    average: str = "auto",
    zero_division: ZeroDivision = "auto",
    min_precision: Minimum = None,
    min_recall: Minimum = None,
    confidence: float = 0.9,
    max_labels: int | None = None,
    rules: str = "all",
    from_logits: FromLogits = False,
    ignore_label: float | None = None,
    sample_weight: Tensor | None = None,
    groups: Any = None,
    task: str = "auto",
    ignore_classes: Iterable[int | str] = (),
    ignore_empty: bool = False,
    trust_scores: bool = False,
    folds: int = 5,
    seed: int = 0,
    verbose: bool | str = "auto",
) -> Selection:
    """Find the decision rule that gives a trained model its highest F, with no retraining.

    Every rule that suits the objective is cross-validated on these rows, and the best is fitted on
    all of them. The probabilities may come from any framework.

    Args:
        y_true: The truth of rows that the model was not trained on. For labels, 0 and 1, `(n, m)`,
            or `(n,)` for one. For classes, their numbers, their names, or one-hot rows. For masks,
            0 and 1 in the shape of `y_prob`, or each position's class number.
        y_prob: The model's output for those rows: probabilities, `(n, m)`; what scikit-learn's
            `predict_proba` gives; or the output of a GFM head. A DataFrame's columns are matched by
            name, and the decoder has their order. Masks are `(n, *positions, classes)`. They and
            their truth may be memory maps, or lists or generators of batches of any sizes. For
            several models of labels or classes, pass a dict from each one's name to its output.
            The decoder then takes such a dict, and uses the best model or a blend of them all.
        beta: How many times more recall matters than precision: 1 for F1, 2 for F2.
        average: Which F to raise: `"samples"` is the mean of each row's F, or each mask's Dice;
            `"micro"` pools all entries; `"macro"` is the mean of each label's or class's F, and for
            classes `"weighted"` weights that by their sizes; `"binary"` is the F of a single label.
            `"auto"` is `"macro"` for classes, `"binary"` for one label, and otherwise `"samples"`.
        zero_division: F where nothing is true and nothing is predicted, 0 or 1. `"auto"` is 1 for
            the mean of each row's or mask's F, and 0 for every other average.
        min_precision: The lowest precision that you can accept on new rows. The rule then aims for
            the most recall at that precision, in place of the highest F. The floor holds for all
            labels together with the average `"micro"`, and for each with `"macro"`. To give each
            label its own, pass a dict by name, or a list in the order of the scores.
        min_recall: The lowest recall that you can accept, likewise, with the most precision.
        confidence: How sure you need to be that the floor holds on rows like the held-out ones.
        max_labels: The most labels that a row may get. `None` means no limit.
        rules: `"all"`, or `"thresholds"` to try only rules that are a threshold for each label,
            which you can then apply anywhere, as in SQL.
        from_logits: Whether `y_prob` holds logits. The decoder then reads logits too. They go
            through a sigmoid, or through a softmax for one class or with `"softmax"`.
        ignore_label: The value in `y_true`, such as -1 or NaN, of entries that are unknown. For
            void pixels it is often 255.
        sample_weight: A weight for each row, `(n,)`.
        groups: An id for each row, `(n,)`, where rows such as one patient's belong together. A
            group stays in one fold, and the bootstrap draws it whole.
        task: `"labels"` gives a row any number, and `"classes"` exactly one. `"masks"` decides
            each class's mask by itself, and `"class_map"` gives each position one class. `"auto"`
            goes by the shapes, and reads one-hot truth beside a softmax as classes.
        ignore_classes: The classes to leave out of F, by number or name, such as "no relation" or
            the background. The others are then what scikit-learn calls `labels`.
        ignore_empty: For masks, whether to leave out those whose truth is empty.
        trust_scores: Whether to accept scores that seem to be the other class's, to have their
            columns or axes in another order, or to be probabilities under `from_logits`.
        folds: The number of folds that each rule is cross-validated on.
        seed: Seeds the folds and the bootstrap.
        verbose: Whether to show progress on standard error. `"auto"` shows it from a million
            scores on.

    Returns:
        A named tuple `(decoder, report)`. The report prints as a table, and a notebook shows it as
        a page, which its `save` writes. It has `selected`, `has_gain`, `notes`, `thresholds`,
        `rules`, with each rule's F and its gains over no tuning and over the usual tuning, and
        `labels`, with each label's support, precision, recall and F. For several models, it also
        has `selected_model`, and `models`, with each one's F.

    Example:
        >>> rng = np.random.default_rng(0)
        >>> y_prob = rng.random((400, 3))
        >>> y_true = rng.random((400, 3)) < np.sqrt(y_prob)  # The model is too doubtful.
        >>> decoder, report = fk.select_decoder(y_true, y_prob, average="micro")
        >>> report.has_gain
        True
    """
    request = Request(
        task=task,
        beta=beta,
        average=average,
        zero_division=zero_division,
        floor=Floor.checked(min_precision, min_recall, confidence),
        max_labels=max_labels,
        rules=rules,
        from_logits=from_logits,
        ignore_label=ignore_label,
        ignored=Ignored.checked(ignore_classes, ignore_empty),
        folds=folds,
        seed=seed,
        checks_scores=not trust_scores,
    )
    check_choice("verbose", verbose, ("auto", True, False))
    masks = MaskSource(y_true, y_prob, ignore_label)
    contest, held_out = request.read(y_true, y_prob, sample_weight, groups)
    ids = y_true.index if hasattr(y_true, "iloc") else None
    outcome = select_rule(contest, held_out, verbose, ids, masks)
    return Selection(outcome.decoder, outcome.report)


def select_rule(
    contest: Contest,
    held_out: HeldOut,
    verbose: bool | str,
    ids: Any = None,
    masks: MaskSource | None = None,
    has_fixed_scores: bool = True,
) -> Outcome:
    """Choose and fit the best rule. The last three arguments serve only the pages.

    `ids` and `masks` are those of all the rows that the user gave. `has_fixed_scores` says whether
    asking for a floor would leave the scores as they are.
    """
    is_shown = held_out.labels.size >= _MANY_ENTRIES if verbose == "auto" else bool(verbose)
    if not isinstance(held_out, HeldOutModels):
        trial = contest.trial(held_out, is_shown)
        return _outcome_of(contest, trial, len(held_out), is_shown, ids, masks, has_fixed_scores)

    choice = choose_model(contest, held_out, is_shown)
    decoder, page = _outcome_of(contest, choice.trial, len(held_out), is_shown, ids)
    report = replace(
        page.report,
        models=choice.scores,
        selected_model=choice.name,
        notes=(*page.report.notes, *choice.notes),
    )
    if choice.scores[choice.name].is_blend:
        # The cuts are on the blend's probabilities, which only the decoder can compute.
        report = replace(report, thresholds=None)
    names = None if isinstance(choice.trial.held_out, BothClasses) else held_out.label_names
    first, *_ = held_out.as_read.values()
    decoder = BlendedDecoder(
        choice.source,
        decoder,
        held_out.as_read,
        held_out.columns,
        label_names=names,
        from_logits=first.form.from_logits,
    )
    return Outcome(decoder, replace(page, report=report))


def _outcome_of(
    contest: Contest,
    trial: Trial,
    num_rows: int,
    is_shown: bool,
    ids: Any,
    masks: MaskSource | None = None,
    offers_floors: bool = False,
) -> Outcome:
    task, objective, *_ = contest
    held_out, rules, records, winner = trial
    names = held_out.label_names or numbers_as_names(held_out.num_labels)
    floor, on_floor = (
        kept_floor(held_out, objective, task.floor, names, num_rows) if task.floor else (None, [])
    )
    counts = trial.record.counts

    with stage("Measuring the gains", is_shown):
        rival = task.rival.key
        overfits = {rival: contest.overfit_of(rules[rival], records[rival], held_out)}
        standings = Standings.measure(
            contest, rules, records, held_out, winner, overfits=overfits, floor=floor
        )
    # The last fit needs their memory.
    records.clear()
    with stage(f"Fitting the best: {rules[winner].description}", is_shown), one_blas_thread():
        decoder = layer_for_model(rules[winner].fit(held_out, objective), held_out)

    findings = Findings.of(held_out, names, counts, objective)
    decided = names[1:] if isinstance(held_out, BothClasses) else names
    notes = [*held_out.notes, *on_floor]
    report = report_on(standings, findings, len(held_out), decoder, decided, notes)

    chosen = Point.of(held_out.totals(counts))
    if isinstance(held_out, HeldOutMasks):
        trade_off = Lazy(trade_off_of_masks, pooled_pixels(held_out, objective))
        weak = [names.index(name) for name in weak_classes(report.labels)]
        images = worst_images(masks, held_out, counts, objective, weak)
        mistakes: Lazy[Any] = Lazy(draw_masks, images, decoder, names)
    else:
        # The fits live as long as `held_out` does, so the page gets a copy.
        rows = replace(held_out, joint=None)
        trade_off = Lazy(
            trade_off_of_labels,
            rows,
            rows.marginals,
            chosen,
            standings,
            rows if offers_floors else None,
        )
        row_ids = rows.places if ids is None else np.asarray(ids, object)[rows.places]
        predictions = Predictions(row_ids, names, rows, counts.predicted_size, rows.marginals)
        mistakes = Lazy(worst_mistakes, predictions, report)
    page = Page(
        report=report,
        standings=standings,
        chosen=chosen,
        trade_off=trade_off,
        mistakes=mistakes,
        is_weighted=bool(np.ptp(held_out.row_weights)),
    )
    return Outcome(decoder, page)
