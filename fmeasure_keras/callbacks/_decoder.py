"""The callback that chooses a decision rule as training ends."""

import hashlib
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from fmeasure_keras._arguments import check_integer
from fmeasure_keras.layers import ThresholdDecoder
from fmeasure_keras.models import with_decoder
from fmeasure_keras.ops import Objective
from fmeasure_keras.rules import HeldOut, Report, check_enough_rows, select_decoder


class RefitDecoder(keras.callbacks.Callback):
    """Chooses the best decision rule as training ends, so that it is saved with the model.

    It runs `select_decoder` on validation data. If the weights change later, as when
    `EarlyStopping` restores its best ones after this callback has run, the decoder is fitted again
    before it is handed out.

    Args:
        validation_data: `(x, y)`, or a finite dataset of such batches.
        beta: How many times more recall matters than precision: 1 for F1, 2 for F2.
        average: Which F to raise: `"samples"` is the mean of each row's F, `"micro"` pools all
            entries, `"macro"` is the mean of each label's F, and `"binary"` is the F of a single
            label. `"auto"` is `"samples"` for several labels, and `"binary"` for one.
        folds: The number of folds that each rule is cross-validated on.
        seed: Seeds the folds and the bootstrap.
        label_names: The names of the labels, in the order of the model's output.
        feature_names: For an input `(batch, d)`, the d names that `predict` matches a table's
            columns by.

    Attributes:
        predictor: The model with its decoder, to `save` or export.
        report: How each rule did. Print it for a table.

    Example:
        >>> model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2, "sigmoid")])
        >>> model.compile("adam", "binary_crossentropy")
        >>> x = np.random.normal(size=(200, 4))
        >>> y = x[:, :2] > 1
        >>> refit = fk.callbacks.RefitDecoder((x[100:], y[100:]), average="micro")
        >>> _ = model.fit(x[:100], y[:100], callbacks=[refit], verbose=0)
        >>> refit.predictor.save("tagger.keras")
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
        # The number of labels is not known yet, and one suits every average.
        self._beta = Objective.to_maximise(1, beta, average).beta
        self._average = average
        self._data = validation_data
        self._folds = check_integer("folds", folds, 2)
        self._seed = check_integer("seed", seed, 0)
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
        held_out = HeldOut.of(*self._predict())
        Objective.to_maximise(held_out.num_labels, self._beta, self._average)
        check_enough_rows(held_out, self._folds)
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
