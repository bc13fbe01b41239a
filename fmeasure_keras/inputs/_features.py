"""Tables of features, `(n, d)`."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from fmeasure_keras._files import StrPath
from fmeasure_keras.data import feature_blocks
from fmeasure_keras.inputs._kind import BATCH_SIZE, Backbone, InputKind, Rows, Source, Stream
from fmeasure_keras.inputs._scaling import standardizer
from fmeasure_keras.models import Placement, Predictor, outputs_of


class _Features(InputKind):
    default_backbone = None
    has_trainable_backbone = False
    is_standardised = True
    ids_are_paths = False

    def backbone(self, x: Any, source: Backbone, image_size: int | None) -> keras.Model:
        return standardizer(x)

    def extractor(
        self, backbone: keras.Model, placement: Placement, cache_dir: StrPath | None, verbose: bool
    ) -> Callable[[Rows], np.ndarray]:
        return lambda rows: self.outputs(backbone, rows, verbose)

    def scaling(self, features: np.ndarray) -> keras.Layer:
        return standardizer(features, name="scaling")

    def fit_arguments(
        self, train: Rows, validation: Rows, model: keras.Model, placement: Placement
    ) -> dict[str, Any]:
        return {
            "x": train.x,
            "y": train.y,
            "validation_data": (validation.x, validation.y),
            "batch_size": BATCH_SIZE,
        }

    def outputs(self, model: keras.Model, rows: Rows, verbose: bool) -> np.ndarray:
        return outputs_of(model, rows.x)

    def read(self, predictor: Predictor, source: Source) -> Stream:
        if predictor.feature_names is None or source.path.is_dir():
            raise ValueError(
                "This model takes no images, so it needs a table as input, and the `feature_names` "
                "of `with_decoder` to match its columns by."
            )
        return Stream(feature_blocks(source.path, predictor.feature_names, source.id_column), None)


FEATURES: InputKind = _Features()
