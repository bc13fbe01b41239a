"""A frozen backbone's features of images, computed once for each file."""

import functools

import keras
import numpy as np

from fmeasure_keras._files import StrPath
from fmeasure_keras._progress import Reporter, stage
from fmeasure_keras.data.images import Images, are_pixels, encoded, image_batches
from fmeasure_keras.inputs._cache import open_cache
from fmeasure_keras.inputs._fingerprint import Fingerprint, fingerprint_of
from fmeasure_keras.inputs._kind import BATCH_SIZE, Rows
from fmeasure_keras.models import Placement, image_size_of, trainable_copy

# An interrupted run loses at most this many images' features.
_CHUNK = 256


class ImageExtractor:
    """Maps rows of images to their features."""

    def __init__(
        self, backbone: keras.Model, placement: Placement, cache_dir: StrPath | None, verbose: bool
    ) -> None:
        self._backbone = backbone
        self._placement = placement
        self._cache_dir = cache_dir
        self._verbose = verbose

    @functools.cached_property
    def _fingerprint(self) -> Fingerprint:
        shape = (2, *(image_size_of(self._backbone) or ()), 3)
        images = np.random.default_rng(0).integers(256, size=shape).astype("float32")
        return fingerprint_of(self._backbone, images)

    @functools.cached_property
    def _shared_backbone(self) -> keras.Model:
        return (
            trainable_copy(self._backbone) if len(self._placement.devices) > 1 else self._backbone
        )

    def __call__(self, rows: Rows) -> np.ndarray:
        import tensorflow as tf

        total = len(rows.y)
        with stage(f"Computing the features of {total:,} images", self._verbose) as reporter:
            if are_pixels(rows.x):
                padded = rows.x[np.arange(self._placement.round_up(total)) % total]
                return self._run(padded, len(padded), reporter, 0, total)[:total]
            features: list[np.ndarray] = []

            def compute(files: list[bytes]) -> np.ndarray:
                padded = np.resize(np.array(files, object), self._placement.round_up(len(files)))
                images = tf.data.Dataset.from_tensor_slices(padded)
                return self._run(images, len(padded), reporter, len(features), total)[: len(files)]

            with open_cache(self._cache_dir, self._fingerprint) as cache:
                for chunk in encoded(rows.x).batch(_CHUNK).prefetch(1).as_numpy_iterator():
                    features.extend(cache.features_of(chunk, compute))
            if cache.hits:
                reporter.description += f", {cache.hits:,} of them cached"
        return np.stack(features)

    def _run(
        self, images: Images, count: int, reporter: Reporter, done: int, total: int
    ) -> np.ndarray:
        size = image_size_of(self._backbone)
        batch_size = self._placement.round_up(BATCH_SIZE)
        progress = keras.callbacks.LambdaCallback(
            on_predict_batch_end=lambda batch, logs: reporter.show(
                min(done + (batch + 1) * batch_size, total), total
            )
        )
        batches = image_batches(images, np.zeros(count, "int32"), size, batch_size)
        with self._placement.shared():
            features = self._shared_backbone.predict(batches, callbacks=[progress], verbose=0)
        return features.astype("float32")
