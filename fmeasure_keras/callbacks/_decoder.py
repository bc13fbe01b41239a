"""The callback that chooses a decision rule as training ends."""

import hashlib
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from fmeasure_keras._arguments import check_beta, check_integer
from fmeasure_keras.layers import ThresholdDecoder
from fmeasure_keras.models._predictor import with_decoder
from fmeasure_keras.ops._fbeta import objective
from fmeasure_keras.selection import Report, checked_rows, select_decoder


class RefitDecoder(keras.callbacks.Callback):
    """Runs `select_decoder` on validation data as training ends, and joins the result to the model.

    If the weights change later, as when `EarlyStopping` restores its best ones after this callback
    has run, the decoder is fitted again before it is handed out.

    Args:
        validation_data: `(x, y)`, or a finite dataset of such batches.
        beta: How many times more recall matters than precision.
        average: The objective, as for `thresholds.fit_global`.
        folds: As for `select_decoder`.
        seed: As for `select_decoder`.
        label_names: As for `with_decoder`.
        feature_names: As for `with_decoder`.

    Attributes:
        predictor: The model with its decoder, to `save` or export.
        report: That of `select_decoder`.
    """

    def __init__(
        self,
        validation_data: Any,
        *,
        beta: float = 1.0,
        average: str = "auto",
        folds: int = 5,
        seed: int = 0,
        label_names: Sequence[str] | None = None,
        feature_names: Sequence[str] | None = None,
    ) -> None:
        super().__init__()
        objective(average, 1)
        self._data, self._beta, self._average = validation_data, check_beta(beta), average
        self._folds, self._seed = check_integer("folds", folds, 2), check_integer("seed", seed, 0)
        self._names = {"label_names": label_names, "feature_names": feature_names}
        self._fitted_for: bytes | None = None

    @property
    def predictor(self) -> keras.Model:
        self._refit()
        return self._predictor

    @property
    def report(self) -> Report:
        self._refit()
        return self._report

    def on_train_begin(self, logs: Any = None) -> None:
        # Whatever would fail after the last epoch fails before the first.
        checked_rows(*self._predict(), self._average, self._folds)
        with_decoder(self.model, ThresholdDecoder(), **self._names)

    def on_train_end(self, logs: Any = None) -> None:
        self._refit()

    def _refit(self) -> None:
        if self.model is None:
            raise ValueError("There is no decoder yet. Pass this callback to `model.fit` first.")
        digest = hashlib.sha256()
        for weight in self.model.get_weights():
            digest.update(weight.tobytes())
        if digest.digest() == self._fitted_for:
            return
        decoder, self._report = select_decoder(
            *self._predict(),
            beta=self._beta,
            average=self._average,
            folds=self._folds,
            seed=self._seed,
        )
        self._predictor = with_decoder(self.model, decoder, **self._names)
        self._fitted_for = digest.digest()

    def _predict(self) -> tuple[Any, np.ndarray]:
        if isinstance(self._data, tuple | list):
            x, y = _pair(self._data)
            return y, self.model.predict(x, verbose=0)
        # One pass keeps the labels with their rows, even if the dataset shuffles.
        batches = getattr(self._data, "as_numpy_iterator", lambda: self._data)()
        pairs = [(y, self.model.predict_on_batch(x)) for x, y in map(_pair, batches)]
        y_true, y_prob = map(np.concatenate, zip(*pairs, strict=True))
        return y_true, y_prob


def _pair(rows: Any) -> tuple[Any, Any]:
    if not isinstance(rows, tuple | list) or len(rows) != 2:
        raise ValueError(
            "`validation_data` must be `(x, y)`, or a dataset of such batches. Rules are fitted "
            "without sample weights."
        )
    return rows[0], rows[1]
