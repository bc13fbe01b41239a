"""A wide network with dropout, trained for each fold and stopped early on that fold."""

from dataclasses import replace
from typing import Any

import keras
import numpy as np

from fmeasure_keras.models import outputs_of
from fmeasure_keras.ops.heads import read_output
from fmeasure_keras.study.recipes._members import Member, brier_score
from fmeasure_keras.study.recipes._networks import compile_recording, wide_classifier

_BATCH_SIZE = 64
_LEARNING_RATE = 1e-3
# An epoch is a whole number of executions, so that a small set is not judged every few steps.
_STEPS_AN_EXECUTION = 16
_PATIENCE = 8
_MAX_EPOCHS = 150


def fit_mlp(
    head: str, x: np.ndarray, y: np.ndarray, folds: np.ndarray, reporter: keras.callbacks.Callback
) -> Member:
    import tensorflow as tf

    # All folds train in one compiled model, because tracing a step takes as long as many epochs.
    trainee, loss = wide_classifier(head, x.shape[1], y)
    optimizer = keras.optimizers.Adam(_LEARNING_RATE)
    recorder = compile_recording(trainee, optimizer, loss, _STEPS_AN_EXECUTION)
    optimizer.build(trainee.trainable_variables)
    untrained_optimizer = [variable.numpy() for variable in optimizer.variables]

    models = []
    outputs = []
    epochs = []
    for held in (folds == fold for fold in np.unique(folds)):
        model, _ = wide_classifier(head, x.shape[1], y)
        trainee.set_weights(model.get_weights())
        optimizer.set_weights(untrained_optimizer)
        batches = tf.data.Dataset.from_tensor_slices((x[~held], y[~held]))
        executions = max(round(len(batches) / _BATCH_SIZE / _STEPS_AN_EXECUTION), 1)
        stopping = keras.callbacks.EarlyStopping(patience=_PATIENCE, restore_best_weights=True)
        trainee.fit(
            batches.shuffle(len(batches)).repeat().batch(_BATCH_SIZE).prefetch(_STEPS_AN_EXECUTION),
            epochs=_MAX_EPOCHS,
            steps_per_epoch=executions * _STEPS_AN_EXECUTION,
            callbacks=[
                _Validation(x[held], y[held]),
                stopping,
                reporter,
                *filter(None, [recorder]),
            ],
            shuffle=False,
            verbose=0,
        )
        model.set_weights(trainee.get_weights())
        models.append(model)
        outputs.append(outputs_of(trainee, x[held]))
        epochs.append(stopping.best_epoch + 1)
    member = Member.of(models, outputs, folds, {"epochs": epochs})
    return replace(member, batches=recorder.history) if recorder else member


class _Validation(keras.callbacks.Callback):
    """Logs the marginals' Brier score as `val_loss`. Cross-entropy would stop too early for F."""

    def __init__(self, x: np.ndarray, y: np.ndarray) -> None:
        super().__init__()
        self._x = x
        self._y = y

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        output = outputs_of(self.model, self._x)
        marginals = keras.ops.convert_to_numpy(read_output(output, "output").marginals)
        logs["val_loss"] = brier_score(self._y, marginals)
