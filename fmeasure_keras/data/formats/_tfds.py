"""Image sets from tensorflow-datasets."""

import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from typing import Any, NamedTuple

import numpy as np

from fmeasure_keras._utils.arguments import check_integer
from fmeasure_keras._utils.extras import import_extra, require_tensorflow
from fmeasure_keras._utils.files import StrPath
from fmeasure_keras._utils.messages import listing, tell
from fmeasure_keras.data._limits import check_entries
from fmeasure_keras.data.images._pipelines import Images, image_batches

# A split whose first rows have no label is one whose labels are withheld.
_PROBED_ROWS = 200


class Pipelines(NamedTuple):
    """Three `tf.data.Dataset` of `(images, multi-hot)` batches, and the label names."""

    train: Any
    validation: Any
    test: Any
    label_names: list[str]


def load_tfds(
    name: str,
    *,
    image_size: int = 224,
    batch_size: int = 32,
    label_feature: str | None = None,
    include_difficult: bool = False,
    data_dir: StrPath | None = None,
    verbose: bool = True,
) -> Pipelines:
    """Return an image set of tensorflow-datasets, which downloads it the first time.

    Test rows are the `test` split or, where its labels are withheld, `validation`. A split that is
    still lacking takes the last fifth of the training rows. Images are upright RGB float32 in
    [0, 255].

    Args:
        name: Such as `"voc/2007"`, `"voc/2012"` or `"coco/2014"`.
        image_size: The side that images are resized to.
        batch_size: The number of rows in a batch.
        label_feature: The feature that lists labels, such as `"objects/label"`, if several could.
        include_difficult: Whether a VOC label counts if all its instances are marked difficult.
        data_dir: Where tensorflow-datasets keeps its files. `None` means its default.
        verbose: Whether to print what was understood, on standard error.

    Returns:
        A named tuple `(train, validation, test, label_names)`. Only `train` is shuffled.

    Example:
        >>> train, validation, test, label_names = fk.data.load_tfds("voc/2007")
        >>> label_names[:3]
        ['aeroplane', 'bicycle', 'bird']
    """
    require_tensorflow("`load_tfds`")
    side = check_integer("image_size", image_size, 1)
    batch_size = check_integer("batch_size", batch_size, 1)
    parts, names = read_tfds(name, label_feature, include_difficult, data_dir, verbose)
    train, validation, test = (
        image_batches(*part, (side, side), batch_size, shuffle=part is parts[0]) for part in parts
    )
    return Pipelines(train, validation, test, names)


def read_tfds(
    name: str,
    label_feature: str | None,
    include_difficult: bool,
    data_dir: StrPath | None,
    verbose: bool,
) -> tuple[list[tuple[Images, np.ndarray]], list[str]]:
    """Return the encoded images and the labels of the three splits, and the label names."""
    # tfds swallows a failure of its own import, and imports the second only once it needs it.
    tfds = import_extra("tensorflow_datasets.public_api", "tfds", "Reading a tfds set")
    import_extra("importlib_resources", "tfds", "Reading a tfds set")
    if ":" in name:
        raise ValueError(f"{name!r} is a community data set, whose code is never run.")
    try:
        with redirect_stdout(sys.stderr):
            builder = tfds.builder(name, data_dir=data_dir)
            image, label = _choose_features(tfds, builder, label_feature, include_difficult)
            builder.download_and_prepare()
    except (
        tfds.core.DatasetNotFoundError,
        tfds.download.DownloadError,
        OSError,
        AssertionError,
    ) as error:
        cause = " ".join(str(error).split("Available datasets")[0].split())[:300]
        raise OSError(f"The tfds set {name!r} could not be loaded: {cause}") from error
    features = dict(_leaves(tfds, builder.info.features))
    names = list(features[label].names)
    skip_decoding: Any = tfds.decode.SkipDecoding()
    for key in reversed(image):
        skip_decoding = {key: skip_decoding}

    def column(split: str, path: tuple[str, ...]) -> Any:
        examples = builder.as_dataset(split, decoders=skip_decoding)
        return examples.map(_getter(path))

    def read(split: str) -> tuple[Images, np.ndarray]:
        rows = list(column(split, label).as_numpy_iterator())
        check_entries(len(rows), len(names), "labels", f"{name}, {split}")
        y = np.zeros((len(rows), len(names)), "int32")
        for target, indices in zip(y, rows, strict=True):
            target[indices[indices >= 0]] = 1
        return column(split, image), y

    labelled = [
        split
        for split in builder.info.splits
        if any(
            (row >= 0).any() for row in column(split, label).take(_PROBED_ROWS).as_numpy_iterator()
        )
    ]
    splits = _choose_splits(labelled, name)
    parts = [read(split) for split in splits]
    sizes = ", ".join(f"{len(y):,} in {split}" for (_, y), split in zip(parts, splits, strict=True))
    tell(
        f"{name}: {len(names)} labels, from {'/'.join(label)}\n  Labels: {listing(names, 8)}\n"
        f"  Labels a row: {parts[0][1].sum(axis=1).mean():.2f} on average\n"
        f"  Training, validation and test rows: {sizes}",
        verbose,
    )
    return parts, names


def _choose_splits(labelled: list[str], name: str) -> tuple[str, str, str]:
    if "train" not in labelled:
        raise ValueError(f"The tfds set {name!r} has no labelled split named 'train'.")
    held_out = [split for split in ("validation", "val", "dev", "test") if split in labelled]
    if len(held_out) > 1:
        return "train", held_out[0], held_out[-1]
    if held_out:
        return "train[:80%]", "train[80%:]", held_out[0]
    return "train[:64%]", "train[64%:80%]", "train[80%:]"


def _choose_features(
    tfds: Any, builder: Any, label_feature: str | None, include_difficult: bool
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the paths of the image and of the labels."""
    leaves = dict(_leaves(tfds, builder.info.features))
    images = [path for path, leaf in leaves.items() if isinstance(leaf, tfds.features.Image)]
    labels = {
        "/".join(p): p for p, leaf in leaves.items() if isinstance(leaf, tfds.features.ClassLabel)
    }
    if not images or not labels:
        raise ValueError(
            f"The tfds set {builder.name!r} has no {'class labels' if images else 'images'}."
        )
    usual = ["labels_no_difficult", "labels", "objects/label"][int(include_difficult) :]
    choices = [label_feature] if label_feature else [*usual, *labels] if len(labels) == 1 else usual
    if (chosen := next((key for key in choices if key in labels), None)) is None:
        raise ValueError(
            f"The labels of {builder.name!r} may be any of {listing(list(labels))}. "
            "Choose with `label_feature` (--tag-column)."
        )
    return ("image",) if ("image",) in images else images[0], labels[chosen]


def _leaves(
    tfds: Any, feature: Any, path: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(feature, tfds.features.Sequence):
        yield from _leaves(tfds, feature.feature, path)
    elif isinstance(feature, tfds.features.FeaturesDict):
        for key, child in feature.items():
            yield from _leaves(tfds, child, (*path, key))
    else:
        yield path, feature


def _getter(path: tuple[str, ...]) -> Any:
    import tensorflow as tf

    @tf.autograph.experimental.do_not_convert
    def get(example: Any) -> Any:
        for key in path:
            example = example[key]
        return (
            example
            if example.dtype == tf.string
            else tf.reshape(getattr(example, "flat_values", example), (-1,))
        )

    return get
