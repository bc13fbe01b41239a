"""Images: paths, pixels, or a dataset of encoded files."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np

from fmeasure_keras._files import StrPath
from fmeasure_keras._progress import stage
from fmeasure_keras.data.images import image_batches, thumbnails
from fmeasure_keras.inputs._extraction import ImageExtractor
from fmeasure_keras.inputs._image_folder import read_image_folder
from fmeasure_keras.inputs._image_serving import image_endpoint
from fmeasure_keras.inputs._kind import (
    BATCH_SIZE,
    Backbone,
    Endpoint,
    InputKind,
    Rows,
    Source,
    Stream,
    Usage,
)
from fmeasure_keras.inputs._scaling import feature_scaling
from fmeasure_keras.models import Placement, Predictor, image_size_of, load_backbone


class _Images(InputKind):
    name = "images"
    default_backbone: str = "vgg16"
    has_trainable_backbone = True
    is_standardised = False
    ids_are_paths = True
    has_text_column = False
    usage = Usage("RGB images with values from 0 to 255", path_ending="/")

    def backbone(self, x: Any, source: Backbone, image_size: int | None) -> keras.Model:
        source = self.default_backbone if source is None else source
        return load_backbone(source, image_size=image_size)

    def extractor(
        self, backbone: keras.Model, placement: Placement, cache_dir: StrPath | None, verbose: bool
    ) -> Callable[[Rows], np.ndarray]:
        return ImageExtractor(backbone, placement, cache_dir, verbose)

    def scaling(self, features: np.ndarray) -> keras.Layer:
        return feature_scaling(features)

    def fit_arguments(
        self, train: Rows, validation: Rows, model: keras.Model, placement: Placement
    ) -> dict[str, Any]:
        def batches(rows: Rows, shuffle: bool) -> Any:
            return image_batches(
                rows.x,
                rows.y,
                image_size_of(model),
                placement.round_up(BATCH_SIZE),
                shuffle=shuffle,
                multiple_of=len(placement.devices),
            )

        return {
            "x": batches(train, shuffle=True),
            "validation_data": batches(validation, shuffle=False),
            "shuffle": False,
        }

    def outputs(self, model: keras.Model, rows: Rows, verbose: bool) -> np.ndarray:
        batches = image_batches(rows.x, rows.y, image_size_of(model), BATCH_SIZE)
        with stage(f"Predicting with {model.name}", verbose) as reporter:
            return model.predict(batches, callbacks=[reporter], verbose=0)

    def read(self, predictor: Predictor, source: Source) -> Stream:
        return read_image_folder(predictor, source)

    def previews(self, x: Any, rows: Sequence[int]) -> Sequence[bytes | str | None]:
        return thumbnails(x, rows)

    def endpoints(self, predictor: Predictor, serve: Any) -> dict[str, Endpoint]:
        return {"serve_images": image_endpoint(predictor, serve)}


IMAGES: InputKind = _Images()
