"""The two stages of Decubber et al.: heads on frozen features, then fine-tuning."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import keras
import numpy as np

from fmeasure_keras._utils.matrices import stored_values
from fmeasure_keras._utils.messages import stage, tell
from fmeasure_keras.inputs._features import FEATURES
from fmeasure_keras.inputs._kind import BATCH_SIZE, Rows
from fmeasure_keras.models._graphs import outputs_of, trainable_copy
from fmeasure_keras.study._settings import Settings
from fmeasure_keras.study.recipes import _networks
from fmeasure_keras.study.recipes._columns import MOST_COLUMNS, network_view

_PATIENCE = 5
_MAX_EPOCHS = 200
_LEARNING_RATE = 1e-3
_FINE_TUNING_RATE = 1e-5
_FROM_SCRATCH_RATE = 3e-3
_FROM_SCRATCH_EPOCHS = 8
# A head's step is so short that calling each from Python would cost more than running it.
_STEPS_AN_EXECUTION = 32
_RECORDS_AN_EPOCH = 25


@dataclass(frozen=True)
class Tagger:
    """A whole trained model, a quick way to its outputs, and how its training went."""

    model: keras.Model
    predict: Callable[[Rows], np.ndarray]
    history: dict[str, Any]
    batches: dict[str, list[float]] | None = None  # Their statistics, under the adaptive loss


class Trainer:
    """Trains heads on one backbone, whose frozen features it computes once."""

    def __init__(self, train: Rows, validation: Rows, settings: Settings) -> None:
        self.train = train
        self.validation = validation
        self.settings = settings
        self.kind = train.kind
        if settings.fine_tune_epochs and not self.kind.has_trainable_backbone:
            raise ValueError(
                f"Fine-tuning is for images, and these rows are {self.kind.name}. Leave it out."
            )
        if settings.image_size is not None and not self.kind.has_trainable_backbone:
            raise ValueError(
                f"An image size is for images, and these rows are {self.kind.name}. Leave it out."
            )
        self.backbone = self.kind.backbone(train.x, settings.backbone, settings.image_size)
        needs_copies = settings.fine_tune_epochs or len(settings.placement.devices) > 1
        if self.kind.has_trainable_backbone and needs_copies:
            # If it cannot be copied, say so before the first stage.
            trainable_copy(self.backbone)
        self._extract = self.kind.extractor(
            self.backbone, settings.placement, settings.cache_dir, settings.verbose
        )
        self._features: dict[Rows, Rows] = {}
        tell(f"Running on {settings.placement}", settings.verbose)

    def features(self, rows: Rows) -> Rows:
        if rows not in self._features:
            features = self._extract(rows)
            if not np.isfinite(stored_values(features)).all():
                raise ValueError(
                    "The features hold NaN or infinity. Check the inputs and backbone."
                )
            self._features[rows] = replace(rows, x=features, kind=FEATURES)
        return self._features[rows]

    def on_frozen_backbone(
        self, top: keras.Model, history: dict[str, Any], batches: dict[str, list[float]] | None
    ) -> Tagger:
        """Return the tagger whose `top` reads the backbone's features."""

        def predict(rows: Rows) -> np.ndarray:
            return outputs_of(top, self.features(rows).x)

        return Tagger(_networks.chain(self.backbone, top), predict, history, batches)

    def fit(self, head: str) -> Tagger:
        train = self.features(self.train)
        validation = self.features(self.validation)
        # Both stages must be judged on the same rows, and fine-tuning's devices must divide them.
        count = len(validation.y) - len(validation.y) % len(self.settings.placement.devices)
        view = network_view(train.x, train.y, MOST_COLUMNS)
        train = replace(train, x=view.narrowed(train.x))
        validation = replace(
            validation, x=view.narrowed(validation.x[:count]), y=validation.y[:count]
        )

        scaling = None if self.kind.is_standardised else self.kind.scaling(train.x)
        top, loss = _networks.classifier(head, train.x.shape[1], train.y, scaling)
        optimizer = keras.optimizers.Adam(_LEARNING_RATE)
        steps = _STEPS_AN_EXECUTION
        if head in _networks.ADAPTIVE_HEADS:
            # A callback sees only the last batch of an execution.
            steps = min(math.ceil(len(train.y) / BATCH_SIZE / _RECORDS_AN_EPOCH), steps)
        recorder = _networks.compile_recording(top, optimizer, loss, steps)
        history = self._fit(top, train, validation, _MAX_EPOCHS, f"Training {head}", recorder)
        batches = recorder.history if recorder else None
        frozen = self.on_frozen_backbone(view.widened(top), history, batches)
        return self._fine_tune(frozen, loss) if self.settings.fine_tune_epochs else frozen

    def fit_backbone(self) -> None:
        """Train a backbone that has no pretrained weights, under a sigmoid head that is dropped."""
        top, loss = _networks.classifier("br", self.backbone.output.shape[1], self.train.y)
        model = _networks.chain(self.backbone, top)
        model.compile(keras.optimizers.Adam(_FROM_SCRATCH_RATE), loss)
        self._fit(model, self.train, self.validation, _FROM_SCRATCH_EPOCHS, "Training the backbone")

    def _fine_tune(self, frozen: Tagger, loss: keras.Loss) -> Tagger:
        with self.settings.placement.shared():
            trainee = trainable_copy(frozen.model)
            trainee.compile(keras.optimizers.Adam(_FINE_TUNING_RATE), loss)
            epochs = self.settings.fine_tune_epochs
            title = f"Fine-tuning {frozen.model.name}"
            tuned = self._fit(trainee, self.train, self.validation, epochs, title)
        is_better = tuned["validation_loss"] < frozen.history["validation_loss"]
        history = {**frozen.history, "fine_tuning": {**tuned, "kept": is_better}}
        if not is_better:
            return replace(frozen, history=history)
        # This copy is on one device, and has no optimizer.
        model = trainable_copy(trainee)
        predict = partial(self.kind.outputs, model, verbose=self.settings.verbose)
        return Tagger(model, predict, history, frozen.batches)

    def _fit(
        self,
        model: keras.Model,
        train: Rows,
        validation: Rows,
        epochs: int,
        title: str,
        recorder: keras.callbacks.Callback | None = None,
    ) -> dict[str, Any]:
        data = train.kind.fit_arguments(train, validation, model, self.settings.placement)
        stopping = keras.callbacks.EarlyStopping(patience=_PATIENCE, restore_best_weights=True)
        with stage(title, self.settings.verbose) as reporter:
            callbacks = [stopping, reporter, *([recorder] if recorder else [])]
            history = model.fit(**data, epochs=epochs, callbacks=callbacks, verbose=0)
        losses = history.history["val_loss"]
        if not np.isfinite(losses[stopping.best_epoch]):
            raise ValueError(f"{title} gave a loss of NaN. Check the scale of the inputs.")
        return {"epochs": len(losses), "validation_loss": losses[stopping.best_epoch]}
