"""The second stage of Decubber et al., in which the backbone is trained too.

A fine-tuned network grows too sure, so its validation loss rises while its ranking improves.
Every rule tunes or calibrates anyway, so each epoch is judged by F.
"""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import keras
import numpy as np

from fmeasure_keras._utils.messages import Reporter, stage, tell
from fmeasure_keras.contest._contest import Contest
from fmeasure_keras.contest._resampling import Record, optimism_of_best, record_of
from fmeasure_keras.data.images._pipelines import augmented, image_batches, mirrored
from fmeasure_keras.held_out._reading import read_held_out
from fmeasure_keras.held_out._rows import Truth
from fmeasure_keras.inputs._kind import BATCH_SIZE, Rows
from fmeasure_keras.models._graphs import image_size_of, trainable_copy
from fmeasure_keras.ops._objective import Objective
from fmeasure_keras.report._wording import points, title_of
from fmeasure_keras.rules._class_rules import ARGMAX
from fmeasure_keras.rules._label_rules import LABEL_RULES
from fmeasure_keras.rules._rule import Rule
from fmeasure_keras.study._settings import Settings
from fmeasure_keras.study.recipes._networks import ADAPTIVE_HEADS, GFM_HEADS, SOFTMAX
from fmeasure_keras.study.recipes._tagger import Tagger

_PEAK_RATE = 3e-5
# Adam's first steps are as large as its rate allows, and would spoil pretrained weights.
_WARM_UP_SHARE = 1 / 7
# Mirror images are taken to have other labels if the frozen network's error on them is higher by
# this many standard errors, or by this share.
_CLEAR, _FAR = 2.0, 0.25
# So they are if the error on any one label, such as "left", doubles, by this many.
_CLEAR_FOR_A_LABEL = 3.0


class _Epoch(NamedTuple):
    """How the network did on the validation rows after some epochs."""

    record: Record
    loss: float


class FineTuner:
    """Fine-tunes taggers of images, and keeps the result where it raises the validation F."""

    def __init__(self, train: Rows, validation: Rows, settings: Settings, contest: Contest) -> None:
        self._train = train
        self._validation = validation
        self._settings = settings
        self._contest = contest
        self._may_mirror: bool | None = None

    def tune(self, head: str, frozen: Tagger, loss: keras.Loss, heads_to_come: int) -> Tagger:
        outputs = frozen.predict(self._validation)
        if self._may_mirror is None:
            self._may_mirror = self._are_mirror_images_alike(frozen.model, outputs)

        # This copy is on one device, and has no optimizer.
        model = trainable_copy(frozen.model)
        epochs = [self._judged(head, outputs, loss)]
        best, best_weights = 0, None
        for weights in self._weights_after_each_epoch(head, frozen.model, loss, heads_to_come):
            model.set_weights(weights)
            outputs = self._validation.kind.outputs(model, self._validation, verbose=False)
            if not np.isfinite(outputs).all():
                break
            epochs.append(self._judged(head, outputs, loss))
            if not best or epochs[-1].record.score > epochs[best].record.score:
                best, best_weights = len(epochs) - 1, weights

        optimism = self._optimism(epochs)
        gain = epochs[best].record.score - epochs[0].record.score
        is_kept = gain > optimism
        details = {
            "epochs": len(epochs) - 1,
            "best_epoch": best,
            "validation_loss": epochs[best].loss,
            "validation_fbeta": [epoch.record.score for epoch in epochs],
            "optimism": optimism,
            "mirrored": self._may_mirror,
            "kept": is_kept,
        }
        history = {**frozen.history, "fine_tuning": details}
        note = _note_on(head, best, gain, optimism, self._contest.objective)
        if len(epochs) <= self._settings.fine_tune_epochs:
            note += f" Epoch {len(epochs)} gave outputs of NaN, which ended it."
        tell(note, self._settings.verbose)
        if not is_kept:
            # If the frozen network scored highest, it may have been the lucky one.
            return replace(frozen, history=history, note=note, optimism=optimism * (gain < 0))
        model.set_weights(best_weights)
        predict = partial(self._train.kind.outputs, model, verbose=self._settings.verbose)
        return Tagger(model, predict, history, frozen.batches, optimism, note)

    def _weights_after_each_epoch(
        self, head: str, frozen: keras.Model, loss: keras.Loss, heads_to_come: int
    ) -> Iterator[list[np.ndarray]]:
        placement, epochs = self._settings.placement, self._settings.fine_tune_epochs
        data = self._train.kind.fit_arguments(self._train, self._validation, frozen, placement)
        batches = augmented(data["x"], bool(self._may_mirror))
        steps = math.ceil(len(self._train.y) / placement.round_up(BATCH_SIZE))
        warm_up = int(_WARM_UP_SHARE * steps * epochs)
        rate = keras.optimizers.schedules.CosineDecay(
            0.0, steps * epochs - warm_up, warmup_target=_PEAK_RATE, warmup_steps=warm_up
        )
        with placement.shared():
            trainee = trainable_copy(frozen)
            trainee.compile(keras.optimizers.Adam(rate), loss)

        with stage(f"Fine-tuning {head}", self._settings.verbose) as reporter:
            progress = _TimeLeft(reporter, steps, epochs, heads_to_come)
            fit = partial(trainee.fit, batches, callbacks=[progress], shuffle=False, verbose=0)
            for epoch in range(epochs):
                with placement.shared():
                    fit(initial_epoch=epoch, epochs=epoch + 1)
                yield trainee.get_weights()
            reporter.description = progress.title

    def _judged(self, head: str, outputs: np.ndarray, loss: keras.Loss) -> _Epoch:
        task, objective, *_ = self._contest
        rows = read_held_out(self._validation.y, outputs, groups=self._validation.groups)
        counts = _own_rule(head, objective).fit(rows, objective).counts(rows)
        truth = self._validation.y.astype("float32")
        return _Epoch(record_of(task, rows, counts, objective), float(loss(truth, outputs)))

    def _optimism(self, epochs: list[_Epoch]) -> float:
        _, objective, _, seed = self._contest
        truth = Truth(labels=self._validation.y > 0, groups=self._validation.groups)
        records = {str(number): epoch.record for number, epoch in enumerate(epochs)}
        return optimism_of_best(records, truth, objective, seed)

    def _are_mirror_images_alike(self, model: keras.Model, outputs: np.ndarray) -> bool:
        """A network that never saw one does as well on a mirrored field, but not on a digit."""
        rows = self._validation
        batches = image_batches(rows.x, rows.y, image_size_of(model), BATCH_SIZE)
        plain, in_mirror = (
            np.square(read_held_out(rows.y, x).marginals - rows.y)
            for x in (outputs, model.predict(mirrored(batches), verbose=0))
        )
        rises = in_mirror - plain
        total, root = rises.sum(axis=1), math.sqrt(len(rises))
        is_worse = total.mean() > min(_CLEAR * total.std() / root, _FAR * plain.sum(axis=1).mean())
        limits = np.maximum(_CLEAR_FOR_A_LABEL * rises.std(axis=0) / root, plain.mean(axis=0))
        return not (is_worse or np.any(rises.mean(axis=0) > limits))


def _own_rule(head: str, objective: Objective) -> Rule:
    if head == SOFTMAX:
        return ARGMAX
    if head in GFM_HEADS and objective.is_instance_wise:
        return LABEL_RULES["gfm"]
    if head in ADAPTIVE_HEADS:
        return LABEL_RULES["half"]
    return LABEL_RULES["global"]


def _note_on(head: str, best: int, gain: float, optimism: float, objective: Objective) -> str:
    if not best:
        return f"Fine-tuning {head} was dropped."
    change = f"changed the validation rows' {title_of(objective)} by {points(gain, 1)} points"
    luck = f"choosing the best epoch explains {100 * optimism:.1f}"
    if gain > optimism:
        return f"Fine-tuning {head} was kept: by epoch {best} it {change}, of which {luck}."
    reason = f", and {luck}" if gain > 0 else ""
    return f"Fine-tuning {head} was dropped: at best it {change}{reason}."


class _TimeLeft(keras.callbacks.Callback):
    """Shows the steps of all epochs as one count, and how long all heads will still take."""

    def __init__(self, reporter: Reporter, steps: int, epochs: int, heads_to_come: int) -> None:
        super().__init__()
        self.title = reporter.description
        self._reporter = reporter
        self._steps, self._epochs, self._heads = steps, epochs, 1 + heads_to_come
        self._done = 0

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._done += 1
        total = self._steps * self._epochs
        if self._done == 1:
            # The first step compiles the graph, and says nothing of the others.
            self._start = time.monotonic()
        else:
            seconds_a_step = (time.monotonic() - self._start) / (self._done - 1)
            minutes = math.ceil(seconds_a_step * (total * self._heads - self._done) / 60)
            epoch = f"epoch {math.ceil(self._done / self._steps)} of {self._epochs}"
            self._reporter.description = f"{self.title}, {epoch}, about {minutes:,} min left in all"
        self._reporter.show(self._done, total)
