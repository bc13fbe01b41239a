"""What the package must know of a kind of input, from training to serving."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import keras
import numpy as np

from fmeasure_keras._backend import Tensor
from fmeasure_keras._utils.files import StrPath
from fmeasure_keras._utils.matrices import Matrix, dense, is_sparse
from fmeasure_keras.data.tables._options import Options
from fmeasure_keras.models._graphs import outputs_of
from fmeasure_keras.models._placement import Placement
from fmeasure_keras.models._predictor import Predictor

BATCH_SIZE = 32
_MOST_ENTRIES_SAMPLED = 2**22

Backbone: TypeAlias = StrPath | keras.Model | None


@dataclass(frozen=True, eq=False)
class Rows:
    """Inputs of one kind, and their multi-hot labels."""

    x: Any
    y: np.ndarray
    kind: "InputKind"
    groups: np.ndarray | None = None  # A number for each row

    def take(self, rows: np.ndarray) -> "Rows":
        groups = None if self.groups is None else self.groups[rows]
        return Rows(self.x[rows], self.y[rows], self.kind, groups)


class Source(NamedTuple):
    """What `predict` is to read, and how."""

    path: Path
    options: Options
    skip_bad_images: bool
    trust_scores: bool
    verbose: bool
    more: Sequence[Path] = ()  # The other files, for a rule that reads several models' scores


class Stream(NamedTuple):
    """Batches of ids and inputs, and the number of rows if that is known beforehand."""

    batches: Iterator[tuple[list[str], np.ndarray]]
    total: int | None


class Endpoint(NamedTuple):
    """A signature of a SavedModel: a function of TensorFlow tensors, and their `TensorSpec`."""

    function: Callable[..., dict[str, Tensor]]
    inputs: tuple[Any, ...] = ()


class Usage(NamedTuple):
    """What a report says of how to call a model."""

    arrays: str  # What its input holds
    path_ending: str = ".csv"
    dtype: str = "float32"
    backbone_library: str | None = None  # What a SavedModel needs if it has a backbone


class InputKind(ABC):
    """Features, images or text. Nothing outside this folder asks which it holds."""

    name: str
    default_backbone: str | None
    has_trainable_backbone: bool
    # Whether the backbone's features are standardised already.
    is_standardised: bool
    ids_are_paths: bool
    has_text_column: bool
    usage: Usage

    @abstractmethod
    def backbone(self, x: Any, source: Backbone, image_size: int | None) -> keras.Model:
        """Return the model from inputs such as these training ones to feature vectors."""

    @abstractmethod
    def extractor(
        self, backbone: keras.Model, placement: Placement, cache_dir: StrPath | None, verbose: bool
    ) -> Callable[[Rows], Matrix]:
        """Return a function that runs the frozen backbone."""

    @abstractmethod
    def scaling(self, features: Matrix) -> keras.Layer | None:
        """Return a layer that standardises the backbone's features, unless they are sparse."""

    def fit_arguments(
        self, train: Rows, validation: Rows, model: keras.Model, placement: Placement
    ) -> dict[str, Any]:
        """Return the arguments of `model.fit` that give it these rows in batches."""
        if is_sparse(train.x):
            return {
                "x": SparseBatches(train.x, train.y, BATCH_SIZE),
                "validation_data": SparseBatches(validation.x, validation.y, BATCH_SIZE),
            }
        return {
            "x": train.x,
            "y": train.y,
            "validation_data": (validation.x, validation.y),
            "batch_size": BATCH_SIZE,
        }

    def outputs(self, model: keras.Model, rows: Rows, verbose: bool) -> np.ndarray:
        """Run a whole model on these rows."""
        return outputs_of(model, rows.x)

    def sample(self, model: keras.Model, x: Any) -> Iterator[np.ndarray]:
        """Yield batches of these inputs as the model takes them: all, or the first of very many."""
        yield dense(x[: max(_MOST_ENTRIES_SAMPLED // x.shape[1], 1)]).astype("float32")

    @abstractmethod
    def read(self, predictor: Predictor, source: Source) -> Stream:
        """Read new inputs for `predict`, in constant memory."""

    def describe_fault(self, predictor: Predictor, row: np.ndarray) -> str:
        """Say why the predictor may have given NaN for this input."""
        return "If the model gives logits, its decoder needs from_logits."

    def previews(self, x: Any, rows: Sequence[int]) -> Sequence[bytes | str | None]:
        """Return a JPEG file or a text that shows each of these rows, if anything does."""
        return [None] * len(rows)

    def endpoints(self, predictor: Predictor, serve: Any) -> dict[str, Endpoint]:
        """Return a SavedModel's signatures for raw inputs, given its own `serve`."""
        return {}


class SparseBatches(keras.utils.PyDataset):
    """The rows in a new order for each epoch."""

    def __init__(self, x: Matrix, y: np.ndarray, batch_size: int) -> None:
        super().__init__()
        self._x = x
        self._y = y
        self._batch_size = batch_size
        self.on_epoch_end()

    def __len__(self) -> int:
        return math.ceil(len(self._y) / self._batch_size)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        rows = self._order[index * self._batch_size : (index + 1) * self._batch_size]
        return self._x[rows].toarray(), self._y[rows]

    def on_epoch_end(self) -> None:
        # `keras.utils.set_random_seed` seeds only this generator.
        self._order = np.random.permutation(len(self._y))  # noqa: NPY002
