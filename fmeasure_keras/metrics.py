"""The F-measure as a Keras metric."""

from typing import Any, Self

import keras
from keras import ops

from fmeasure_keras._arguments import check_beta, check_choice, check_label_count
from fmeasure_keras._backend import Tensor
from fmeasure_keras._serialization import register
from fmeasure_keras.layers._decoders import Decoder, check_decoder
from fmeasure_keras.ops import _fbeta, _heads
from fmeasure_keras.ops._threshold import above_threshold
from fmeasure_keras.ops._values import as_columns, as_float32

__all__ = ["FBeta"]


@register
class FBeta(keras.metrics.Metric):
    """F = (1 + β²) |y ∩ h| / (β² |y| + |h|), where h is decoded from the model's output.

    The result is `ops.fbeta_score` of every row seen, whatever the batches were. `y_true` is
    multi-hot, `(batch, m)`. `y_pred` is marginals or labels, `(batch, m)`, or a GFM head's output.
    With one label, either may be `(batch,)`. In a graph, invalid values make the result NaN.

    Args:
        beta: How many times more recall matters than precision.
        average: As for `ops.fbeta_score`. `"auto"` is `"samples"` for several labels, and
            `"binary"` for one.
        decoder: The decoder layer that gives h. `None` cuts marginals at 0.5, and decodes a head's
            output by GFM.
        zero_division: F where nothing is true and nothing is predicted, 0 or 1.
        name: The key in the logs, so callbacks monitor `"val_fbeta"` by default.
    """

    def __init__(
        self,
        beta: float = 1.0,
        average: str | None = "auto",
        decoder: Decoder | None = None,
        *,
        zero_division: float = 1.0,
        name: str = "fbeta",
    ) -> None:
        super().__init__(name=name, dtype="float32")
        self.average = check_choice("average", average, ("auto", *_fbeta.AVERAGES))
        self.beta = check_beta(beta)
        self.zero_division = _fbeta.check_zero_division(zero_division)
        self.decoder = None if decoder is None else check_decoder(decoder)
        # Callbacks with mode="auto" read this to learn that higher is better.
        self._direction = "up"
        self._num_labels = 0

    def update_state(
        self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None
    ) -> None:
        y_true, y_pred = as_columns(as_float32(y_true)), as_columns(as_float32(y_pred))
        num_labels = _heads.count_labels(y_pred.shape, "y_pred")
        if self._num_labels:
            check_label_count("y_pred", num_labels, "an earlier batch", self._num_labels)
        options = self._options(num_labels)
        batch = _fbeta.fbeta_totals(y_true, self._decode(y_pred), sample_weight, *options)
        if not self._num_labels:
            self.totals = self.add_variable(batch.shape, "zeros", name="totals")
            self.residuals = self.add_variable(batch.shape, "zeros", name="residuals")
            self._num_labels = num_labels
        # Kahan's summation: float32 alone would drift over many small batches.
        before, batch = ops.convert_to_tensor(self.totals), batch + self.residuals
        after = before + batch
        self.residuals.assign(batch - (after - before))
        self.totals.assign(after)

    def result(self) -> Tensor:
        if not self._num_labels:
            return ops.zeros((), "float32")
        totals = ops.convert_to_tensor(self.totals)
        return _fbeta.fbeta_from_totals(totals, *self._options(self._num_labels))

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "beta": self.beta,
            "average": self.average,
            "decoder": keras.saving.serialize_keras_object(self.decoder),
            "zero_division": self.zero_division,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        decoder = keras.saving.deserialize_keras_object(config["decoder"])
        options: dict[str, Any] = {**config, "decoder": decoder}
        return cls(**options)

    def _options(self, num_labels: int) -> tuple[float, str | None, float]:
        average = self.average
        if average == "auto":
            average = "binary" if num_labels == 1 else "samples"
        return self.beta, average, self.zero_division

    def _decode(self, y_pred: Tensor) -> Tensor:
        if self.decoder is not None:
            return self.decoder(y_pred)["labels"]
        if _heads.is_head_shape(y_pred.shape):
            valid = _heads.check_head_output(y_pred, "y_pred")
            return _heads.decode(y_pred, valid, beta=self.beta).labels
        return above_threshold(_heads.marginals_of(y_pred, "y_pred"), 0.5)
