"""The ways in which a model may state its probabilities."""

from dataclasses import dataclass
from typing import Self

from keras import ops

from fmeasure_keras._arguments import FromLogits, check_from_logits
from fmeasure_keras._backend import Shape, Tensor
from fmeasure_keras.ops import _values
from fmeasure_keras.ops.heads._outputs import Output, OutputKind, output_kind, read_output

ONE_CLASS_SOFTMAX = "A softmax over one class is always 1. Pass from_logits=True."


@dataclass(frozen=True)
class Form:
    """How an output becomes marginals, or a GFM head's distributions."""

    from_logits: FromLogits = False
    two_class: bool = False  # A last axis of 2 is "absent" and "present".
    is_one_label: bool = True  # As far as is known. If not, `(n, 2)` is two labels.

    @classmethod
    def shown_by(cls, true_shape: Shape, shape: Shape, from_logits: FromLogits) -> Self:
        """Return the form of an output for labels `(n, m)`, by whether it has two numbers each."""
        labels = tuple(true_shape[1:])
        shapes_of_pairs = [(1, 2), (2,)] if labels == (1,) else [(*labels, 2)]
        return cls(check_from_logits(from_logits), two_class=tuple(shape[1:]) in shapes_of_pairs)

    def shape_of(self, shape: Shape) -> Shape:
        """Return the shape of the probabilities that an output of this shape states."""
        return tuple(shape[:-1]) if self._has_pairs(shape) else shape

    def probabilities(self, values: Tensor, name: str) -> Tensor:
        values = _values.as_float32(values)
        has_pairs = self._has_pairs(values.shape)
        if self.from_logits == "softmax":
            if _values.as_columns(values).shape[-1] == 1:
                raise ValueError(ONE_CLASS_SOFTMAX)
            values = ops.softmax(values)
        elif self.from_logits:
            has_classes = has_pairs or output_kind(values.shape) is OutputKind.JOINT
            values = ops.softmax(values) if has_classes else ops.sigmoid(values)
        if not has_pairs:
            return values
        rule = (
            "is read as the probabilities of two classes, absent and present, which must sum to 1. "
            "For logits, pass from_logits=True."
        )
        sums_to_1 = ops.abs(ops.sum(values, axis=-1) - 1) <= _values.SUM_SLACK
        return _values.nan_unless(_values.require(sums_to_1, values, name, rule), values[..., 1])

    def read(self, values: Tensor, name: str) -> Output:
        return read_output(self.probabilities(values, name), name)

    def _has_pairs(self, shape: Shape) -> bool:
        may_have_classes = len(shape) > 2 or (len(shape) == 2 and self.is_one_label)
        return self.two_class and may_have_classes and shape[-1] == 2
