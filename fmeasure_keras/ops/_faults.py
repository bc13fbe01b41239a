"""What a metric counts inside a graph, which cannot raise, so that its eager result can."""

from typing import NamedTuple, Self

from keras import ops

from fmeasure_keras._backend import Tensor, has_values

NOT_LOGITS = (
    "`from_logits` is set, but every score lies in [0, 1], as probabilities do. Leave it out. "
    "If they really are logits, apply the sigmoid or softmax yourself."
)

# An untrained model's logits may all lie in [0, 1] too, if it has only one or two. But they gather
# around one value, and do not crowd against 0 from above.
_FEWEST_LOGITS, _MOST_COLUMNS_BY_CHANCE = 20, 2
_NEAR_ZERO, _LOW, _HIGH = 0.05, 0.25, 0.75
_FEWEST_NEAR_ZERO, _LEAST_SHARE_NEAR_ZERO, _LEAST_SHARE_LOW = 4, 0.02, 0.3


class Faults(NamedTuple):
    """Counts that add up over batches."""

    bad_outputs: Tensor
    bad_targets: Tensor
    # Of outputs that are said to be logits:
    logits: Tensor
    beyond_unit_range: Tensor
    near_zero: Tensor
    low: Tensor
    high: Tensor

    @classmethod
    def of(
        cls, y_pred: Tensor, are_outputs_valid: Tensor, is_all_valid: Tensor, from_logits: bool
    ) -> Self:
        zero = ops.zeros((), "float32")
        bad_outputs = bad_targets = zero
        # An eager check has raised by now.
        if not has_values(is_all_valid):
            # A model that has diverged gives NaN, which callbacks handle. That is no misuse.
            is_finite = ops.all(ops.isfinite(y_pred))
            bad_outputs = _count(ops.logical_and(is_finite, ops.logical_not(are_outputs_valid)))
            bad_targets = _count(ops.logical_and(are_outputs_valid, ops.logical_not(is_all_valid)))
        if not from_logits:
            return cls(bad_outputs, bad_targets, zero, zero, zero, zero, zero)
        kinds = (
            ops.isfinite(y_pred),
            ops.abs(y_pred - 0.5) > 0.5,
            y_pred < _NEAR_ZERO,
            y_pred < _LOW,
            y_pred > _HIGH,
        )
        return cls(bad_outputs, bad_targets, *map(_count, kinds))

    def refuse(self, num_columns: int = 1) -> None:
        """Raise for the first fault, if the counts can be seen."""
        if not has_values(self.bad_outputs):
            return
        if self.bad_outputs > 0:
            raise ValueError(
                "The model's outputs are not probabilities: some lie outside [0, 1], or a label's "
                "classes do not sum to 1. If they are logits, give the metric from_logits=True."
            )
        if self.bad_targets > 0:
            raise ValueError(
                "Some targets or weights are invalid. Targets must be 0 and 1, not soft, or else "
                "class numbers that the output has. If -1 or NaN marks an unknown one, pass it as "
                "`ignore_label`. Weights must be finite and not negative. To see the value at "
                "fault, compile with run_eagerly=True."
            )
        if self._look_like_probabilities(num_columns):
            raise ValueError(NOT_LOGITS)

    def _look_like_probabilities(self, num_columns: int) -> bool:
        count, beyond, near_zero, low, high = map(float, self[2:])
        # Keras tries a step on ones, and a layer that starts at zero gives only zeros.
        if beyond or count < _FEWEST_LOGITS or count in (near_zero, high):
            return False
        is_crowded = near_zero >= max(_FEWEST_NEAR_ZERO, _LEAST_SHARE_NEAR_ZERO * count)
        is_wide = high > 0 and low >= _LEAST_SHARE_LOW * count
        return num_columns > _MOST_COLUMNS_BY_CHANCE or (is_crowded and low < count) or is_wide


def _count(flags: Tensor) -> Tensor:
    return ops.sum(ops.cast(flags, "float32"))
