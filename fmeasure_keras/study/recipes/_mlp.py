"""A wide network with dropout, trained for each fold and stopped early on that fold."""

from typing import Any

import keras
import numpy as np

from fmeasure_keras._utils.matrices import Matrix, is_sparse
from fmeasure_keras._utils.messages import Reporter
from fmeasure_keras.inputs._kind import SparseBatches
from fmeasure_keras.models._graphs import outputs_of
from fmeasure_keras.ops.outputs import read_output
from fmeasure_keras.study.recipes._columns import network_view, network_width
from fmeasure_keras.study.recipes._members import Member, brier_score, in_row_order
from fmeasure_keras.study.recipes._networks import average, compile_recording, wide_classifier
from fmeasure_keras.study.recipes._plan import Schedule

# An epoch is a whole number of executions, so that a small set is not judged every few steps.
_STEPS_AN_EXECUTION = 16
_MAX_EPOCHS = 150


def fit_mlp(
    head: str, x: Matrix, y: np.ndarray, folds: np.ndarray, schedule: Schedule, reporter: Reporter
) -> Member:
    width = network_width(x, y.shape[1])
    # All folds train in one compiled model, because tracing a step takes as long as many epochs.
    trainee, loss = wide_classifier(head, width, y, schedule.units)
    optimizer = keras.optimizers.Adam(schedule.learning_rate)
    recorder = compile_recording(trainee, optimizer, loss, _STEPS_AN_EXECUTION)
    optimizer.build(trainee.trainable_variables)
    untrained_optimizer = [variable.numpy() for variable in optimizer.variables]

    models = []
    outputs = []
    epochs = []
    held_out = [folds == fold for fold in np.unique(folds)]
    for number, held in enumerate(held_out, start=1):
        reporter.enter(f"fold {number} of {len(held_out)}")
        model, _ = wide_classifier(head, width, y, schedule.units)
        trainee.set_weights(model.get_weights())
        optimizer.set_weights(untrained_optimizer)
        view = network_view(x[~held], y[~held], width)
        x_held = view.narrowed(x[held])
        stopping = keras.callbacks.EarlyStopping(
            patience=schedule.patience, restore_best_weights=True
        )
        trainee.fit(
            **_batches(view.narrowed(x[~held]), y[~held], schedule.batch_size),
            epochs=_MAX_EPOCHS,
            callbacks=[_Validation(x_held, y[held]), stopping, reporter, *filter(None, [recorder])],
            shuffle=False,
            verbose=0,
        )
        model.set_weights(trainee.get_weights())
        models.append(view.widened(model))
        outputs.append(outputs_of(trainee, x_held))
        epochs.append(stopping.best_epoch + 1)
    return Member(
        average(models, [1 / len(models)] * len(models)),
        in_row_order(outputs, folds),
        {"epochs": epochs},
        recorder.history if recorder else None,
    )


def _batches(x: Matrix, y: np.ndarray, batch_size: int) -> dict[str, Any]:
    import tensorflow as tf

    if is_sparse(x):
        return {"x": SparseBatches(x, y, batch_size)}
    rows = tf.data.Dataset.from_tensor_slices((x, y))
    executions = max(round(len(y) / batch_size / _STEPS_AN_EXECUTION), 1)
    return {
        "x": rows.shuffle(len(y)).repeat().batch(batch_size).prefetch(_STEPS_AN_EXECUTION),
        "steps_per_epoch": executions * _STEPS_AN_EXECUTION,
    }


class _Validation(keras.callbacks.Callback):
    """Logs the marginals' Brier score as `val_loss`. Cross-entropy would stop too early for F."""

    def __init__(self, x: Matrix, y: np.ndarray) -> None:
        super().__init__()
        self._x = x
        self._y = y

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        output = outputs_of(self.model, self._x)
        marginals = keras.ops.convert_to_numpy(read_output(output, "output").marginals)
        logs["val_loss"] = brier_score(self._y, marginals)
