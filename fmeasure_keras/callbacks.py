"""Callbacks that choose a decision rule as training ends, and record each batch's statistics."""

import hashlib
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import keras
import numpy as np

from fmeasure_keras._utils.arguments import (
    FromLogits,
    check_names,
)
from fmeasure_keras._utils.frames import headings_of, with_columns
from fmeasure_keras._utils.messages import warn
from fmeasure_keras.contest._contest import Contest
from fmeasure_keras.contest._request import Request
from fmeasure_keras.held_out._reading_masks import peeked
from fmeasure_keras.held_out._rows import HeldOut
from fmeasure_keras.layers import Decoder
from fmeasure_keras.losses import AdaptiveBetaBCE
from fmeasure_keras.metrics import BatchStatistics
from fmeasure_keras.models._graphs import choose_output, graph_of, name_outputs
from fmeasure_keras.models._predictor import with_decoder
from fmeasure_keras.ops._ignored import Ignored
from fmeasure_keras.ops._objective import ZeroDivision
from fmeasure_keras.ops._task_choice import task_of_shapes
from fmeasure_keras.ops._tasks import SEGMENTATION_TASKS
from fmeasure_keras.ops.adaptive import STATISTICS
from fmeasure_keras.report._report import Report
from fmeasure_keras.rules._floors import Floor, Minimum
from fmeasure_keras.rules._shipping import layer_for_model
from fmeasure_keras.selection import select_rule

__all__ = ["BatchPrecisionRecall", "RefitDecoder"]

_IMAGES_A_BATCH = 8


class RefitDecoder(keras.callbacks.Callback):
    """Chooses the best decision rule as training ends, so that it is saved with the model.

    It runs `select_decoder` on validation data. If the weights change later, as when
    `EarlyStopping` restores its best ones after this callback has run, the decoder is fitted again
    before it is handed out.

    Args:
        validation_data: `(x, y)`, `(x, y, sample_weight)`, or a finite dataset of such batches.
            `y` is as `select_decoder` takes it. Masks are read a batch at a time.
        beta: How many times more recall matters than precision: 1 for F1, 2 for F2.
        average: Which F to raise: `"samples"` is the mean of each row's F, or each mask's Dice;
            `"micro"` pools all entries; `"macro"` is the mean of each label's or class's F, and for
            classes `"weighted"` weights that by their sizes; `"binary"` is the F of a single label.
            `"auto"` is `"macro"` for classes, `"binary"` for one label, and otherwise `"samples"`.
        zero_division: F where nothing is true and nothing is predicted, 0 or 1. `"auto"` is 1 for
            the mean of each row's or mask's F, and 0 for every other average.
        min_precision: The lowest precision that you can accept on new rows. The rule then aims for
            the most recall at that precision, in place of the highest F. The floor holds for all
            labels together with the average `"micro"`, and for each with `"macro"`. To give each
            label its own, pass a dict by name, or a list in the order of the scores.
        min_recall: The lowest recall that you can accept, likewise, with the most precision.
        confidence: How sure you need to be that the floor holds on rows like the held-out ones.
        max_labels: The most labels that a row may get. `None` means no limit.
        rules: `"all"`, or `"thresholds"` to try only rules that are a threshold for each label,
            which you can then apply anywhere, as in SQL.
        from_logits: Whether the model gives logits instead of probabilities.
        ignore_label: The value in `y`, such as -1 or NaN, of entries that are unknown.
        task: `"labels"` gives a row any number, and `"classes"` exactly one. `"masks"` decides
            each class's mask by itself, and `"class_map"` gives each position one class. `"auto"`
            goes by the shapes, and reads one-hot truth beside a softmax as classes.
        ignore_classes: The classes to leave out of F, by number or name, such as "no relation" or
            the background. The others are then what scikit-learn calls `labels`.
        ignore_empty: For masks, whether to leave out those whose truth is empty.
        output: Of several outputs, the name or place of the one to decode.
        folds: The number of folds that each rule is cross-validated on.
        seed: Seeds the folds and the bootstrap.
        label_names: The names of the labels, in the order of the model's output.
        feature_names: For an input `(batch, d)`, the d names that `predict` matches a table's
            columns by.

    Attributes:
        predictor: The model with its decoder, to `save` or export.
        report: How each rule did. Print it for a table.

    Example:
        >>> model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2, "sigmoid")])
        >>> model.compile("adam", "binary_crossentropy")
        >>> x = np.random.normal(size=(200, 4))
        >>> y = x[:, :2] > 1
        >>> refit = fk.callbacks.RefitDecoder((x[100:], y[100:]), average="micro")
        >>> _ = model.fit(x[:100], y[:100], callbacks=[refit], verbose=0)
        >>> refit.predictor.save("tagger.keras")
    """

    def __init__(
        self,
        validation_data: Any,
        *,
        beta: float = 1.0,
        average: str = "auto",
        zero_division: ZeroDivision = "auto",
        min_precision: Minimum = None,
        min_recall: Minimum = None,
        confidence: float = 0.9,
        max_labels: int | None = None,
        rules: str = "all",
        from_logits: FromLogits = False,
        ignore_label: float | None = None,
        task: str = "auto",
        ignore_classes: Iterable[int | str] = (),
        ignore_empty: bool = False,
        output: str | int | None = None,
        folds: int = 5,
        seed: int = 0,
        label_names: Sequence[str] | None = None,
        feature_names: Sequence[str] | None = None,
    ) -> None:
        super().__init__()
        self._request = Request(
            task=task,
            beta=beta,
            average=average,
            zero_division=zero_division,
            floor=Floor.checked(min_precision, min_recall, confidence),
            max_labels=max_labels,
            rules=rules,
            from_logits=from_logits,
            ignore_label=ignore_label,
            ignored=Ignored.checked(ignore_classes, ignore_empty),
            folds=folds,
            seed=seed,
        )
        self._output = output
        self._data = validation_data
        label_names = None if label_names is None else check_names("label_names", label_names)
        self._names: dict[str, Any] = {"label_names": label_names, "feature_names": feature_names}
        self._fitted_for: bytes | None = None

    @property
    def predictor(self) -> keras.Model:
        self._refit()
        return self._predictor

    @property
    def report(self) -> Report:
        self._refit()
        return self._report

    def on_train_begin(self, logs: Any = None) -> None:
        # Whatever would fail after the last epoch fails before the first.
        contest, held_out = self._read()
        untuned = contest.task.rules[contest.task.baseline.key].fit(held_out, contest.objective)
        self._with(layer_for_model(untuned, held_out))

    def on_train_end(self, logs: Any = None) -> None:
        self._refit()

    def _refit(self) -> None:
        if self.model is None:
            raise ValueError("There is no decoder yet. Pass this callback to `model.fit` first.")
        digest = hashlib.sha256()
        for weight in self.model.get_weights():
            digest.update(weight.tobytes())
        if digest.digest() == self._fitted_for:
            return
        outcome = select_rule(*self._read(), "auto")
        self._report = outcome.report
        self._predictor = self._with(outcome.decoder)
        self._fitted_for = digest.digest()

    def _with(self, decoder: Decoder) -> keras.Model:
        return with_decoder(self.model, decoder, output=self._output, **self._names)

    def _read(self) -> tuple[Contest, HeldOut]:
        names = self._names["label_names"]
        has_masks = self._has_masks()
        is_dataset = not isinstance(self._data, tuple | list)
        decoded_parts = partial(self._decoded_parts, graph_of(self.model)[1])
        if has_masks or is_dataset:
            # One pass keeps the labels with their rows, even if the dataset shuffles.
            predict = self.model.predict_on_batch
            first, results = peeked([predict(x), *rest] for x, *rest in self._batches())
            parts = _columns(map(decoded_parts, results))
            if not is_dataset:
                # Weights go whole, so that an error shows the shape that the user gave.
                parts = [*parts[:2], *decoded_parts([first[0], *self._data[1:]])[2:]]
            y_prob, y_true, *weights = parts if has_masks else map(_joined, parts)
        else:
            x, *targets = _checked(self._data)
            y_prob, y_true, *weights = decoded_parts([self.model.predict(x, verbose=0), *targets])
        if set(headings_of(y_true) or ()) == set(names or ()):
            y_true = with_columns(y_true, names, "`y`", "`label_names`")
        return self._request.read(y_true, y_prob, next(iter(weights), None), label_names=names)

    def _has_masks(self) -> bool:
        graph, names = graph_of(self.model)
        output = graph.output[choose_output(names, self._output)] if names[1:] else graph.output
        # Whatever the targets are, the output's shape alone tells masks from rows.
        task = self._request.task
        task = task_of_shapes(output, output, "auto") if task == "auto" else task
        return task in SEGMENTATION_TASKS

    def _batches(self) -> Iterator[Sequence[Any]]:
        if not isinstance(self._data, tuple | list):
            yield from map(_checked, getattr(self._data, "as_numpy_iterator", lambda: self._data)())
            return
        arrays = list(_checked(self._data)[:2])
        lengths = [len(x) for x in keras.tree.flatten(arrays)]
        if len(set(lengths)) > 1:
            raise ValueError(f"The arrays of `validation_data` differ in length: {lengths}.")
        for start in range(0, lengths[0], _IMAGES_A_BATCH):
            rows = itemgetter(slice(start, start + _IMAGES_A_BATCH))
            yield keras.tree.map_structure(rows, arrays)

    def _decoded_parts(self, names: list[str], structures: list[Any]) -> list[Any]:
        """Pick the decoded output's share of the predictions, the targets and any weights."""
        name = choose_output(names, self._output)

        def pick(structure: Any) -> Any:
            is_list = isinstance(structure, list | tuple) and len(structure) == len(names) > 1
            if is_list:
                structure = keras.tree.pack_sequence_as(structures[0], list(structure))
            if is_list or isinstance(structure, Mapping):
                return name_outputs(self.model, structure).get(name)
            return structure

        return [pick(structure) for structure in structures]


def _columns(batches: Iterable[list[Any]]) -> list[Iterator[Any]]:
    """Return an iterator over each part of the batches. Read in step, they hold only one batch."""
    first, batches = peeked(batches)
    queues: dict[int, deque[Any]] = {
        place: deque() for place, part in enumerate(first) if part is not None
    }

    # `itertools.tee` would keep dozens of batches that every reader has passed.
    def column(queue: deque[Any]) -> Iterator[Any]:
        while queue or read_batch():
            yield queue.popleft()

    def read_batch() -> bool:
        if (batch := next(batches, None)) is None:
            return False
        for place, queue in queues.items():
            queue.append(batch[place])
        return True

    return list(map(column, queues.values()))


def _joined(batches: Iterable[Any]) -> np.ndarray:
    return np.concatenate(list(batches))


def _checked(rows: Any) -> Sequence[Any]:
    if not isinstance(rows, tuple | list) or len(rows) not in (2, 3):
        raise ValueError(
            "`validation_data` must be `(x, y)`, `(x, y, sample_weight)`, or a dataset of such "
            "batches."
        )
    return rows


class BatchPrecisionRecall(keras.callbacks.Callback):
    """Records each training batch's own precision, recall, F and β_opt.

    It reads them from `metrics.BatchStatistics`, which must be among the model's metrics. With
    `steps_per_execution=k`, Keras shows a callback only every k-th batch, and an epoch's last.

    Attributes:
        history: A dict of equally long lists, for `pandas.DataFrame` or `plots.batch_history`:
            `"epoch"` and `"batch"`, counted from 0, `"precision"`, `"recall"`, `"fbeta"` and
            `"beta_opt"`. Each `fit` starts a new one, unless it resumes at a later epoch.

    Example:
        >>> model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2, "sigmoid")])
        >>> metrics = [fk.metrics.BatchStatistics()]
        >>> model.compile("adam", fk.losses.AdaptiveBetaBCE(), metrics=metrics)
        >>> batches = fk.callbacks.BatchPrecisionRecall()
        >>> _ = model.fit(np.ones((96, 4)), np.ones((96, 2)), callbacks=[batches], verbose=0)
        >>> batches.history["batch"]
        [0, 1, 2]
    """

    def __init__(self) -> None:
        super().__init__()
        self.history = _empty_history()

    def on_train_begin(self, logs: Any = None) -> None:
        self._prefix: str | None = None

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        if self.history["epoch"] and epoch <= self.history["epoch"][-1]:
            self.history = _empty_history()
        self._epoch = epoch

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if self._prefix is None:
            self._prefix = self._find_metric().name
        # Keras counts a last, short execution as a whole one.
        last = (self.params["steps"] or batch + 1) - 1
        self.history["epoch"].append(self._epoch)
        self.history["batch"].append(min(batch, last))
        for name in STATISTICS:
            self.history[name].append(float(logs[f"{self._prefix}_{name}"]))

    def _find_metric(self) -> BatchStatistics:
        loss = self.model.loss
        options = loss._options() if isinstance(loss, AdaptiveBetaBCE) else {}
        texts = (f"{name}={value!r}" for name, value in options.items() if value is not None)
        arguments = ", ".join(texts).replace("=nan", "=np.nan")
        line = f"fk.metrics.BatchStatistics({arguments.replace('prior=', 'prior=fk.ops.')})"
        # Compiled metrics sit inside one container metric.
        metrics = [m for outer in self.model.metrics for m in getattr(outer, "metrics", [outer])]
        found = [metric for metric in metrics if isinstance(metric, BatchStatistics)]
        if not found:
            raise ValueError(
                "`BatchPrecisionRecall` reads a metric that this model lacks. Add it: "
                f"model.compile(..., metrics=[{line}])"
            )
        # By their text, since NaN differs from itself.
        if any(repr(getattr(found[0], name)) != repr(value) for name, value in options.items()):
            warn(f"The recorded β_opt is not the one that the loss uses. For that, use {line}.")
        return found[0]


def _empty_history() -> dict[str, list[float]]:
    return {name: [] for name in ("epoch", "batch", *STATISTICS)}
