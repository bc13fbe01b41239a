"""Layers that correct probabilities before a decision."""

from typing import Any

import keras
from keras import ops

from fmeasure_keras._backend import Shape, Tensor
from fmeasure_keras._utils.arguments import FromLogits, check_finite, check_label_count
from fmeasure_keras._utils.serialization import register
from fmeasure_keras.layers._base import ScoreLayer, reading_like
from fmeasure_keras.layers._decoders import Decoder, GFMDecoder, check_decoder
from fmeasure_keras.ops._tasks import check_class_shape, logits_for
from fmeasure_keras.ops.logit_terms import (
    CONTEXT_TERMS,
    calibrated_classes,
    calibrated_marginals,
    in_context,
)
from fmeasure_keras.ops.outputs import Output


class _Correction(ScoreLayer):
    """A layer from a model's output to better marginals."""

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], self._count_labels(input_shape))

    def _apply(self, output: Output) -> Tensor:
        marginals = output.marginals
        return ops.where(ops.isnan(marginals), marginals, self._correct(marginals))

    def _correct(self, marginals: Tensor) -> Tensor:
        raise NotImplementedError


@register
class Calibration(_Correction):
    """Corrects each label's probability, for a model that is too sure or too doubtful.

    `thresholds.fit_calibration` returns a fitted one. Each argument has a number for each label,
    and becomes a weight of its name. Slopes of 1 and intercepts of 0 change nothing.

    Args:
        low_slopes: a. Above 1, it pushes small probabilities toward 0.
        high_slopes: b. Above 1, it pushes large probabilities toward 1.
        intercepts: c, which is added to the logit.
        from_logits: Whether the model gives logits instead of probabilities.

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

    def __init__(
        self,
        low_slopes: Any,
        high_slopes: Any,
        intercepts: Any,
        *,
        from_logits: FromLogits = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(from_logits=from_logits, **kwargs)
        low = check_finite("low_slopes", low_slopes, ranks=(1,))
        high = check_finite("high_slopes", high_slopes, ranks=(1,))
        offsets = check_finite("intercepts", intercepts, ranks=(1,))
        check_label_count("high_slopes", len(high), "`low_slopes`", len(low))
        check_label_count("intercepts", len(offsets), "`low_slopes`", len(low))
        self.low_slopes = self._add_fitted("low_slopes", low)
        self.high_slopes = self._add_fitted("high_slopes", high)
        self.intercepts = self._add_fitted("intercepts", offsets)

    def _check_input(self, input_shape: Shape) -> int:
        num_labels = super()._check_input(input_shape)
        check_label_count("intercepts", self.intercepts.shape[0], "the input", num_labels)
        return num_labels

    def _correct(self, marginals: Tensor) -> Tensor:
        weights = (self.low_slopes, self.high_slopes, self.intercepts)
        return calibrated_marginals(marginals, *map(ops.convert_to_tensor, weights))


@register
class ContextCalibration(_Correction):
    """Corrects each label's probability by those of the other labels in its row.

    It learns what a model missed: that some labels come together, that others exclude each other,
    and that a row rarely has none or very many. `thresholds.fit_calibration(..., context=True)`
    returns a fitted one. Each array becomes a weight of its name.

    Args:
        calibration: The `Calibration` that comes first, and gives the probabilities q.
        shared_slopes: Ten slopes for all labels. The first multiplies the logit of q. The others
            multiply each of 1, √q and q by each of 1, log(0.05 + Σ √q) and log(0.05 + Σ q), with
            sums over the row's other labels.
        directions: `(m, k)`, which sums a row's √q up in k numbers.
        loadings: `(k, m)`, which is what each of those adds to each label's logit.
        shifts: What is added to each label's logit.
        from_logits: Whether the model gives logits instead of probabilities.

    Input shape:
        Each label's probability, `(batch, m)`, or the output of a GFM head.

    Output shape:
        Float32 probabilities, `(batch, m)`. In a graph, a row with invalid input is NaN.
    """

    _stored = ("calibration",)

    def __init__(
        self,
        calibration: Calibration,
        shared_slopes: Any,
        directions: Any,
        loadings: Any,
        shifts: Any,
        *,
        from_logits: FromLogits = False,
        **kwargs: Any,
    ) -> None:
        _check_calibration(calibration, Calibration)
        super().__init__(**reading_like(calibration, from_logits=from_logits, **kwargs))
        self.calibration = calibration
        arrays = {
            "shared_slopes": check_finite("shared_slopes", shared_slopes, ranks=(1,)),
            "directions": check_finite("directions", directions, ranks=(2,)),
            "loadings": check_finite("loadings", loadings, ranks=(2,)),
            "shifts": check_finite("shifts", shifts, ranks=(1,)),
        }
        num_labels = calibration.intercepts.shape[0]
        rank = len(arrays["loadings"])
        shapes = [(CONTEXT_TERMS,), (num_labels, rank), (rank, num_labels), (num_labels,)]
        self._add_all_fitted(arrays, shapes)

    def _check_input(self, input_shape: Shape) -> int:
        return self.calibration._check_input(input_shape)

    def _correct(self, marginals: Tensor) -> Tensor:
        weights = (self.shared_slopes, self.directions, self.loadings, self.shifts)
        return in_context(
            self.calibration._correct(marginals), *map(ops.convert_to_tensor, weights)
        )


@register
class ClassCalibration(_Correction):
    """Corrects the probabilities of classes that exclude each other. `select_decoder` fits it.

    The result is the softmax of `sharpness * log p + √p @ directions @ loadings + shifts`. Each
    array becomes a weight of its name.

    Args:
        sharpness: The inverse of a temperature. Below 1, it makes the model less sure.
        shifts: What is added to each class's logit.
        directions: `(m, k)`, which sums a row's √p up in k numbers. `None` leaves that term out.
        loadings: `(k, m)`, which is what each of those adds to each class's logit.
        from_logits: Whether the model gives logits for a softmax instead of probabilities.
    """

    task = "classes"

    def __init__(
        self,
        sharpness: float,
        shifts: Any,
        directions: Any = None,
        loadings: Any = None,
        *,
        from_logits: FromLogits = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(from_logits=logits_for(self.task, from_logits), **kwargs)
        self.sharpness = self._add_fitted("sharpness", check_finite("sharpness", sharpness, (0,)))
        self.shifts = self._add_fitted("shifts", check_finite("shifts", shifts, (1,)))
        self._has_context = directions is not None or loadings is not None
        if self._has_context:
            given = {"directions": directions, "loadings": loadings}
            arrays = {name: check_finite(name, x, ranks=(2,)) for name, x in given.items()}
            shape = (self.shifts.shape[0], len(arrays["loadings"]))
            self._add_all_fitted(arrays, [shape, shape[::-1]])

    def _check_input(self, input_shape: Shape) -> int:
        num_classes = check_class_shape(input_shape)
        check_label_count("shifts", self.shifts.shape[0], "the input", num_classes)
        return num_classes

    def _correct(self, marginals: Tensor) -> Tensor:
        context = (self.directions, self.loadings) if self._has_context else ()
        weights = (self.sharpness, self.shifts, *context)
        return calibrated_classes(marginals, *map(ops.convert_to_tensor, weights))


@register
class CalibratedDecoder(Decoder):
    """A decoder that first corrects the probabilities, and then decides.

    The corrected probabilities are also its `"marginals"`.

    Args:
        calibration: The result of `thresholds.fit_calibration`, or another such layer.
        decoder: Any decoder but `GFMDecoder`. Its `beta` or `threshold` is this one's too.
        from_logits: Whether the model gives logits instead of probabilities. It is true
            anyway if the calibration reads logits.

    Example:
        >>> calibration = fk.layers.Calibration([1.0], [1.0], [np.log(3)])
        >>> decoder = fk.layers.CalibratedDecoder(calibration, fk.layers.ThresholdDecoder())
        >>> print(np.array(decoder(np.array([[0.3], [0.2]]))["labels"]))
        [[1.]
         [0.]]
    """

    _stored = ("calibration", "decoder")

    def __init__(
        self,
        calibration: Calibration | ContextCalibration | ClassCalibration,
        decoder: Decoder,
        *,
        from_logits: FromLogits = False,
        **kwargs: Any,
    ) -> None:
        _check_calibration(calibration, _Correction)
        from_logits = logits_for(calibration.task, from_logits)
        super().__init__(**reading_like(calibration, from_logits=from_logits, **kwargs))
        if check_decoder(decoder).from_logits:
            raise ValueError(
                "`decoder` gets the calibrated probabilities, so it must not read logits. Pass "
                "from_logits=True to `CalibratedDecoder` instead."
            )
        if isinstance(decoder, GFMDecoder):
            raise ValueError("Calibration gives marginals, which GFM cannot use. Use `LFPDecoder`.")
        if decoder.task != calibration.task:
            raise ValueError(
                f"This calibration is for (batch, {calibration.task}), and cannot serve "
                f"`{type(decoder).__name__}`."
            )
        self.task = decoder.task
        self.calibration = calibration
        self.decoder = decoder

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

    @property
    def max_labels(self) -> int | None:
        return self.decoder.max_labels

    def build(self, input_shape: Shape) -> None:
        self.decoder.build((input_shape[0], self._count_labels(input_shape)))

    def compute_output_shape(self, input_shape: Shape) -> dict[str, Shape]:
        return self.decoder.compute_output_shape((input_shape[0], self._count_labels(input_shape)))

    def _check_input(self, input_shape: Shape) -> int:
        return self.calibration._check_input(input_shape)

    def _apply(self, output: Output) -> dict[str, Tensor]:
        return self.decoder(self.calibration._apply(output))


def _check_calibration(calibration: Any, kind: type) -> None:
    if not isinstance(calibration, kind):
        raise TypeError(
            "`calibration` must be a `layers.Calibration`, such as the result of "
            f"`thresholds.fit_calibration`. Received: {calibration=}"
        )
