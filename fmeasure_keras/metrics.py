"""Keras metrics: the F-measure of all rows, and the statistics of each batch."""

from typing import Any, Self, cast

import keras
from keras import ops

from fmeasure_keras._backend import Shape, Tensor, is_stand_in
from fmeasure_keras._utils.arguments import (
    check_beta,
    check_choice,
    check_label_count,
    check_sigmoid_logits,
)
from fmeasure_keras._utils.frames import headings_of, matched_to, warn_of_reversed_classes
from fmeasure_keras._utils.messages import warn
from fmeasure_keras._utils.serialization import register
from fmeasure_keras.layers import Decoder
from fmeasure_keras.layers._decoders import check_decoder
from fmeasure_keras.ops._fbeta import (
    aligned_labels,
    check_ignore_label,
    fbeta_totals,
    holds_class_numbers,
    mask_totals,
    masked_as_unknown,
    padding_mask,
    split_unknown,
)
from fmeasure_keras.ops._objective import AVERAGES, Objective, check_zero_division
from fmeasure_keras.ops._values import as_columns, as_float32, as_tensor, nan_unless
from fmeasure_keras.ops.adaptive import (
    STATISTICS,
    GaussianPrior,
    UniformPrior,
    align_targets,
    balance_of,
    batch_counts,
    check_batch,
    check_prior,
    labels_at_half,
    row_weights,
)
from fmeasure_keras.ops.outputs import Decoding, Form, OutputKind, above_threshold, output_kind

__all__ = ["BatchStatistics", "FBeta"]


@register
class FBeta(keras.metrics.Metric):
    """The F-measure of a model's predictions, as a Keras metric.

    The result is that of every row seen, whatever the batches were. `y_true` is 0 and 1, `(batch,
    m)`. `y_pred` is probabilities or labels, `(batch, m)`, or a GFM head's output. With one label,
    either may be `(batch,)`. In a graph, invalid values make the result NaN.

    With `decoder=layers.MaskDecoder()` it scores masks, and by default is the mean Dice over images
    and classes. `y_true` is then 0 and 1 in the shape of `y_pred`, or each pixel's class number.
    The other averages pool the pixels of all images.

    Args:
        beta: How many times more recall matters than precision: 1 for F1, 2 for F2.
        average: `"samples"` is the mean of each row's F; `"micro"` pools all entries; `"macro"` is
            the mean of each label's F, and `"weighted"` weights that mean by each label's
            positives; `"binary"` is the F of the only label; `None` keeps each label's F. `"auto"`
            is `"samples"` for several labels, and `"binary"` for one.
        decoder: The decoder layer that turns `y_pred` into labels. `None` cuts probabilities at
            0.5, and decodes a GFM head by GFM. On JAX, compile again after changing its weights.
        zero_division: F where nothing is true and nothing is predicted, 0 or 1.
        from_logits: Whether the model gives logits instead of probabilities. It is true
            anyway if the decoder reads logits.
        ignore_label: The target, such as -1 or NaN, of entries that are unknown. They count
            nowhere, and a mean leaves out a row or label that has no other. For void pixels it is
            often 255.
        name: The key in the logs, so callbacks monitor `"val_fbeta"` by default.

    Example:
        >>> metric = fk.metrics.FBeta(average="micro")
        >>> metric.update_state([[1, 0], [1, 1]], [[0.9, 0.2], [0.4, 0.7]])
        >>> print(f"{metric.result():.2f}")
        0.80

    For true labels y and predicted labels h, F = (1 + β²) |y ∩ h| / (β² |y| + |h|).
    """

    def __init__(
        self,
        beta: float = 1.0,
        average: str | None = "auto",
        decoder: Decoder | None = None,
        *,
        zero_division: float = 1.0,
        from_logits: bool = False,
        ignore_label: float | None = None,
        name: str = "fbeta",
    ) -> None:
        super().__init__(name=name, dtype="float32")
        self.average = check_choice("average", average, ("auto", *AVERAGES))
        self.beta = check_beta(beta)
        self.zero_division = check_zero_division(zero_division)
        self.decoder = None if decoder is None else check_decoder(decoder)
        if isinstance(from_logits, str):
            raise ValueError(
                f"Give {from_logits=} to a decoder, such as `MaskDecoder`, not to the metric."
            )
        self.from_logits = bool(from_logits or (decoder is not None and decoder.from_logits))
        self.ignore_label = check_ignore_label(ignore_label)
        # Callbacks with mode="auto" read this to learn that higher is better.
        self._direction = "up"
        self._num_labels = 0

    def update_state(
        self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None
    ) -> None:
        totals_of = self._mask_totals if self._scores_masks else self._row_totals
        batch, num_labels = totals_of(y_true, y_pred, sample_weight)
        if self._num_labels:
            check_label_count("y_pred", num_labels, "an earlier batch", self._num_labels)
        if not self._num_labels:
            self.totals = self.add_variable(batch.shape, "zeros", name="totals")
            self.residuals = self.add_variable(batch.shape, "zeros", name="residuals")
            self._num_labels = num_labels
        _accumulate(self.totals, self.residuals, batch)

    def result(self) -> Tensor:
        if not self._num_labels:
            return ops.zeros((), "float32")
        totals = ops.convert_to_tensor(self.totals)
        return self._objective(self._num_labels).score(totals)

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "beta": self.beta,
            "average": self.average,
            "decoder": keras.saving.serialize_keras_object(self.decoder),
            "zero_division": self.zero_division,
            "from_logits": self.from_logits,
            "ignore_label": self.ignore_label,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**keras.saving.deserialize_keras_object(config))

    @property
    def _scores_masks(self) -> bool:
        return self.decoder is not None and self.decoder.task == "masks"

    def _objective(self, num_labels: int) -> Objective:
        if self._scores_masks:
            return Objective.for_masks(self.beta, self.average, self.zero_division)
        return Objective.for_labels(num_labels, self.beta, self.average, self.zero_division)

    def _row_totals(
        self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None
    ) -> tuple[Tensor, int]:
        y_pred, sample_weight = matched_to(y_true, y_pred, sample_weight)
        y_true, ignore_label = masked_as_unknown(y_true, self.ignore_label)
        y_true = as_columns(as_float32(y_true))
        labels = y_true if _are_stand_ins(y_true, y_pred) else self._labels_of(y_pred, y_true.shape)
        num_labels = labels.shape[1]
        objective = self._objective(num_labels)
        y_true, labels = aligned_labels(y_true, labels, objective)
        targets = split_unknown(y_true, ignore_label)
        return fbeta_totals(targets, labels, sample_weight, objective), num_labels

    def _mask_totals(
        self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None
    ) -> tuple[Tensor, int]:
        decoder = cast(Decoder, self.decoder)
        y_true, ignore_label = masked_as_unknown(y_true, self.ignore_label)
        y_true, y_pred = as_float32(y_true), as_tensor(y_pred)
        mask = padding_mask(y_pred)
        has_sigmoid = self.from_logits and decoder.from_logits != "softmax"
        if has_sigmoid and holds_class_numbers(y_true.shape, y_pred.shape):
            warn(
                "`y_true` gives each position one class, as for a softmax, and the logits go "
                "through a sigmoid. For a softmax, use MaskDecoder(from_logits='softmax')."
            )
        y_pred = _as_constant(y_pred)
        if has_sigmoid and not decoder.from_logits:
            y_pred = ops.sigmoid(y_pred)
        labels = decoder(y_pred, mask=mask)["labels"]
        num_classes = labels.shape[-1]
        objective = self._objective(num_classes)
        totals = mask_totals(y_true, labels, mask, sample_weight, ignore_label, objective)
        return totals, num_classes

    def _labels_of(self, y_pred: Tensor, true_shape: Shape) -> Tensor:
        if self.decoder is None:
            if true_shape[1] == 1:
                warn_of_reversed_classes(headings_of(y_pred))
            y_pred = _as_constant(y_pred)
            form = Form.shown_by(true_shape, y_pred.shape, self.from_logits)
            if output_kind(form.shape_of(y_pred.shape)) is not OutputKind.JOINT:
                return above_threshold(form.read(y_pred, "y_pred").marginals, 0.5)
            gfm = Decoding(form, uses_joint=True, zero_division=self.zero_division)
            return gfm.best_sets(y_pred, self.beta, "y_pred")["labels"]
        scores = y_pred if headings_of(y_pred) else _as_constant(y_pred)
        if self.from_logits and not self.decoder.from_logits:
            return self.decoder._of_logits(scores)["labels"]
        return self.decoder(scores)["labels"]


@register
class BatchStatistics(keras.metrics.Metric):
    """Shows what drives `losses.AdaptiveBetaBCE`: each batch's own precision, recall, F and β_opt.

    The result has the keys `batch_precision`, `batch_recall`, `batch_fbeta` and `batch_beta_opt`,
    which `callbacks.BatchPrecisionRecall` records, and each again with `mean_` in front, which
    summarise an epoch. It pools all labels and cuts at 0.5, with any loss. A ratio of 0/0 is 0.
    Keras gives `sample_weight` only to `weighted_metrics`.

    Args:
        beta: How many times more recall matters than precision in `batch_fbeta`.
        prior: The assumed spread of β: `ops.UniformPrior()` or `ops.GaussianPrior(rate, variance)`.
        from_logits: Whether the model gives logits instead of probabilities.
        ignore_label: The target, such as -1 or NaN, of entries that are unknown. They count
            nowhere.
        name: What stands for `batch` in the keys.

    Example:
        >>> statistics = fk.metrics.BatchStatistics()([1, 1, 0], [0.9, 0.4, 0.4])
        >>> float(statistics["batch_precision"]), float(statistics["batch_recall"])
        (1.0, 0.5)
    """

    def __init__(
        self,
        beta: float = 1.0,
        *,
        prior: UniformPrior | GaussianPrior = UniformPrior(),
        from_logits: bool = False,
        ignore_label: float | None = None,
        name: str = "batch",
    ) -> None:
        super().__init__(name=name, dtype="float32")
        self.beta = check_beta(beta)
        self.prior = check_prior(prior)
        self.from_logits = check_sigmoid_logits(from_logits)
        self.ignore_label = check_ignore_label(ignore_label)
        shape = (len(STATISTICS),)
        # Every replica holds the global batch's values, so these must not add up.
        self.latest = self.add_variable(shape, "zeros", aggregation="mean", name="latest")
        # The sum of each statistic, and then the number of batches.
        shape = (len(STATISTICS) + 1,)
        self.totals = self.add_variable(shape, "zeros", name="totals")
        self.residuals = self.add_variable(shape, "zeros", name="residuals")

    def update_state(
        self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None
    ) -> None:
        weights = row_weights(as_tensor(y_pred), sample_weight)
        y_pred = as_float32(y_pred)
        y_true = as_columns(align_targets(as_float32(y_true), y_pred))
        y_pred = as_columns(y_pred)
        targets = split_unknown(y_true, self.ignore_label)
        valid = ops.all(check_batch(targets, y_pred, self.from_logits))

        labels = labels_at_half(y_pred, self.from_logits)
        counts = batch_counts(targets, labels, weights)
        precision, recall, beta_opt = balance_of(counts, self.prior)
        fbeta = counts.fbeta(self.beta, zero_division=0.0)
        latest = nan_unless(valid, ops.stack([precision, recall, fbeta, beta_opt]))
        self.latest.assign(latest)
        _accumulate(self.totals, self.residuals, ops.pad(latest, [(0, 1)], constant_values=1.0))

    def result(self) -> dict[str, Tensor]:
        totals = ops.convert_to_tensor(self.totals)
        means = totals[:-1] / ops.maximum(totals[-1], 1.0)
        return {
            f"{prefix}{self.name}_{statistic}": value
            for prefix, values in (("", ops.convert_to_tensor(self.latest)), ("mean_", means))
            for statistic, value in zip(STATISTICS, ops.unstack(values), strict=True)
        }

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "beta": self.beta,
            "prior": keras.saving.serialize_keras_object(self.prior),
            "from_logits": self.from_logits,
            "ignore_label": self.ignore_label,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**keras.saving.deserialize_keras_object(config))


def _are_stand_ins(y_true: Tensor, y_pred: Tensor) -> bool:
    """Whether Keras made up a batch that cannot be decoded, since its classes do not sum to 1."""
    are_ones = is_stand_in(y_true) and ops.is_tensor(y_pred) and is_stand_in(y_pred)
    return are_ones and as_columns(y_pred).shape != y_true.shape


def _as_constant(y_pred: Tensor) -> Tensor:
    """Under a gradient tape, TensorFlow would take seconds to differentiate a decoder's graph."""
    return ops.stop_gradient(as_float32(y_pred))


def _accumulate(totals: keras.Variable, residuals: keras.Variable, batch: Tensor) -> None:
    """Add to `totals` by Kahan's summation: float32 alone would drift over many batches."""
    before = ops.convert_to_tensor(totals)
    owed = batch + residuals
    after = before + owed
    residuals.assign(owed - (after - before))
    totals.assign(after)
