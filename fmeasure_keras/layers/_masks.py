"""The decoder for segmentation."""

from typing import Any

import keras
from keras import ops

from fmeasure_keras._backend import Shape, Tensor
from fmeasure_keras._utils.arguments import FromLogits, check_beta, check_choice, check_finite
from fmeasure_keras._utils.messages import warn
from fmeasure_keras._utils.serialization import register
from fmeasure_keras.layers._decoders import Decoder
from fmeasure_keras.ops._fbeta import zero_padding
from fmeasure_keras.ops._objective import check_zero_division
from fmeasure_keras.ops.decoding._lfp import best_masks
from fmeasure_keras.ops.outputs import ONE_CLASS_SOFTMAX

# From this size on, as many classes as positions is likelier a square image than a sequence.
_SMALLEST_IMAGE = 32


@register
class MaskDecoder(Decoder):
    """Predicts, for each image and class, the mask with the highest expected Dice.

    It needs no fitting and no retraining, and the mask may be empty. Each class is decided by
    itself, so two classes' masks can overlap, and a pixel can be in none. Positions that a Keras
    mask marks as padding count nowhere, and are 0 in the result.

    Args:
        beta: How many times more recall matters than precision. 1 is Dice.
        from_logits: `True` if the model gives logits for a sigmoid, and `"softmax"` if they are for
            a softmax over the classes. Probabilities from either need `False`.
        zero_division: The Dice of an empty mask where the class is absent, 0 or 1.

    Input shape:
        `(batch, *positions, classes)`: sequences, images or volumes, whose sizes may be unknown.
        One class needs its axis too.

    Output shape:
        A dict of float32 tensors: `"labels"`, 0 or 1, and `"marginals"`, the probabilities, both in
        the input's shape; and each mask's `"expected_f"`, `(batch, classes)`, which serves as a
        confidence score. In a graph, a mask with invalid input is NaN in all of them.

    Example:
        >>> probabilities = np.array([[0.45, 0.4], [0.05, 0.4]]).reshape(1, 2, 2, 1)
        >>> outputs = fk.layers.MaskDecoder()(probabilities)
        >>> print(np.array(outputs["labels"]).squeeze())  # A cut at 0.5 would find nothing.
        [[1. 1.]
         [0. 1.]]

    Dice is the F1 of one image's pixels. The method is `ops.lfp`, which takes them as independent.
    So it may draw a small mask, with a low `"expected_f"`, for a class that is absent.
    """

    task = "masks"

    def __init__(
        self,
        beta: float = 1.0,
        *,
        from_logits: FromLogits = False,
        zero_division: float = 1.0,
        **kwargs: Any,
    ) -> None:
        check_choice("from_logits", from_logits, (False, True, "softmax"))
        super().__init__(from_logits=from_logits, **kwargs)
        if self.two_class:
            raise ValueError("`MaskDecoder` has no `two_class`. It decodes each of the classes.")
        self.beta = self._add_fitted("beta", check_finite("beta", check_beta(beta), (0,)))
        self._zero_division = check_zero_division(zero_division)

    @property
    def zero_division(self) -> float:
        return self._zero_division

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        if len(input_shape) == 3 and input_shape[1] == input_shape[2] >= _SMALLEST_IMAGE:
            warn(
                f"An input of shape {tuple(input_shape)} is read as sequences with "
                f"{input_shape[2]} classes. If it holds images, add a last axis for the class."
            )
        if len(input_shape) > 3 and keras.config.image_data_format() == "channels_first":
            warn(
                "Keras is set to channels_first, and `MaskDecoder` reads classes from the last "
                "axis. End the model with a `keras.layers.Permute` that moves them there."
            )

    def call(self, inputs: Tensor, mask: Tensor | None = None) -> dict[str, Tensor]:
        values = self._checked(inputs)
        if self.from_logits:
            values = ops.softmax(values) if self.from_logits == "softmax" else ops.sigmoid(values)
        beta = ops.convert_to_tensor(self.beta)
        return best_masks(zero_padding(values, mask), beta, self.zero_division)

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None) -> dict[str, Any]:
        return {"labels": previous_mask, "marginals": previous_mask, "expected_f": None}

    def compute_output_shape(self, input_shape: Shape) -> dict[str, Shape]:
        shape = tuple(input_shape)
        scores = (shape[0], self._count_labels(shape))
        return {"labels": shape, "marginals": shape, "expected_f": scores}

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "zero_division": self.zero_division}

    def _check_input(self, input_shape: Shape) -> int:
        if len(input_shape) < 3 or not input_shape[-1] or 0 in input_shape[1:]:
            raise ValueError(
                "`MaskDecoder` takes (batch, *positions, classes), with a known number of classes, "
                "which may be 1. For (batch, labels), use `LFPDecoder`. "
                f"Received: shape={tuple(input_shape)}"
            )
        if self.from_logits == "softmax" and input_shape[-1] == 1:
            raise ValueError(ONE_CLASS_SOFTMAX)
        return input_shape[-1]
