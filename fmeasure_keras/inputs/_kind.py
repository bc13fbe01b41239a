"""What the package must know of a kind of input, from training to serving."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import keras
import numpy as np

from fmeasure_keras._backend import Tensor
from fmeasure_keras._files import StrPath
from fmeasure_keras.models import Placement, Predictor

BATCH_SIZE = 32

Backbone: TypeAlias = StrPath | keras.Model | None


@dataclass(frozen=True, eq=False)
class Rows:
    """Inputs of one kind, and their multi-hot labels."""

    x: Any
    y: np.ndarray
    kind: "InputKind"
    groups: np.ndarray | None = None  # A number for each row


class Source(NamedTuple):
    """What `predict` is to read, and how."""

    path: Path
    id_column: str | int | None
    skip_bad_images: bool
    verbose: bool


class Stream(NamedTuple):
    """Batches of ids and inputs, and the number of rows if that is known beforehand."""

    batches: Iterator[tuple[list[str], np.ndarray]]
    total: int | None


class Endpoint(NamedTuple):
    """A signature of a SavedModel: a function of TensorFlow tensors, and their `TensorSpec`."""

    function: Callable[..., dict[str, Tensor]]
    inputs: tuple[Any, ...] = ()


class InputKind(ABC):
    """Features or images. Nothing outside this folder asks which it holds."""

    default_backbone: str | None
    has_trainable_backbone: bool
    # Whether the backbone's features are standardised already.
    is_standardised: bool
    ids_are_paths: bool

    @abstractmethod
    def backbone(self, x: Any, source: Backbone, image_size: int | None) -> keras.Model:
        """Return the model from inputs such as these training ones to feature vectors."""

    @abstractmethod
    def extractor(
        self, backbone: keras.Model, placement: Placement, cache_dir: StrPath | None, verbose: bool
    ) -> Callable[[Rows], np.ndarray]:
        """Return a function that runs the frozen backbone."""

    @abstractmethod
    def scaling(self, features: np.ndarray) -> keras.Layer:
        """Return a layer that standardises the backbone's features."""

    @abstractmethod
    def fit_arguments(
        self, train: Rows, validation: Rows, model: keras.Model, placement: Placement
    ) -> dict[str, Any]:
        """Return the arguments of `model.fit` that give it these rows in batches."""

    @abstractmethod
    def outputs(self, model: keras.Model, rows: Rows, verbose: bool) -> np.ndarray:
        """Run a whole model on these rows."""

    @abstractmethod
    def read(self, predictor: Predictor, source: Source) -> Stream:
        """Read new inputs for `predict`, in constant memory."""

    def thumbnails(self, x: Any, rows: Sequence[int]) -> Sequence[bytes | None]:
        """Return a JPEG file that shows each of these rows, where there is anything to show."""
        return [None] * len(rows)

    def endpoints(self, predictor: Predictor, serve: Any) -> dict[str, Endpoint]:
        """Return a SavedModel's signatures for raw inputs, given its own `serve`."""
        return {}
