"""The first stage of Decubber et al., which trains heads on frozen features."""

import math
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from fmeasure_keras._utils.matrices import stored_values
from fmeasure_keras._utils.messages import stage, tell
from fmeasure_keras.contest._contest import Contest
from fmeasure_keras.inputs._features import FEATURES
from fmeasure_keras.inputs._kind import BATCH_SIZE, Rows
from fmeasure_keras.models._graphs import outputs_of, trainable_copy
from fmeasure_keras.study._settings import Settings
from fmeasure_keras.study.recipes import _networks
from fmeasure_keras.study.recipes._columns import MOST_COLUMNS, network_view
from fmeasure_keras.study.recipes._fine_tuning import FineTuner
from fmeasure_keras.study.recipes._tagger import Tagger

_PATIENCE = 5
_MAX_EPOCHS = 200
_LEARNING_RATE = 1e-3
_FROM_SCRATCH_RATE = 3e-3
_FROM_SCRATCH_EPOCHS = 8
# A head's step is so short that calling each from Python would cost more than running it.
_STEPS_AN_EXECUTION = 32
_RECORDS_AN_EPOCH = 25


class Trainer:
    """Trains heads on one backbone, whose frozen features it computes once."""

    def __init__(self, train: Rows, validation: Rows, settings: Settings, contest: Contest) -> None:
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
        self._fine_tuner = FineTuner(train, validation, settings, contest)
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

    def fit(self, head: str, heads_to_come: int = 0) -> Tagger:
        """Take a head through both stages. The heads to come count in the time that is left."""
        train = self.features(self.train)
        validation = self.features(self.validation)
        view = network_view(train.x, train.y, MOST_COLUMNS)
        train, validation = (replace(rows, x=view.narrowed(rows.x)) for rows in (train, validation))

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
        if not self.settings.fine_tune_epochs:
            return frozen
        return self._fine_tuner.tune(head, frozen, loss, heads_to_come)

    def fit_backbone(self) -> None:
        """Train a backbone that has no pretrained weights, under a sigmoid head that is dropped."""
        top, loss = _networks.classifier("br", self.backbone.output.shape[1], self.train.y)
        model = _networks.chain(self.backbone, top)
        model.compile(keras.optimizers.Adam(_FROM_SCRATCH_RATE), loss)
        self._fit(model, self.train, self.validation, _FROM_SCRATCH_EPOCHS, "Training the backbone")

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
