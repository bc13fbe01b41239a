"""Images as inputs: their frozen features, a folder of them for `predict`, and their signature."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from fmeasure_keras._backend import Tensor
from fmeasure_keras._utils.extras import require_tensorflow
from fmeasure_keras._utils.files import StrPath
from fmeasure_keras._utils.messages import Reporter, stage
from fmeasure_keras.data.images._decoding import FORMATS
from fmeasure_keras.data.images._image_files import (
    check_images,
    describe_unreadable,
    is_image_name,
    other_pictures,
    report_bad,
    walk_files,
)
from fmeasure_keras.data.images._pipelines import (
    Images,
    are_pixels,
    encoded,
    image_batches,
    thumbnails,
)
from fmeasure_keras.inputs._cache import Fingerprint, fingerprint_of, open_cache
from fmeasure_keras.inputs._features import feature_scaling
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
from fmeasure_keras.models._backbones import load_backbone
from fmeasure_keras.models._graphs import image_size_of, in_channels_of, trainable_copy
from fmeasure_keras.models._placement import Placement
from fmeasure_keras.models._predictor import Predictor, gives_masks, names_or_numbers

# An interrupted run loses at most this many images' features.
_IMAGES_A_COMMIT = 256

_FILES_A_CHUNK = 2048
_IMAGES_SAMPLED = 256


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

    def sample(self, model: keras.Model, x: Any) -> Iterator[np.ndarray]:
        x = x[:_IMAGES_SAMPLED]
        batches = image_batches(x, np.zeros((len(x), 1)), image_size_of(model), BATCH_SIZE)
        yield from (images.astype("float32") for images, _ in batches.as_numpy_iterator())

    def read(self, predictor: Predictor, source: Source) -> Stream:
        return read_image_folder(predictor, source)

    def previews(self, x: Any, rows: Sequence[int]) -> Sequence[bytes | str | None]:
        return thumbnails(x, rows)

    def endpoints(self, predictor: Predictor, serve: Any) -> dict[str, Endpoint]:
        return {"serve_images": image_endpoint(predictor, serve)}


IMAGES: InputKind = _Images()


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
                for chunk in (
                    encoded(rows.x).batch(_IMAGES_A_COMMIT).prefetch(1).as_numpy_iterator()
                ):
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


def read_image_folder(predictor: keras.Model, source: Source) -> Stream:
    """Check every file at once, and then stream those that can be read."""
    require_tensorflow("Tagging a folder of images")
    unreadable, total = _check_images(source.path, source.skip_bad_images, source.verbose)
    return Stream(_image_batches(predictor, source.path, unreadable), total)


def _chunks(source: Path) -> Iterator[tuple[list[str], np.ndarray]]:
    """Yield some ids, which are paths within the folder, and their files."""
    folder = source if source.is_dir() else source.parent
    pictures = (x for x in walk_files(folder) if is_image_name(x) or other_pictures([x]))
    names = pictures if source.is_dir() else iter([source.name])
    while ids := list(itertools.islice(names, _FILES_A_CHUNK)):
        yield ids, np.array([str(folder / id_) for id_ in ids])


def _check_images(source: Path, skip_bad: bool, verbose: bool) -> tuple[set[str], int]:
    """Return the files that cannot be read, and the number that can."""
    unreadable: dict[str, str] = {}
    total = 0
    with stage("Checking the images", verbose) as reporter:
        for _, paths in _chunks(source):
            unreadable |= check_images(paths.tolist())[1]
            total += len(paths)
            reporter.show(total, None)
    faults = describe_unreadable(unreadable)
    if len(unreadable) == total:
        problem = f"This model takes images, and {source} holds no {FORMATS} file that can be read."
        raise ValueError(" ".join([problem, *faults]))
    report_bad(faults, skip_bad)
    return set(unreadable), total - len(unreadable)


def _image_batches(
    predictor: keras.Model, source: Path, bad: set[str]
) -> Iterator[tuple[list[str], np.ndarray]]:
    size = image_size_of(predictor)
    for ids, paths in _chunks(source):
        rows = np.flatnonzero([path not in bad for path in paths])
        if not len(rows):
            continue
        # Images that keep their own sizes cannot share a batch.
        batches = image_batches(paths[rows], rows, size, BATCH_SIZE if size else 1)
        for images, indices in batches.as_numpy_iterator():
            yield [ids[index] for index in indices], in_channels_of(predictor, images)


def image_endpoint(predictor: Predictor, serve: Any) -> Endpoint:
    import tensorflow as tf

    from fmeasure_keras.data.images._graph_decoding import graph_decoder

    size = image_size_of(predictor)

    def run(images: Tensor) -> dict[str, Tensor]:
        return serve(tf.cast(in_channels_of(predictor, images), predictor.input.dtype))

    def run_alone(contents: Tensor) -> dict[str, Tensor]:
        return {key: x[0] for key, x in run(graph_decoder(None)(contents)[None]).items()}

    def serve_images(image_bytes: Tensor) -> dict[str, Tensor]:
        if size is None:
            kinds = {key: x.dtype for key, x in predictor.output.items()}
            outputs = tf.map_fn(run_alone, image_bytes, fn_output_signature=kinds)
        else:
            images = tf.map_fn(graph_decoder(size), image_bytes, fn_output_signature=tf.float32)
            outputs = run(images)
        chosen = outputs["labels"] > 0
        if gives_masks(predictor):
            positions = range(1, len(predictor.output["labels"].shape) - 1)
            chosen = tf.reduce_any(chosen, axis=list(positions))
        names = tf.broadcast_to(tf.constant(names_or_numbers(predictor)), tf.shape(chosen))
        return {**outputs, "label_names": tf.ragged.boolean_mask(names, chosen).to_tensor("")}

    return Endpoint(serve_images, (tf.TensorSpec((None,), tf.string, "image_bytes"),))
