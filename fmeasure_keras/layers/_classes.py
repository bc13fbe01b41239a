"""The decoder for one class a row."""

from typing import Any

from keras import ops

from fmeasure_keras._backend import Shape, Tensor
from fmeasure_keras._utils.arguments import FromLogits, check_finite, check_label_count
from fmeasure_keras._utils.serialization import register
from fmeasure_keras.layers._calibration import ClassCalibration
from fmeasure_keras.layers._last_axis import LastAxisDecoder
from fmeasure_keras.ops._class_choice import best_classes
from fmeasure_keras.ops._dice import check_mask_shape, zero_padding
from fmeasure_keras.ops._tasks import check_class_shape
from fmeasure_keras.ops._values import spoil_rows, valid_rows


@register
class ClassDecoder(LastAxisDecoder):
    """Predicts exactly one class: that with the highest `scales * probability - offsets`.

    With no arguments it is argmax. `select_decoder` fits the two for macro F, under which a rare
    class is worth predicting at a lower probability. Each becomes a weight of its name. A tie goes
    to the first class.

    Args:
        scales: A number, or one for each class.
        offsets: A number, or one for each class.
        from_logits: Whether the model gives logits instead of probabilities. They go through a
            softmax.

    Input shape:
        `(batch, classes)`, or `(batch, *positions, classes)` for a class at each position.

    Output shape:
        A dict: float32 one-hot `"labels"` and `"marginals"`, the probabilities, both in the input's
        shape; and int32 `"classes"`, the numbers, without its last axis. In a graph, a row with
        invalid input has NaN, and the class -1. Padding has that class too.

    Example:
        >>> probabilities = np.array([[0.6, 0.3, 0.1], [0.8, 0.1, 0.1]])
        >>> print(np.array(fk.layers.ClassDecoder([1, 3, 1])(probabilities)["classes"]))
        [1 0]
    """

    def __init__(
        self,
        scales: Any = 1.0,
        offsets: Any = 0.0,
        *,
        from_logits: FromLogits = False,
        **kwargs: Any,
    ) -> None:
        super().__init__("classes", from_logits, **kwargs)
        self.scales = self._add_fitted("scales", check_finite("scales", scales, (0, 1)))
        self.offsets = self._add_fitted("offsets", check_finite("offsets", offsets, (0, 1)))

    def _check_input(self, input_shape: Shape) -> int:
        is_segmentation = len(input_shape) > 2
        if is_segmentation:
            num_classes = check_mask_shape(input_shape, "`ClassDecoder`")
        else:
            num_classes = check_class_shape(input_shape)
        for weight in (self.scales, self.offsets):
            if len(weight.shape):
                check_label_count(weight.name, weight.shape[0], "the input", num_classes)
        return num_classes

    def _decode(self, probabilities: Tensor, mask: Tensor | None) -> dict[str, Tensor]:
        valid = valid_rows(probabilities, "inputs")
        scales, offsets = map(ops.convert_to_tensor, (self.scales, self.offsets))
        probabilities = self._corrected(probabilities, mask)
        found = best_classes(probabilities * scales - offsets, valid)
        return {**found, "marginals": spoil_rows(valid, probabilities)}

    def _corrected(self, probabilities: Tensor, mask: Tensor | None) -> Tensor:
        return probabilities


@register
class CalibratedMapDecoder(ClassDecoder):
    """A `ClassDecoder` that first corrects each pixel's probabilities. `select_decoder` fits it.

    Args:
        calibration: The `ClassCalibration` that every pixel goes through.
        scales: A number, or one for each class.
        offsets: A number, or one for each class.
    """

    _stored = ("calibration",)

    def __init__(
        self, calibration: ClassCalibration, scales: Any = 1.0, offsets: Any = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(scales, offsets, **kwargs)
        self.calibration = calibration

    def _check_input(self, input_shape: Shape) -> int:
        return self.calibration._check_input((None, super()._check_input(input_shape)))

    def _corrected(self, probabilities: Tensor, mask: Tensor | None) -> Tensor:
        pixels = self.calibration._correct(
            ops.reshape(probabilities, (-1, probabilities.shape[-1]))
        )
        return zero_padding(ops.reshape(pixels, ops.shape(probabilities)), mask)
