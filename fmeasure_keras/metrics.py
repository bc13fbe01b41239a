"""Keras metrics: the F-measure of all rows, and the statistics of each batch."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

import keras
from keras import ops

from fmeasure_keras._backend import Shape, Tensor, has_values, is_stand_in
from fmeasure_keras._utils.arguments import (
    check_beta,
    check_choice,
    check_label_count,
    check_sigmoid_logits,
)
from fmeasure_keras._utils.class_names import class_numbers, has_names
from fmeasure_keras._utils.frames import (
    absent_first,
    headings_of,
    is_present_first,
    matched_to,
    shape_of,
)
from fmeasure_keras._utils.running_sums import RunningSums
from fmeasure_keras._utils.serialization import register
from fmeasure_keras.layers import Decoder
from fmeasure_keras.layers._decoders import check_decoder
from fmeasure_keras.layers._last_axis import LastAxisDecoder
from fmeasure_keras.ops._class_choice import best_classes
from fmeasure_keras.ops._dice import check_mask_shape, mask_totals, padding_mask, zero_padding
from fmeasure_keras.ops._faults import Faults
from fmeasure_keras.ops._ignored import Ignored, IgnoreEmpty
from fmeasure_keras.ops._misread_masks import check_logits_of_class_map, check_mask_axes
from fmeasure_keras.ops._objective import (
    AVERAGES,
    Objective,
    ZeroDivision,
    check_as_iou,
    check_zero_division,
)
from fmeasure_keras.ops._targets import (
    check_ignore_label,
    masked_as_unknown,
    one_hot_targets,
    split_unknown,
)
from fmeasure_keras.ops._task_choice import (
    ClassSigns,
    check_average_of_one_hot,
    second_class_if_binary,
    task_if_one_hot,
    task_of_shapes,
)
from fmeasure_keras.ops._tasks import (
    SEGMENTATION_TASKS,
    check_class_shape,
    check_several_classes,
    check_task,
    is_one_column,
    logits_for,
)
from fmeasure_keras.ops._totals import aligned_labels, class_totals, fbeta_totals
from fmeasure_keras.ops._values import (
    as_columns,
    as_float32,
    as_tensor,
    is_probability,
    nan_unless,
    valid_rows,
)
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
from fmeasure_keras.ops.outputs import (
    Decoding,
    Form,
    OutputKind,
    above_threshold,
    output_kind,
    squashed,
)

__all__ = ["BatchStatistics", "FBeta"]

# A metric that was saved without one told its task from shapes alone, and goes on doing so.
_CONFIG_VERSION = 2


@register
class FBeta(keras.metrics.Metric):
    """The F-measure of a model's predictions, as a Keras metric.

    The result is that of every row seen, whatever the batches were. In `fit` and `evaluate`,
    invalid values raise an error at the end of the epoch.

    - For labels, `y_true` is 0 and 1, `(batch, m)`, and `y_pred` is probabilities or labels in that
      shape, or a GFM head's output. With one label, either may be `(batch,)`.
    - For classes, `y_true` is their numbers, `(batch,)`, or one-hot rows.
    - For masks, `y_pred` is `(batch, *positions, classes)`, and `y_true` is 0 and 1 in that shape,
      or each position's class number. The default is the mean Dice over images and classes, and the
      other averages pool the pixels of all images. A weight may be for each image or each position.

    Args:
        beta: How many times more recall matters than precision: 1 for F1, 2 for F2.
        average: `"samples"` is the mean of each row's F; `"micro"` pools all entries; `"macro"` is
            the mean of each label's F, and `"weighted"` weights that mean by each label's
            positives; `"binary"` is the F of the only label; `None` keeps each label's F. `"auto"`
            is `"macro"` for classes, `"binary"` for one label, and otherwise `"samples"`. For
            one column of 0 and 1, the others score both classes.
        decoder: The decoder layer that turns `y_pred` into labels. `None` cuts probabilities at
            0.5, takes the likeliest class, or decodes a GFM head by GFM. On JAX, compile again
            after changing its weights.
        zero_division: F where nothing is true and nothing is predicted, 0 or 1. `"auto"` is 1 for
            the mean of each row's or mask's F, and 0 for every other average. A mean over classes
            leaves such a class out, as scikit-learn does.
        from_logits: Whether the model gives logits instead of probabilities. It is true
            anyway if the decoder reads logits.
        ignore_label: The target, such as -1 or NaN, of entries that are unknown. They count
            nowhere, and a mean leaves out a row or label that has no other. For void pixels it is
            often 255.
        task: `"labels"`, `"classes"` for exactly one a row, `"masks"`, or `"class_map"` for one
            class a position. `"auto"` goes by the decoder and the shapes, and reads one-hot truth
            beside a softmax as classes.
        ignore_classes: The classes to leave out of F, by number or name, such as "no relation" or
            the background. The others are then what scikit-learn calls `labels`.
        ignore_empty: For masks, whether to leave out those whose truth is empty. `"both"` leaves
            out only those whose prediction is empty too.
        as_iou: Whether to give intersection over union, the Jaccard index, in place of F1. For a
            class map, average="macro" then gives the mean IoU of Cityscapes and VOC.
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
        zero_division: ZeroDivision = "auto",
        from_logits: bool = False,
        ignore_label: float | None = None,
        task: str = "auto",
        ignore_classes: Iterable[int | str] = (),
        ignore_empty: IgnoreEmpty = False,
        as_iou: bool = False,
        name: str = "fbeta",
    ) -> None:
        super().__init__(name=name, dtype="float32")
        self.average = check_choice("average", average, AVERAGES)
        self.beta = check_beta(beta)
        check_zero_division(zero_division)
        self.zero_division = zero_division if zero_division == "auto" else float(zero_division)
        self.decoder = None if decoder is None else check_decoder(decoder)
        if isinstance(from_logits, str):
            raise ValueError(
                f"Give {from_logits=} to a decoder, such as `MaskDecoder`, not to the metric."
            )
        self.from_logits = bool(from_logits or (decoder is not None and decoder.from_logits))
        self.ignore_label = check_ignore_label(ignore_label)
        self.task = check_task(task)
        self._ignored = Ignored.checked(ignore_classes, ignore_empty)
        self._ignored.check_task(task)
        self.as_iou = check_as_iou(as_iou, self.beta)
        # Callbacks with mode="auto" read this to learn that higher is better.
        self._direction = "up"
        self._config_version = _CONFIG_VERSION
        self._num_labels = 0
        self._sums = RunningSums(self)

    def update_state(
        self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None
    ) -> None:
        y_pred, sample_weight = matched_to(y_true, y_pred, sample_weight)
        y_true, ignore_label = masked_as_unknown(y_true, self.ignore_label)
        if self.task == "auto":
            y_true = second_class_if_binary(y_true, y_pred, self.average)
        task = self._task_of(y_true, y_pred)
        names = headings_of(y_pred) or getattr(self.decoder, "label_names", None)
        self._ignored.check_task(task)
        if task == "classes":
            if is_one_column(shape_of(y_true)) and not has_names(y_true):
                names = None if is_present_first(y_pred) else names
                y_pred = absent_first(y_pred)
            y_true = class_numbers(y_true, y_pred, ignore_label)
        y_true = as_float32(y_true)

        mask = padding_mask(as_tensor(y_pred)) if task in SEGMENTATION_TASKS else None
        labels = self._decide(task, y_true, y_pred, mask)
        num_labels = labels.shape[-1]
        check_label_count("y_pred", num_labels, "an earlier batch", self._num_labels or num_labels)

        def totals_of(objective: Objective, labels: Tensor) -> Tensor:
            weighting = (sample_weight, ignore_label, objective)
            if task in SEGMENTATION_TASKS:
                return mask_totals(y_true, labels, mask, *weighting, self._ignored, names)
            if task == "classes":
                return class_totals(y_true, labels, *weighting)
            values, labels = aligned_labels(y_true, labels)
            targets = split_unknown(values, ignore_label)
            if objective.is_multiclass:
                targets, _ = one_hot_targets(targets)
            return fbeta_totals(targets, labels, sample_weight, objective)

        objectives = [self._objective(task, num_labels, names)]
        batch = {"totals": totals_of(objectives[0], labels)}
        scores = _as_constant(y_pred)
        has_labels, has_totals = (_has_no_nan(x) for x in (labels, batch["totals"]))
        faults = Faults.of(scores, has_labels, has_totals, self._doubts_logits)
        batch["faults"] = ops.stack(list(faults))

        # Only all the batches together show whether one-hot rows are classes, so both are counted.
        if other := self._task_if_one_hot(task, y_true, scores):
            objectives.append(self._objective(other, num_labels, names))
            is_decided = ops.all(ops.isfinite(labels), axis=-1)
            likeliest = best_classes(scores, is_decided)["labels"]
            batch["class_totals"] = totals_of(objectives[1], likeliest)
            signs = ClassSigns.of(y_true, scores, self.from_logits, ignore_label, mask)
            batch["class_signs"] = ops.stack(list(signs))

        self._sums.add(batch)
        self._num_labels = num_labels
        self._objectives = tuple(objectives)

    def result(self) -> Tensor:
        if not self._num_labels:
            return ops.zeros((), "float32")
        Faults(*ops.unstack(self._sums["faults"])).refuse(self._num_labels)
        score = self._objectives[0].score(self._sums["totals"])
        if len(self._objectives) == 1:
            return score
        of_classes = self._objectives[1]
        are_classes = ClassSigns(*ops.unstack(self._sums["class_signs"])).show_classes(self.average)
        if has_values(are_classes) and are_classes:
            check_average_of_one_hot(of_classes.task, self._num_labels, self.average)
        return ops.where(are_classes, of_classes.score(self._sums["class_totals"]), score)

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "beta": self.beta,
            "average": self.average,
            "decoder": keras.saving.serialize_keras_object(self.decoder),
            "zero_division": self.zero_division,
            "from_logits": self.from_logits,
            "ignore_label": self.ignore_label,
            "task": self.task,
            "ignore_classes": list(self._ignored.classes),
            "ignore_empty": self._ignored.empty,
            "as_iou": self.as_iou,
            "version": self._config_version,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        # The first files had no `zero_division`, and counted 0/0 as 1.
        config = keras.saving.deserialize_keras_object({"zero_division": 1.0} | config)
        version = config.pop("version", 1)
        metric = cls(**config)
        metric._config_version = version
        return metric

    @property
    def _reads_values(self) -> bool:
        return self._config_version >= _CONFIG_VERSION

    @property
    def _doubts_logits(self) -> bool:
        return self.from_logits and self._reads_values

    def _objective(self, task: str, num_labels: int, names: list[str] | None) -> Objective:
        objective = Objective.settled(
            num_labels, self.beta, self.average, self.zero_division, task, self.as_iou
        )
        if task != "classes":
            return objective
        return replace(objective, ignore_classes=self._ignored.columns(num_labels, names))

    def _task_of(self, y_true: Tensor, y_pred: Tensor) -> str:
        if self.task != "auto":
            return self.task
        shape = shape_of(y_pred)
        if self.decoder is not None and self.decoder.task != "labels":
            is_segmentation = len(shape) > 2 and self.decoder.task == "classes"
            return "class_map" if is_segmentation else self.decoder.task
        was_of_both = self.average in ("macro", "weighted") and not is_one_column(shape)
        average = self.average if self._reads_values or was_of_both else "auto"
        return self._ignored.implied_task(task_of_shapes(y_true, y_pred, average))

    def _task_if_one_hot(self, task: str, y_true: Tensor, y_pred: Tensor) -> str | None:
        is_open = self.task == "auto" and self.decoder is None and self._reads_values
        return task_if_one_hot(task, y_true, y_pred, self.average) if is_open else None

    def _decide(self, task: str, y_true: Tensor, y_pred: Tensor, mask: Tensor | None) -> Tensor:
        """Return float32 labels, with classes on the last axis."""
        if task in SEGMENTATION_TASKS:
            return self._masks_of(task, _as_constant(y_pred), y_true.shape, mask)
        y_true = as_columns(y_true)
        if task == "labels":
            is_made_up = _are_stand_ins(y_true, y_pred)
            return y_true if is_made_up else self._labels_of(y_pred, y_true.shape)
        if is_one_column(shape_of(y_pred)) or (self.decoder and self.decoder.two_class):
            # The decision on one label is one between that label's two classes.
            labels = self._decide("labels", y_true[:, :1], y_pred, None)
            return ops.concatenate([1 - labels, labels], axis=1)
        check_class_shape(shape_of(y_pred))
        if self.decoder is None:
            return self._likeliest(_as_constant(y_pred))
        return self._labels_of(y_pred, y_true.shape)

    def _likeliest(self, y_pred: Tensor) -> Tensor:
        probabilities = squashed(y_pred, logits_for("classes", self.from_logits))
        return best_classes(probabilities, valid_rows(probabilities, "y_pred"))["labels"]

    def _masks_of(
        self, task: str, y_pred: Tensor, true_shape: Shape, mask: Tensor | None
    ) -> Tensor:
        decoder = self.decoder
        num_classes = check_mask_shape(y_pred.shape, "For masks, `FBeta`")
        check_several_classes(task, y_pred.shape)
        # Logits are squashed by the decoder if it reads them, and otherwise here.
        by_decoder = decoder.from_logits if decoder else False
        by_metric = not by_decoder and logits_for(task, self.from_logits)
        if self._reads_values:
            # Rows of padding resemble each other as an image's rows do.
            check_mask_axes(y_pred.shape, y_pred if mask is None else None, true_shape)
            check_logits_of_class_map(by_decoder or by_metric, true_shape, y_pred.shape)
        y_pred = squashed(y_pred, by_metric)
        if isinstance(decoder, LastAxisDecoder):
            return decoder(y_pred, mask=mask)["labels"]

        y_pred = zero_padding(y_pred, mask)
        if decoder is not None:
            # To any other decoder, each position is a row.
            labels = decoder(ops.reshape(y_pred, (-1, num_classes)))["labels"]
            return ops.reshape(labels, (*ops.shape(y_pred)[:-1], labels.shape[1]))
        valid = valid_rows(y_pred, "y_pred")
        if task == "class_map":
            return best_classes(y_pred, valid)["labels"]
        return above_threshold(nan_unless(valid, y_pred), 0.5)

    def _labels_of(self, y_pred: Tensor, true_shape: Shape) -> Tensor:
        if self.decoder is None:
            y_pred = _as_constant(absent_first(y_pred) if true_shape[1] == 1 else y_pred)
            form = Form.shown_by(true_shape, y_pred.shape, self.from_logits)
            if output_kind(form.shape_of(y_pred.shape)) is not OutputKind.JOINT:
                return above_threshold(form.read(y_pred, "y_pred").marginals, 0.5)
            if y_pred.shape[1] == true_shape[1]:
                raise ValueError(
                    "An output with three axes is read as that of a GFM head, which this is not. "
                    "Masks need a last axis for the classes, as in `masks[..., None]`. For tokens, "
                    "pass task='class_map' or task='masks'. Received: "
                    f"y_true.shape={tuple(true_shape)}, y_pred.shape={tuple(y_pred.shape)}"
                )
            # GFM finds each row's best set, whatever the average.
            zero_division = check_zero_division(self.zero_division)
            gfm = Decoding(form, uses_joint=True, zero_division=zero_division)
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
        self._sums = RunningSums(self)
        # The sum of each statistic, and then the number of batches.
        self._sums.declare(totals=(len(STATISTICS) + 1,), faults=(len(Faults._fields),))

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
        are_usable = ops.all(ops.isfinite(y_pred) if self.from_logits else is_probability(y_pred))
        faults = ops.stack(list(Faults.of(y_pred, are_usable, valid, from_logits=False)))
        self._sums.add({"totals": ops.pad(latest, [(0, 1)], constant_values=1.0), "faults": faults})

    def result(self) -> dict[str, Tensor]:
        Faults(*ops.unstack(self._sums["faults"])).refuse()
        totals = self._sums["totals"]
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


def _has_no_nan(x: Tensor) -> Tensor:
    return ops.logical_not(ops.any(ops.isnan(x)))


def _as_constant(y_pred: Tensor) -> Tensor:
    """Under a gradient tape, TensorFlow would take seconds to differentiate a decoder's graph."""
    return ops.stop_gradient(as_float32(y_pred))
