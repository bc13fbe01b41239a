"""Layers that correct probabilities before a decision."""

from typing import Any, Self

import keras
from keras import ops

from fmeasure_keras._arguments import check_finite, check_label_count
from fmeasure_keras._backend import Shape, Tensor
from fmeasure_keras._serialization import register
from fmeasure_keras.layers._base import FittedLayer
from fmeasure_keras.layers._decoders import Decoder, GFMDecoder, check_decoder
from fmeasure_keras.ops import as_columns, as_float32
from fmeasure_keras.ops.decoding import calibration_features
from fmeasure_keras.ops.heads import count_labels, read_output


@register
class Calibration(FittedLayer):
    """Corrects each label's probability, for a model that is too sure or too doubtful.

    `thresholds.fit_calibration` returns a fitted one. Each argument has a number for each label,
    and becomes a weight of its name. Slopes of 1 and intercepts of 0 change nothing.

    Args:
        low_slopes: a. Above 1, it pushes small probabilities toward 0.
        high_slopes: b. Above 1, it pushes large probabilities toward 1.
        intercepts: c, which is added to the logit.

    Input shape:
        Each label's probability, `(batch, m)`, or the output of a GFM head.

    Output shape:
        Float32 probabilities, `(batch, m)`. In a graph, a row with invalid input is NaN.

    Example:
        >>> calibration = fk.layers.Calibration([1.0], [1.0], [np.log(3)])
        >>> print(np.round(calibration(np.array([[0.5]])), 2))
        [[0.75]]

    This is beta calibration: σ(a log p - b log(1 - p) + c).
    """

    def __init__(self, low_slopes: Any, high_slopes: Any, intercepts: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        low = check_finite("low_slopes", low_slopes, ranks=(1,))
        high = check_finite("high_slopes", high_slopes, ranks=(1,))
        offsets = check_finite("intercepts", intercepts, ranks=(1,))
        check_label_count("high_slopes", len(high), "`low_slopes`", len(low))
        check_label_count("intercepts", len(offsets), "`low_slopes`", len(low))
        self.low_slopes = self._add_fitted("low_slopes", low)
        self.high_slopes = self._add_fitted("high_slopes", high)
        self.intercepts = self._add_fitted("intercepts", offsets)

    def call(self, inputs: Tensor) -> Tensor:
        inputs = as_columns(as_float32(inputs))
        self.compute_output_shape(inputs.shape)
        marginals = read_output(inputs, "inputs").marginals
        low, high = calibration_features(marginals)
        calibrated = ops.sigmoid(low * self.low_slopes + high * self.high_slopes + self.intercepts)
        return ops.where(ops.isnan(marginals), marginals, calibrated)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        num_labels = count_labels(input_shape, "inputs")
        check_label_count("intercepts", self.intercepts.shape[0], "the input", num_labels)
        return (input_shape[0], num_labels)


@register
class CalibratedDecoder(Decoder):
    """A decoder that first corrects the probabilities, and then decides.

    The corrected probabilities are also its `"marginals"`.

    Args:
        calibration: A `Calibration` layer, such as the result of `thresholds.fit_calibration`.
        decoder: Any decoder but `GFMDecoder`. Its `beta` or `threshold` is this one's too.

    Example:
        >>> calibration = fk.layers.Calibration([1.0], [1.0], [np.log(3)])
        >>> decoder = fk.layers.CalibratedDecoder(calibration, fk.layers.ThresholdDecoder())
        >>> print(np.array(decoder(np.array([[0.3], [0.2]]))["labels"]))
        [[1.]
         [0.]]
    """

    def __init__(self, calibration: Calibration, decoder: Decoder, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not isinstance(calibration, Calibration):
            raise TypeError(
                "`calibration` must be a `layers.Calibration`, such as the result of "
                f"`thresholds.fit_calibration`. Received: {calibration=}"
            )
        if isinstance(decoder, GFMDecoder):
            raise ValueError("Calibration gives marginals, which GFM cannot use. Use `LFPDecoder`.")
        self.calibration = calibration
        self.decoder = check_decoder(decoder)

    @property
    def beta(self) -> keras.Variable:
        return self.decoder.beta

    @beta.setter
    def beta(self, value: float) -> None:
        self.decoder.beta = value

    @property
    def threshold(self) -> keras.Variable:
        return self.decoder.threshold

    @threshold.setter
    def threshold(self, value: Any) -> None:
        self.decoder.threshold = value

    def build(self, input_shape: Shape) -> None:
        self.decoder.build(self.calibration.compute_output_shape(input_shape))

    def call(self, inputs: Tensor) -> dict[str, Tensor]:
        return self.decoder(self.calibration(inputs))

    def compute_output_shape(self, input_shape: Shape) -> dict[str, Shape]:
        return self.decoder.compute_output_shape(self.calibration.compute_output_shape(input_shape))

    def get_config(self) -> dict[str, Any]:
        parts = {"calibration": self.calibration, "decoder": self.decoder}
        return {**super().get_config(), **keras.saving.serialize_keras_object(parts)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**keras.saving.deserialize_keras_object(config))
