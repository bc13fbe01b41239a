"""The decoders for segmentation."""

from typing import Any, Self

from keras import ops

from fmeasure_keras._backend import Shape, Tensor, max_with
from fmeasure_keras._utils.arguments import (
    FromLogits,
    check_beta,
    check_choice,
    check_finite,
    check_label_count,
)
from fmeasure_keras._utils.serialization import register
from fmeasure_keras.layers._decoders import check_threshold
from fmeasure_keras.layers._last_axis import LastAxisDecoder
from fmeasure_keras.ops._class_choice import best_classes
from fmeasure_keras.ops._dice import by_position, check_mask_shape, zero_padding
from fmeasure_keras.ops._objective import check_zero_division
from fmeasure_keras.ops._presence import PRESENCE_TERMS, Evidence, exclusive_lines
from fmeasure_keras.ops._values import is_probability, nan_unless, shortcut, spoil_rows, valid_rows
from fmeasure_keras.ops.decoding._lfp import best_masks
from fmeasure_keras.ops.decoding._search import score_of_empty
from fmeasure_keras.ops.logit_terms import calibrated_marginals
from fmeasure_keras.ops.outputs import above_threshold


@register
class MaskDecoder(LastAxisDecoder):
    """Predicts, for each image and class, the mask with the highest expected Dice.

    It needs no fitting and no retraining. With held-out masks, `select_decoder` does better.
    Positions that a Keras mask marks as padding count nowhere, and are 0 in the result.

    Args:
        beta: How many times more recall matters than precision. 1 is Dice.
        from_logits: `True` if the model gives logits for a sigmoid, and `"softmax"` if they are for
            a softmax over the classes, as they always are with `exclusive`.
        zero_division: The Dice of an empty mask where the class is absent, 0 or 1.
        min_peak: A mask is empty unless some position's probability is above this. At 0.5, it is
            empty just where a cut at 0.5 is. Pass 0 if every class is in every image.
        exclusive: Whether each position gets exactly one class: of those whose masks are not empty,
            the one whose Dice it raises most. Otherwise masks can overlap, and leave gaps.

    Input shape:
        `(batch, *positions, classes)`: sequences, images or volumes, whose sizes may be unknown.
        One class needs its axis too.

    Output shape:
        A dict of float32 tensors: `"labels"`, 0 or 1, and `"marginals"`, the probabilities, both in
        the input's shape; and each class's own mask's `"expected_f"`, `(batch, classes)`, which
        serves as a confidence score. With `exclusive`, int32 `"classes"` has each position's class
        number. In a graph, a mask with invalid input is NaN, and its image's classes are -1.

    Example:
        >>> probabilities = np.array([[0.55, 0.4], [0.05, 0.4]]).reshape(1, 2, 2, 1)
        >>> outputs = fk.layers.MaskDecoder()(probabilities)
        >>> print(np.array(outputs["labels"]).squeeze())  # A cut at 0.5 would find one pixel.
        [[1. 1.]
         [0. 1.]]

    Dice is the F1 of one image's pixels. The method is `ops.lfp`, which takes them as independent,
    so that many faint pixels seem to prove a class present. `min_peak` takes them to be absent
    together instead, and a mask that it empties expects `zero_division` times 1 - max p.
    """

    _stored = ("zero_division", "min_peak", "exclusive")

    def __init__(
        self,
        beta: float = 1.0,
        *,
        from_logits: FromLogits = False,
        zero_division: float = 1.0,
        min_peak: float = 0.5,
        exclusive: bool = False,
        **kwargs: Any,
    ) -> None:
        check_choice("from_logits", from_logits, (False, True, "softmax"))
        is_exclusive = check_choice("exclusive", exclusive, (False, True))
        super().__init__("class_map" if is_exclusive else "masks", from_logits, **kwargs)
        self.beta = self._add_fitted("beta", check_finite("beta", check_beta(beta), (0,)))
        self._zero_division = check_zero_division(zero_division)
        check_threshold("min_peak", min_peak, ranks=(0,))
        self._min_peak = float(min_peak)

    # These shape the graph, so unlike β they cannot change.
    @property
    def zero_division(self) -> float:
        return self._zero_division

    @property
    def min_peak(self) -> float:
        return self._min_peak

    @property
    def exclusive(self) -> bool:
        return self.task == "class_map"

    def compute_output_shape(self, input_shape: Shape) -> dict[str, Shape]:
        scores = (input_shape[0], input_shape[-1])
        return {**super().compute_output_shape(input_shape), "expected_f": scores}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        # Files from before `min_peak` asked for no peak.
        return super().from_config({"min_peak": 0.0} | config)

    def _check_input(self, input_shape: Shape) -> int:
        return check_mask_shape(input_shape, "`MaskDecoder`")

    def _decode(self, probabilities: Tensor, mask: Tensor | None) -> dict[str, Tensor]:
        beta = ops.convert_to_tensor(self.beta)
        # Where no class passes the peak, exclusive classes fall back on masks that do not.
        least = 0.0 if self.exclusive else self.min_peak
        found = best_masks(probabilities, beta, self.zero_division, least)
        if not (self.min_peak or self.exclusive):
            return found
        peak = _peaks(probabilities)
        return self._among(peak > self.min_peak, peak, found)

    def _among(self, is_kept: Tensor, peak: Tensor, found: dict[str, Tensor]) -> dict[str, Tensor]:
        """Empty the masks that are not kept, and share out the positions if they are exclusive."""
        marginals, labels, own_f = found["marginals"], found["labels"], found["expected_f"]
        positions = _positions_of(marginals)
        is_valid = ops.logical_not(ops.isnan(own_f))
        of_nothing = nan_unless(is_valid, score_of_empty(ops.relu(1 - peak), self.zero_division))
        outputs = {"marginals": marginals, "expected_f": ops.where(is_kept, own_f, of_nothing)}
        if not self.exclusive:
            factors = ops.expand_dims(ops.cast(is_kept, "float32"), positions)
            drawn = shortcut(ops.all(is_kept), labels, lambda: labels * factors)
            return {**outputs, "labels": drawn}

        mass, size = (ops.sum(x, axis=positions) for x in (marginals, labels))
        is_drawn = ops.logical_and(is_kept, size > 0)
        lines = exclusive_lines(is_drawn, own_f, mass, size, ops.convert_to_tensor(self.beta))
        scales, offsets = (ops.expand_dims(x, positions) for x in lines)
        return outputs | best_classes(marginals * scales - offsets, ops.all(is_valid, axis=1))


@register
class GatedMaskDecoder(MaskDecoder):
    """A `MaskDecoder` that has learned when a class is present. `select_decoder` fits it.

    Each array becomes a weight of its name.

    Args:
        gate: `(4, classes)`. A mask is drawn where these, times logit(max p), log Σ p,
            logit(Σ p² / Σ p) and 1, add up to more than 0.
        calibration: `(3, classes)`: the arguments of a `Calibration`, which corrects each pixel
            first. `None` leaves the pixels as they are.
        beta: How many times more recall matters than precision. 1 is Dice.
    """

    def __init__(
        self, gate: Any, calibration: Any = None, beta: float = 1.0, **kwargs: Any
    ) -> None:
        # The gate takes the place of a peak.
        options: dict[str, Any] = {"min_peak": 0.0} | kwargs
        super().__init__(beta, **options)
        arrays = {"gate": check_finite("gate", gate, ranks=(2,))}
        num_classes = arrays["gate"].shape[1]
        self._add_all_fitted(arrays, [(PRESENCE_TERMS, num_classes)])
        self.calibration: Any = None
        if calibration is not None:
            arrays = {"calibration": check_finite("calibration", calibration, ranks=(2,))}
            self._add_all_fitted(arrays, [(3, num_classes)])

    def _check_input(self, input_shape: Shape) -> int:
        num_classes = super()._check_input(input_shape)
        check_label_count("gate", self.gate.shape[1], "the input", num_classes)
        return num_classes

    def _decode(self, probabilities: Tensor, mask: Tensor | None) -> dict[str, Tensor]:
        if self.calibration is not None:
            coefficients = ops.unstack(ops.convert_to_tensor(self.calibration))
            corrected = zero_padding(calibrated_marginals(probabilities, *coefficients), mask)
            # Calibration clips, so what is no probability must stay as it is to be refused.
            probabilities = ops.where(is_probability(probabilities), corrected, probabilities)
        # The gate alone says when a mask is empty.
        found = best_masks(probabilities, ops.convert_to_tensor(self.beta), zero_division=0.0)
        positions = _positions_of(probabilities)
        evidence = Evidence(
            _peaks(probabilities),
            ops.sum(probabilities, axis=positions),
            ops.sum(probabilities * probabilities, axis=positions),
        )
        is_kept = evidence.favours_drawing(ops.convert_to_tensor(self.gate))
        return self._among(
            ops.logical_and(is_kept, evidence.peak > self.min_peak), evidence.peak, found
        )


@register
class MaskThresholdDecoder(LastAxisDecoder):
    """Predicts each position whose probability is strictly above a cut. `select_decoder` fits it.

    Args:
        threshold: A number in [0, 1], or one for each class. It becomes the weight `threshold`.
        from_logits: `True` if the model gives logits for a sigmoid, and `"softmax"` for a softmax.
    """

    def __init__(
        self, threshold: Any = 0.5, *, from_logits: FromLogits = False, **kwargs: Any
    ) -> None:
        super().__init__("masks", from_logits, **kwargs)
        self.threshold = self._add_fitted("threshold", check_threshold("threshold", threshold))

    def _check_input(self, input_shape: Shape) -> int:
        num_classes = check_mask_shape(input_shape, "A cut for masks")
        if len(self.threshold.shape):
            check_label_count("threshold", self.threshold.shape[0], "the input", num_classes)
        return num_classes

    def _decode(self, probabilities: Tensor, mask: Tensor | None) -> dict[str, Tensor]:
        marginals = spoil_rows(valid_rows(probabilities, "inputs"), probabilities)
        return {"labels": above_threshold(marginals, self.threshold), "marginals": marginals}


def _peaks(probabilities: Tensor) -> Tensor:
    return max_with(0.0, by_position(probabilities), axis=1)


def _positions_of(x: Tensor) -> tuple[int, ...]:
    return tuple(range(1, len(x.shape) - 1))
