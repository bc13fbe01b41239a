"""The callback that records the statistics of each batch."""

from typing import Any

import keras

from fmeasure_keras._messages import warn
from fmeasure_keras.losses import AdaptiveBetaBCE
from fmeasure_keras.metrics import BatchStatistics
from fmeasure_keras.ops.adaptive import STATISTICS


class BatchPrecisionRecall(keras.callbacks.Callback):
    """Records each training batch's own precision, recall, F and β_opt.

    It reads them from `metrics.BatchStatistics`, which must be among the model's metrics. With
    `steps_per_execution=k`, Keras shows a callback only every k-th batch, and an epoch's last.

    Attributes:
        history: A dict of equally long lists, for `pandas.DataFrame` or `plots.batch_history`:
            `"epoch"` and `"batch"`, counted from 0, `"precision"`, `"recall"`, `"fbeta"` and
            `"beta_opt"`. Each `fit` starts a new one, unless it resumes at a later epoch.

    Example:
        >>> model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2, "sigmoid")])
        >>> metrics = [fk.metrics.BatchStatistics()]
        >>> model.compile("adam", fk.losses.AdaptiveBetaBCE(), metrics=metrics)
        >>> batches = fk.callbacks.BatchPrecisionRecall()
        >>> _ = model.fit(np.ones((96, 4)), np.ones((96, 2)), callbacks=[batches], verbose=0)
        >>> batches.history["batch"]
        [0, 1, 2]
    """

    def __init__(self) -> None:
        super().__init__()
        self.history = _empty_history()

    def on_train_begin(self, logs: Any = None) -> None:
        self._prefix: str | None = None

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        if self.history["epoch"] and epoch <= self.history["epoch"][-1]:
            self.history = _empty_history()
        self._epoch = epoch

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self._prefix is None:
            self._prefix = self._find_metric().name
        # Keras counts a last, short execution as a whole one.
        last = (self.params["steps"] or batch + 1) - 1
        self.history["epoch"].append(self._epoch)
        self.history["batch"].append(min(batch, last))
        for name in STATISTICS:
            self.history[name].append(float(logs[f"{self._prefix}_{name}"]))

    def _find_metric(self) -> BatchStatistics:
        loss = self.model.loss
        options = loss._options() if isinstance(loss, AdaptiveBetaBCE) else {}
        texts = (f"{name}={value!r}" for name, value in options.items() if value is not None)
        arguments = ", ".join(texts).replace("=nan", "=np.nan")
        line = f"fk.metrics.BatchStatistics({arguments.replace('prior=', 'prior=fk.ops.')})"
        # Compiled metrics sit inside one container metric.
        metrics = [m for outer in self.model.metrics for m in getattr(outer, "metrics", [outer])]
        found = [metric for metric in metrics if isinstance(metric, BatchStatistics)]
        if not found:
            raise ValueError(
                "`BatchPrecisionRecall` reads a metric that this model lacks. Add it: "
                f"model.compile(..., metrics=[{line}])"
            )
        # By their text, since NaN differs from itself.
        if any(repr(getattr(found[0], name)) != repr(value) for name, value in options.items()):
            warn(f"The recorded β_opt is not the one that the loss uses. For that, use {line}.")
        return found[0]


def _empty_history() -> dict[str, list[float]]:
    return {name: [] for name in ("epoch", "batch", *STATISTICS)}
