"""Layers that turn probabilities into label sets."""

from typing import Any

import keras
import numpy as np

from fmeasure_keras._backend import Shape, Tensor
from fmeasure_keras._utils.arguments import (
    FromLogits,
    check_beta,
    check_finite,
    check_label_count,
    check_max_labels,
    check_size_limits,
)
from fmeasure_keras._utils.serialization import register
from fmeasure_keras.layers._base import ScoreLayer
from fmeasure_keras.ops._objective import check_zero_division
from fmeasure_keras.ops._values import SLACK
from fmeasure_keras.ops.decoding._search import allowed_sizes
from fmeasure_keras.ops.outputs import (
    Decoding,
    Output,
    OutputKind,
    above_threshold,
    output_kind,
    thresholds_of_rows,
)


class Decoder(ScoreLayer):
    """The base of every layer that turns probabilities into labels. Use it for type checks only.

    β and fitted values are weights. Setting one, as in `decoder.beta = 2`, takes effect in
    `predict` and in the next export. Every decoder and calibration takes the arguments below, and
    one that is fitted has them set from what it was fitted on.

    Args:
        from_logits: Whether the model gives logits instead of probabilities. They go through a
            sigmoid, or a softmax where there is an axis of classes. `"softmax"` asks for one over
            the labels. Thresholds and `"marginals"` are probabilities all the same.
        two_class: Whether a last axis of length 2 holds a label's two classes, absent and present:
            `(batch, 2)`, `(batch, m, 2)`, or the list that scikit-learn's `predict_proba` gives.
            Given as those classes' two names, it matches a DataFrame's columns by them.
        label_names: The labels' names, by which the columns of a DataFrame are matched. The result
            has that DataFrame's order.
        logit_offset: What is subtracted from each logit first. Fitting sets it, and the next, only
            for scores such as margins, which are too far from 0 for a sigmoid to keep their order.
        logit_scale: What each logit is then divided by.

    Input shape:
        Marginal probabilities, `(batch, m)`, or the output of a GFM head, `(batch, m + 1, S + 1)`.
        `(batch,)` is read as one label.

    Output shape:
        A dict of float32 tensors: multi-hot `"labels"`, `(batch, m)`; `"marginals"`, `(batch, m)`;
        and, from `GFMDecoder` and `LFPDecoder`, `"expected_f"`, `(batch,)`. In a graph, a row with
        invalid input is NaN in all of them. `ClassDecoder` and `MaskDecoder` have shapes of
        their own.

    Example:
        >>> isinstance(fk.layers.LFPDecoder(), fk.layers.Decoder)
        True
    """

    def __setattr__(self, name: str, value: Any) -> None:
        is_stray = name in ("beta", "threshold") and not hasattr(self, name)
        if is_stray and not isinstance(value, keras.Variable):
            raise AttributeError(f"This decoder's rule has no `{name}`. Fit or make a new decoder.")
        super().__setattr__(name, value)

    def compute_output_shape(self, input_shape: Shape) -> dict[str, Shape]:
        shape = (input_shape[0], self._count_labels(input_shape))
        return {"labels": shape, "marginals": shape}

    def compute_output_spec(self, inputs: keras.KerasTensor, **kwargs: Any) -> dict[str, Any]:
        shapes = self.compute_output_shape(inputs.shape)
        dtypes = {key: "int32" if key == "classes" else "float32" for key in shapes}
        return {key: keras.KerasTensor(shape, dtypes[key]) for key, shape in shapes.items()}

    def _apply(self, output: Output) -> dict[str, Tensor]:
        return {**self._decide(output), "marginals": output.marginals}

    def _decide(self, output: Output) -> dict[str, Tensor]:
        raise NotImplementedError("`Decoder` is a base class. Use one of its subclasses.")


class _ExpectedFDecoder(Decoder):
    _uses_joint = False
    _stored = ("min_labels", "max_labels", "zero_division")

    def __init__(
        self,
        beta: float = 1.0,
        *,
        min_labels: int = 0,
        max_labels: int | None = None,
        zero_division: float = 1.0,
        from_logits: FromLogits = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(from_logits=from_logits, **kwargs)
        self.beta = self._add_fitted("beta", check_finite("beta", check_beta(beta), (0,)))
        self._limits = check_size_limits(min_labels, max_labels)
        self._zero_division = check_zero_division(zero_division)

    # These shape the graph, so unlike β they cannot change.
    @property
    def min_labels(self) -> int:
        return self._limits[0]

    @property
    def max_labels(self) -> int | None:
        return self._limits[1]

    @property
    def zero_division(self) -> float:
        return self._zero_division

    def call(self, inputs: Tensor) -> dict[str, Tensor]:
        decoding = Decoding(self._form, self._uses_joint, self.zero_division, self._limits)
        return decoding.best_sets(self._checked(inputs), self.beta, "inputs")

    def compute_output_shape(self, input_shape: Shape) -> dict[str, Shape]:
        return {**super().compute_output_shape(input_shape), "expected_f": (input_shape[0],)}

    def _check_input(self, input_shape: Shape) -> int:
        num_labels = super()._check_input(input_shape)
        allowed_sizes(num_labels, self.min_labels, self.max_labels)
        return num_labels


@register
class GFMDecoder(_ExpectedFDecoder):
    """Predicts the set with the highest expected F, however labels depend on each other.

    It reads the output of `GFMOrdinal` or `GFMMultinomial`, and gives a dict with `"labels"`,
    `"marginals"` (each label's probability) and `"expected_f"`. The F is that of one row.

    Args:
        beta: How many times more recall matters than precision: 1 for F1, 2 for F2.
        min_labels: The fewest labels to predict for a row.
        max_labels: The most labels to predict for a row. `None` means no limit.
        zero_division: The F of predicting nothing where nothing is true, 0 or 1.
        from_logits: Whether the model gives logits instead of probabilities.

    Example:
        >>> model = keras.Sequential([keras.Input((8,)), fk.layers.GFMOrdinal(3, 2)])
        >>> predictor = fk.with_decoder(model, fk.layers.GFMDecoder(beta=2))
        >>> predictor.predict(np.ones((5, 8)), verbose=0)["labels"].shape
        (5, 3)

    The method is the general F-measure maximiser, `ops.gfm`.
    """

    _uses_joint = True

    def _check_input(self, input_shape: Shape) -> int:
        if output_kind(input_shape) is not OutputKind.JOINT:
            raise ValueError(
                "`GFMDecoder` takes the output of `GFMMultinomial` or `GFMOrdinal`, with shape "
                "(batch, labels + 1, sizes + 1). For a sigmoid output, use `LFPDecoder`. "
                f"Received: shape={tuple(input_shape)}"
            )
        return super()._check_input(input_shape)


@register
class LFPDecoder(_ExpectedFDecoder):
    """Predicts the set with the highest expected F from sigmoids, taking labels as independent.

    It needs no fitting and no retraining. It gives a dict with `"labels"`, `"marginals"` (each
    label's probability) and `"expected_f"`. The F is that of one row.

    Args:
        beta: How many times more recall matters than precision: 1 for F1, 2 for F2.
        min_labels: The fewest labels to predict for a row.
        max_labels: The most labels to predict for a row. `None` means no limit.
        zero_division: The F of predicting nothing where nothing is true, 0 or 1.
        from_logits: Whether the model gives logits instead of probabilities.

    Example:
        >>> outputs = fk.layers.LFPDecoder()(np.array([[0.45, 0.4, 0.05]]))
        >>> print(np.array(outputs["labels"]))  # A cut at 0.5 would predict nothing.
        [[1. 1. 0.]]

    The method is the label-independence F-measure plug-in, `ops.lfp`.
    """


class _CappedDecoder(Decoder):
    _stored = ("max_labels",)

    def __init__(self, max_labels: int | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._max_labels = check_max_labels(max_labels)

    @property
    def max_labels(self) -> int | None:
        return self._max_labels

    def _decide(self, output: Output) -> dict[str, Tensor]:
        thresholds = self._thresholds(output.marginals)
        return {"labels": above_threshold(output.marginals, thresholds, self.max_labels)}

    def _thresholds(self, marginals: Tensor) -> Tensor:
        raise NotImplementedError


@register
class ThresholdDecoder(_CappedDecoder):
    """Predicts each label whose probability is strictly above a threshold.

    `thresholds.fit_average` and `thresholds.fit_global` return a fitted one.

    Args:
        threshold: A number in [0, 1], or one for each label. It becomes the weight `threshold`.
        max_labels: The most labels to predict for a row. If more pass, those that are furthest
            above their thresholds are kept. `None` means no limit.
        from_logits: Whether the model gives logits instead of probabilities. The threshold
            is a probability all the same.

    Example:
        >>> outputs = fk.layers.ThresholdDecoder(0.3)(np.array([[0.45, 0.3, 0.05]]))
        >>> print(np.array(outputs["labels"]))
        [[1. 0. 0.]]
    """

    def __init__(
        self,
        threshold: Any = 0.5,
        *,
        max_labels: int | None = None,
        from_logits: FromLogits = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(max_labels, from_logits=from_logits, **kwargs)
        self.threshold = self._add_fitted("threshold", check_threshold("threshold", threshold))

    def _check_input(self, input_shape: Shape) -> int:
        num_labels = super()._check_input(input_shape)
        if len(self.threshold.shape):
            check_label_count("threshold", self.threshold.shape[0], "the input", num_labels)
        return num_labels

    def _thresholds(self, marginals: Tensor) -> Tensor:
        return self.threshold


@register
class StackedThresholdDecoder(_CappedDecoder):
    """Gives each row its own threshold, predicted from that row's probabilities.

    The threshold is `(marginals - means) @ coefficients + intercept`, where the marginals are each
    label's probability. `thresholds.fit_stacked` returns a fitted one. Each argument becomes a
    weight of its name.

    Args:
        coefficients: How far each label's probability moves the threshold.
        intercept: The threshold of a row whose probabilities are `means`.
        means: A typical probability for each label. `None` means zeros.
        max_labels: The most labels to predict for a row. If more pass, those that are furthest
            above their thresholds are kept. `None` means no limit.
        from_logits: Whether the model gives logits instead of probabilities.

    Example:
        >>> decoder = fk.layers.StackedThresholdDecoder([0.4, 0.4], intercept=0.1)
        >>> print(np.array(decoder(np.array([[0.9, 0.3], [0.1, 0.3]]))["labels"]))
        [[1. 0.]
         [0. 1.]]
    """

    def __init__(
        self,
        coefficients: Any,
        intercept: float = 0.5,
        means: Any = None,
        *,
        max_labels: int | None = None,
        from_logits: FromLogits = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(max_labels, from_logits=from_logits, **kwargs)
        slopes = check_finite("coefficients", coefficients, ranks=(1,))
        centre = np.zeros_like(slopes) if means is None else check_finite("means", means, (1,))
        check_label_count("means", len(centre), "`coefficients`", len(slopes))
        self.coefficients = self._add_fitted("coefficients", slopes)
        self.intercept = self._add_fitted("intercept", check_finite("intercept", intercept, (0,)))
        self.means = self._add_fitted("means", centre)

    def _check_input(self, input_shape: Shape) -> int:
        num_labels = super()._check_input(input_shape)
        check_label_count("coefficients", self.coefficients.shape[0], "the input", num_labels)
        return num_labels

    def _thresholds(self, marginals: Tensor) -> Tensor:
        return thresholds_of_rows(marginals, self.coefficients, self.intercept, self.means)


def check_threshold(name: str, threshold: Any, ranks: tuple[int, ...] = (0, 1)) -> np.ndarray:
    value = check_finite(name, threshold, ranks)
    if value.min() < -SLACK or value.max() > 1:
        raise ValueError(
            f"`{name}` is a probability, so it must be in [0, 1]. Received: {name}={threshold!r}"
        )
    return value


def check_decoder(decoder: Any) -> Decoder:
    if not isinstance(decoder, Decoder):
        raise TypeError(
            "`decoder` must be a decoder layer, such as `layers.LFPDecoder()` or the result of "
            f"`thresholds.fit_global`. Received: decoder={decoder!r}"
        )
    if hasattr(decoder, "model_names"):
        raise ValueError(
            "This decoder was selected for several models, and takes a dict of their outputs. Call "
            "it on such a dict, or give `with_decoder` a dict of the models, by the same names."
        )
    return decoder
