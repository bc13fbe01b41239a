"""Tables of features, `(n, d)`, which are standardised inside the model."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers

from fmeasure_keras._utils.files import StrPath
from fmeasure_keras._utils.matrices import Matrix, is_sparse
from fmeasure_keras._utils.messages import counted, listing, option, quoted
from fmeasure_keras.data._new_rows import feature_blocks
from fmeasure_keras.data.outputs._score_values import score_blocks, side_by_side
from fmeasure_keras.inputs._kind import Backbone, InputKind, Rows, Source, Stream, Usage
from fmeasure_keras.layers._blends import BlendedDecoder
from fmeasure_keras.models._graphs import all_layers, outputs_of
from fmeasure_keras.models._placement import Placement
from fmeasure_keras.models._predictor import Predictor, names_or_numbers

_SMALLEST_VARIANCE_SHARE = 0.01
# In the feature names of a rule for several models, this is between a model and its column.
OF_MODEL = ": "


class _Features(InputKind):
    name = "features"
    default_backbone = None
    has_trainable_backbone = False
    is_standardised = True
    ids_are_paths = False
    has_text_column = False
    usage = Usage("a row for each example, with the columns that predictor.feature_names lists")

    def backbone(self, x: Any, source: Backbone, image_size: int | None) -> keras.Model:
        if source is not None:
            raise ValueError(
                "Backbones are for images and text, and these rows are features. Leave it out, or "
                f"give the images' folder with --images, or the texts with {option('text_column')}."
            )
        return standardizer(x)

    def extractor(
        self, backbone: keras.Model, placement: Placement, cache_dir: StrPath | None, verbose: bool
    ) -> Callable[[Rows], Matrix]:
        return lambda rows: standardised(backbone, rows.x)

    def scaling(self, features: Matrix) -> keras.Layer | None:
        return None if is_sparse(features) else standardizer(features, name="scaling")

    def read(self, predictor: Predictor, source: Source) -> Stream:
        if predictor.feature_names is None or source.path.is_dir():
            raise ValueError(
                "This model takes no images, so it needs a table as input, and the `feature_names` "
                "of `with_decoder` to match its columns by."
            )
        return Stream(feature_blocks(source.path, predictor.feature_names, source.options), None)

    def describe_fault(self, predictor: Predictor, row: np.ndarray) -> str:
        cells = dict(zip(predictor.feature_names or (), row.tolist(), strict=True))
        if missing := [name for name, value in cells.items() if np.isnan(value)]:
            return f"It has no value for {listing(missing)}."
        name = max(cells, key=lambda name: abs(cells[name] - 0.5))
        furthest = f"Its furthest value from [0, 1] is {cells[name]:g}, in column {quoted(name)}."
        return f"{furthest} {super().describe_fault(predictor, row)}"


class _Scores(_Features):
    """Another model's outputs, which a rule from `select` takes."""

    name = "scores"
    usage = Usage("a row of scores for each example, in the order of predictor.feature_names")

    def read(self, predictor: Predictor, source: Source) -> Stream:
        if predictor.feature_names is None or source.path.is_dir():
            return super().read(predictor, source)
        from_logits = bool(predictor.decoder.from_logits)
        reading = (names_or_numbers(predictor), source.options, from_logits, source.trust_scores)
        if not isinstance(predictor.decoder, BlendedDecoder):
            return Stream(score_blocks(source.path, predictor.feature_names, *reading), None)
        streams = {}
        for model, path in _files_of_models(predictor.decoder, [source.path, *source.more]).items():
            prefix = model + OF_MODEL
            own = [x.removeprefix(prefix) for x in predictor.feature_names if x.startswith(prefix)]
            streams[path] = score_blocks(path, own, *reading)
        return Stream(side_by_side(streams), None)

    def describe_fault(self, predictor: Predictor, row: np.ndarray) -> str:
        return f"Its scores are {row.tolist()}, and those of two classes must add up to 1."


FEATURES: InputKind = _Features()
SCORES: InputKind = _Scores()


def _files_of_models(decoder: BlendedDecoder, paths: list[Path]) -> dict[str, Path]:
    """Match files to models by their names if those show it, and otherwise in the order given."""
    from scipy.optimize import linear_sum_assignment

    names = decoder.model_names if len(paths) == len(decoder.model_names) else decoder.models_used
    if len(set(paths)) != len(names):
        raise ValueError(
            f"This rule needs one file of scores for each of the models {listing(names, 10)}, in "
            f"that order. Received: {counted(len(set(paths)), 'file')}"
        )
    longest_first = "|".join(map(re.escape, sorted(decoder.model_names, key=len, reverse=True)))
    named = [re.findall(rf"(?<![^\W_])({longest_first})(?![^\W_])", path.stem) for path in paths]
    # A file whose name has some models' names is for one of those. Otherwise its place decides.
    misfits = np.array([[bool(found) and name not in found for found in named] for name in names])
    models, places = linear_sum_assignment(misfits * len(names) * 2 - np.eye(len(names)))
    if misfits[models, places].any():
        raise ValueError(
            f"This rule needs a file of scores for each of {listing(names, 10)}, but "
            f"{listing([path.name for path in paths], 10)} are not named for those models. Give "
            "the right files, or rename them."
        )
    files = {name: paths[place] for name, place in zip(names, places, strict=True)}
    return {name: files[name] for name in decoder.models_used}


def score_model(width: int, places: list[int]) -> keras.Model:
    """Return a model that only hands on these columns of its input, for a rule to read."""
    scores = keras.Input((width,), name=SCORES.name)
    chosen = scores if places == list(range(width)) else keras.ops.take(scores, places, axis=1)
    return keras.Model(scores, layers.Identity(dtype="float32")(chosen))


def takes_scores(model: keras.Model) -> bool:
    inner = getattr(model, "model", model)
    is_bare = all(
        isinstance(x, layers.InputLayer | layers.Identity | keras.Model) for x in all_layers(inner)
    )
    return is_bare and getattr(model.input, "name", None) == SCORES.name


def standardizer(x: Matrix, name: str = "standardizer") -> keras.Model:
    """Return a model that standardises the columns of `x`, to stand where a backbone would.

    NaN is a missing value, and becomes the column's mean, or 0 in a column of 0 and 1. Sparse
    features are only scaled, so that 0 stays 0, and NaN becomes 0 in them too.
    """
    mean, variance = _sparse_moments(x) if is_sparse(x) else _moments(x)
    features = keras.Input(x.shape[1:], name="features")
    scale = variance**-0.5
    offset = 0.0 if is_sparse(x) else (-mean * scale).tolist()
    scaled = layers.Rescaling(scale.tolist(), offset, dtype="float32")(features)
    filled = keras.ops.where(keras.ops.isnan(scaled), 0.0, scaled)
    return keras.Model(features, filled, name=name)


def standardised(model: keras.Model, x: Matrix) -> Matrix:
    """Return what a `standardizer` makes of `x`, which stays sparse if it is."""
    if not is_sparse(x):
        return outputs_of(model, x)
    (scale,) = outputs_of(model, np.ones((1, x.shape[1]), "float32"))
    scaled = x.copy()
    scaled.data = np.where(np.isnan(x.data), 0, x.data * scale[x.indices])
    return scaled


def _moments(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    known = np.ma.masked_invalid(x)
    mean = known.mean(axis=0, dtype="float64").filled(0)
    variance = known.var(axis=0, dtype="float64").filled(1)
    # Scaling a rare word's indicator to unit variance would let it drown the other features.
    indicator = ((x == 0) | (x == 1) | np.isnan(x)).all(axis=0)
    mean[indicator] = 0
    variance[indicator | (known.ptp(axis=0).filled(0) == 0)] = 1
    return mean, variance


def _sparse_moments(x: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Measure each column by its entries that are not 0, so that an indicator keeps its scale."""
    values = np.nan_to_num(x.data).astype("float64")
    squares = np.bincount(x.indices, values**2, x.shape[1])
    counts = np.bincount(x.indices, values != 0, x.shape[1])
    variance = np.divide(squares, counts, out=np.ones(x.shape[1]), where=counts > 0)
    return np.zeros(x.shape[1]), variance


def feature_scaling(x: np.ndarray) -> keras.Layer:
    """Return a layer that standardises a backbone's features, with the same result in any unit."""
    mean = x.mean(axis=0, dtype="float64")
    variance = x.var(axis=0, dtype="float64")
    varies = np.ptp(x, axis=0) > 0
    typical = np.median(variance[varies]) if varies.any() else 1.0
    # A unit that is silent on these rows may fire on others, or once the backbone is fine-tuned.
    scale = np.maximum(variance, _SMALLEST_VARIANCE_SHARE * typical) ** -0.5
    offset = -mean * scale
    return layers.Rescaling(scale.tolist(), offset.tolist(), name="scaling", dtype="float32")
