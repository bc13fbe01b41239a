"""The base of the decoders that read classes from the last axis, whatever comes before it."""

from typing import Any

import keras
from keras import ops

from fmeasure_keras._backend import Shape, Tensor
from fmeasure_keras._utils.arguments import FromLogits
from fmeasure_keras.layers._decoders import Decoder
from fmeasure_keras.ops._dice import zero_padding
from fmeasure_keras.ops._misread_masks import check_mask_axes
from fmeasure_keras.ops._tasks import MULTICLASS_TASKS, check_several_classes, logits_for
from fmeasure_keras.ops.outputs import ONE_CLASS_SOFTMAX, squashed


class LastAxisDecoder(Decoder):
    """Reads `(batch, *positions, classes)`. Positions that are padding get no class."""

    def __init__(self, task: str, from_logits: FromLogits, **kwargs: Any) -> None:
        super().__init__(from_logits=logits_for(task, from_logits), **kwargs)
        self.task = task
        if self.two_class:
            name = type(self).__name__
            raise ValueError(f"`{name}` has no `two_class`. It decodes each of the classes.")

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        # An array comes from the user. A tensor may come from a saved model, which must still run.
        is_tensor = ops.is_tensor(inputs) or isinstance(inputs, keras.KerasTensor)
        if not is_tensor and kwargs.get("mask") is None:
            check_mask_axes(getattr(inputs, "shape", ()), inputs)
        return super().__call__(inputs, *args, **kwargs)

    def call(self, inputs: Tensor, mask: Tensor | None = None) -> dict[str, Tensor]:
        probabilities = squashed(self._form.rescaled(self._checked(inputs)), self.from_logits)
        outputs = self._decode(zero_padding(probabilities, mask), mask)
        if mask is not None and "classes" in outputs:
            outputs["labels"] = zero_padding(outputs["labels"], mask)
            outputs["classes"] = ops.where(ops.cast(mask, "bool"), outputs["classes"], -1)
        return outputs

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor | None) -> dict[str, Any]:
        keys = self.compute_output_shape(inputs.shape)
        return {key: None if key == "expected_f" else previous_mask for key in keys}

    def compute_output_shape(self, input_shape: Shape) -> dict[str, Shape]:
        shape = tuple(input_shape)
        self._count_labels(shape)
        classes = {"classes": shape[:-1]} if self.task in MULTICLASS_TASKS else {}
        return {"labels": shape, "marginals": shape, **classes}

    def _count_labels(self, input_shape: Shape) -> int:
        num_classes = super()._count_labels(input_shape)
        check_several_classes(self.task, input_shape)
        if num_classes == 1 and self.from_logits == "softmax":
            raise ValueError(ONE_CLASS_SOFTMAX)
        return num_classes

    def _decode(self, probabilities: Tensor, mask: Tensor | None) -> dict[str, Tensor]:
        """Decide, for probabilities that are not yet checked, and are 0 where `mask` is false."""
        raise NotImplementedError
