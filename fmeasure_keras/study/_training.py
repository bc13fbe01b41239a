"""The two stages of Decubber et al.: heads on frozen features, then fine-tuning."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import keras
import numpy as np

from fmeasure_keras._arguments import check_choice, check_integer
from fmeasure_keras._files import StrPath
from fmeasure_keras._progress import stage, tell
from fmeasure_keras.data._image_files import describe_unreadable, find_unreadable
from fmeasure_keras.data._images import image_batches
from fmeasure_keras.models import _networks
from fmeasure_keras.models._backbones import load_backbone
from fmeasure_keras.models._image_inputs import image_size_of
from fmeasure_keras.ops._values import as_float32, check_labels
from fmeasure_keras.study._features import Extractor
from fmeasure_keras.study._members import outputs_of
from fmeasure_keras.study._placement import Placement, choose_placement
from fmeasure_keras.study._splits import Rows

_BATCH_SIZE = 32
_PATIENCE = 5
_MAX_EPOCHS = 200
_LEARNING_RATE = 1e-3
_FINE_TUNING_RATE = 1e-5


def train_taggers(
    x: Any,
    y: Any,
    *,
    validation_data: tuple[Any, Any],
    backbone: StrPath | keras.Model | None = None,
    image_size: int | None = None,
    heads: Sequence[str] = _networks.HEADS,
    fine_tune_epochs: int = 0,
    device: str = "auto",
    mixed_precision: bool = False,
    cache_dir: StrPath | None = None,
    verbose: bool = True,
) -> dict[str, keras.Model]:
    """Train the network of Decubber et al. with each head.

    The network is a backbone, a layer that standardises its features, dropout 0.2, a dense layer of
    128 ReLUs, and the head. All heads train on one pass of frozen features, with Adam at 1e-3,
    until the validation loss has not improved for 5 epochs. Fine-tuning then trains each head's own
    copy of the backbone too, at 1e-5, and is kept if it lowers the validation loss.

    Args:
        x: Image paths `(n,)`, RGB pixels in [0, 255] `(n, height, width, 3)`, or features `(n, d)`.
        y: Multi-hot labels, `(n, m)`.
        validation_data: `(x, y)` for early stopping.
        backbone: As for `models.load_backbone`; it is never changed. `None` means VGG16 for images.
            Features need no backbone, and are standardised, with NaN as a missing value.
        image_size: As for `models.load_backbone`.
        heads: Any of `"br"` (sigmoids), `"gfm_mr"` and `"gfm_or"`.
        fine_tune_epochs: The most epochs of fine-tuning. 0 leaves the backbone frozen.
        device: `"auto"` for the first GPU if there is one, `"cpu"`, `"gpu"`, `"gpu:N"`, or `"all"`
            to split each batch of images among all GPUs.
        mixed_precision: Whether new hidden layers compute in float16, or on a CPU in bfloat16. A
            backbone that is a Keras model or file keeps its own precision.
        cache_dir: Where the frozen features of image files are kept. `None` means `fmeasure_keras`
            in `XDG_CACHE_HOME` or `~/.cache`.
        verbose: Whether to show progress on standard error.

    Returns:
        For each head, a model from images or features to probabilities, ready for `with_decoder`.
    """
    heads = [heads] if isinstance(heads, str) else heads
    for head in heads:
        check_choice("heads", head, _networks.HEADS)
    placement = choose_placement(device, mixed_precision)
    train, validation = _checked_rows(x, y), _checked_rows(*validation_data)
    both_images = train.are_images and validation.are_images
    same_inputs = both_images or train.x.shape[1:] == validation.x.shape[1:]
    if train.y.shape[1] != validation.y.shape[1] or not same_inputs:
        raise ValueError("`validation_data` must have the labels of `y`, and inputs like `x`.")
    with placement.active():
        trainer = Trainer(
            train, validation, backbone, image_size, fine_tune_epochs, placement, cache_dir, verbose
        )
        return {head: trainer.fit(head).model for head in heads}


@dataclass(frozen=True)
class Tagger:
    """A trained network, and how its training went."""

    model: keras.Model
    # The part after the backbone, while frozen features are still its input.
    top: keras.Model | None
    history: dict[str, Any]


class Trainer:
    """Trains heads on one backbone, whose frozen features it computes once."""

    def __init__(
        self,
        train: Rows,
        validation: Rows,
        backbone: StrPath | keras.Model | None,
        image_size: int | None,
        fine_tune_epochs: int,
        placement: Placement,
        cache_dir: StrPath | None,
        verbose: bool,
    ) -> None:
        self._train, self._validation, self._verbose = train, validation, verbose
        self._fine_tune_epochs = check_integer("fine_tune_epochs", fine_tune_epochs, 0)
        self._placement = placement
        if train.are_images:
            source = "vgg16" if backbone is None else backbone
            self.backbone = load_backbone(source, image_size=image_size)
            if fine_tune_epochs or len(placement.devices) > 1:
                # If it cannot be copied, say so before the first stage.
                _networks.trainable_copy(self.backbone)
        elif backbone is not None or image_size is not None or fine_tune_epochs:
            raise ValueError(
                "A backbone, an image size and fine-tuning are for images, and these rows are "
                "features. Leave those options out."
            )
        else:
            self.backbone = _networks.standardizer(train.x)
        self.features = Extractor(self.backbone, placement, cache_dir, verbose)
        tell(f"Running on {placement}", verbose)

    def fit(self, head: str) -> Tagger:
        train, validation = self.features(self._train), self.features(self._validation)
        # Both stages must be judged on the same rows, and fine-tuning's devices must divide them.
        count = len(validation.y) - len(validation.y) % len(self._placement.devices)
        validation = Rows(validation.x[:count], validation.y[:count])
        # A table's features come from a standardizer already.
        scaling = _networks.feature_scaling(train.x) if self._train.are_images else None
        top, loss = _networks.classifier(head, train.x.shape[1], train.y, scaling)
        # A step is so short that calling it from Python would cost more than running it.
        top.compile(keras.optimizers.Adam(_LEARNING_RATE), loss, steps_per_execution=32)
        frozen = self._fit(top, train, validation, _MAX_EPOCHS, f"Training {head}")
        tagger = Tagger(_networks.chain(self.backbone, top), top, frozen)
        if not self._fine_tune_epochs:
            return tagger

        with self._placement.shared():
            trainee = _networks.trainable_copy(tagger.model)
            trainee.compile(keras.optimizers.Adam(_FINE_TUNING_RATE), loss)
            title = f"Fine-tuning {head}"
            tuned = self._fit(trainee, self._train, self._validation, self._fine_tune_epochs, title)
        kept = tuned["validation_loss"] < frozen["validation_loss"]
        history = {**frozen, "fine_tuning": {**tuned, "kept": kept}}
        if not kept:
            return replace(tagger, history=history)
        # This copy is on one device, and has no optimizer.
        return Tagger(_networks.trainable_copy(trainee), None, history)

    def fit_backbone(self, epochs: int) -> None:
        """Train a backbone that has no pretrained weights, under a sigmoid head that is dropped."""
        top, loss = _networks.classifier("br", self.backbone.output.shape[1], self._train.y)
        model = _networks.chain(self.backbone, top)
        model.compile(keras.optimizers.Adam(3 * _LEARNING_RATE), loss)
        self._fit(model, self._train, self._validation, epochs, "Training the backbone")

    def predict(self, tagger: Tagger, rows: Rows) -> np.ndarray:
        if tagger.top is None:
            batches = image_batches(rows.x, rows.y, image_size_of(self.backbone), _BATCH_SIZE)
            with stage(f"Predicting with {tagger.model.name}", self._verbose) as reporter:
                return tagger.model.predict(batches, callbacks=[reporter], verbose=0)
        return outputs_of(tagger.top, self.features(rows).x)

    def _fit(
        self, model: keras.Model, train: Rows, validation: Rows, epochs: int, title: str
    ) -> dict[str, Any]:
        if train.are_images:
            data = {
                "x": self._batches(train, shuffle=True),
                "validation_data": self._batches(validation),
                "shuffle": False,
            }
        else:
            data = {
                "x": train.x,
                "y": train.y,
                "validation_data": (validation.x, validation.y),
                "batch_size": _BATCH_SIZE,
            }
        stopping = keras.callbacks.EarlyStopping(patience=_PATIENCE, restore_best_weights=True)
        with stage(title, self._verbose) as reporter:
            history = model.fit(**data, epochs=epochs, callbacks=[stopping, reporter], verbose=0)
        losses = history.history["val_loss"]
        if not np.isfinite(losses[stopping.best_epoch]):
            raise ValueError(f"{title} gave a loss of NaN. Check the scale of the inputs.")
        return {"epochs": len(losses), "validation_loss": losses[stopping.best_epoch]}

    def _batches(self, rows: Rows, shuffle: bool = False) -> Any:
        size, batch_size = image_size_of(self.backbone), self._placement.round_up(_BATCH_SIZE)
        replicas = len(self._placement.devices)
        return image_batches(
            rows.x, rows.y, size, batch_size, shuffle=shuffle, multiple_of=replicas
        )


def _checked_rows(x: Any, y: Any) -> Rows:
    x, y = np.asarray(x), np.asarray(y)
    are_paths = x.ndim == 1 and x.dtype.kind in "UO"
    if not (are_paths or x.ndim == 2 or (x.ndim == 4 and x.shape[3] == 3)):
        raise ValueError(
            "`x` must be image paths (n,), pixels (n, height, width, 3) or features (n, d). "
            f"Received: x.shape={x.shape}, x.dtype={x.dtype}"
        )
    if y.ndim != 2 or len(y) != len(x) or not y.size:
        raise ValueError(
            "`y` must be multi-hot, with a row for each row of `x`. "
            f"Received: x.shape={x.shape}, y.shape={y.shape}"
        )
    check_labels(as_float32(y), "y")
    dtype = str if are_paths else "float32" if x.ndim == 2 else x.dtype
    x = x.astype(dtype, copy=False)
    if are_paths and (unreadable := find_unreadable(x)):
        raise ValueError("\n".join(describe_unreadable(unreadable)))
    return Rows(x, y.astype("int32"))
