"""Export to a TensorFlow SavedModel."""

import os
from pathlib import Path

import keras

from fmeasure_keras._backend import SAVED_MODEL, Tensor, exporting, saved_model_options
from fmeasure_keras._utils.extras import require_tensorflow_graphs
from fmeasure_keras._utils.files import StrPath, move_into, scratch_in
from fmeasure_keras._utils.messages import quiet_logger, tell
from fmeasure_keras.inputs._kind import Endpoint
from fmeasure_keras.inputs._recognition import kind_taken_by
from fmeasure_keras.models._predictor import Predictor

__all__ = ["export_saved_model"]

_JAX_NOTE = (
    "A SavedModel from JAX is compiled by XLA, which TF Serving turns off. Start it with "
    "--xla_cpu_compilation_enabled=true, and for a GPU with --xla_gpu_compilation_enabled=true "
    "too, or export the .keras file under KERAS_BACKEND=tensorflow."
)


def export_saved_model(predictor: keras.Model, path: StrPath) -> None:
    """Write a predictor as a SavedModel, which TensorFlow runs without this package.

    The signature `serving_default` takes the predictor's inputs, at any batch size, and has its
    named outputs. `label_names` and `feature_names` return those lists, if it has them. TF
    Serving's REST API calls no signature without an input, so `names` returns both lists for each
    string in `request`.

    An image model also gets `serve_images`, from `image_bytes`, a batch of encoded images of any
    sizes, to the same outputs and each row's `label_names`, padded with empty strings. It gives
    the model pixels in [0, 255].

    Args:
        predictor: The result of `with_decoder`.
        path: The folder to write, such as `"tagger/1"` for TF Serving. An earlier SavedModel there
            is replaced, and nothing else is.

    Example:
        >>> model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2, "sigmoid")])
        >>> fk.export_saved_model(fk.with_decoder(model, fk.layers.ThresholdDecoder()), "tagger/1")
        >>> import tensorflow as tf
        >>> sorted(tf.saved_model.load("tagger/1").signatures)
        ['serve', 'serving_default']
    """
    require_tensorflow_graphs("`export_saved_model`")
    if not isinstance(predictor, Predictor):
        raise TypeError(
            "`predictor` must come from `with_decoder(model, decoder)`, so that the decision rule "
            f"is exported with the model. Received: predictor={predictor!r}"
        )
    folder = Path(os.path.realpath(Path(path).expanduser()))
    if not _is_replaceable(folder):
        raise FileExistsError(f"{path} exists and is not a SavedModel. Choose another path.")
    replaced = [folder.name] if folder.exists() else []
    with scratch_in(folder.parent) as scratch, quiet_logger("tensorflow"), exporting(SAVED_MODEL):
        _archive_of(predictor).write_out(str(scratch / folder.name), verbose=False)
        move_into(folder.parent, scratch, [folder.name], replaced)
    if keras.backend.backend() == "jax":
        tell(_JAX_NOTE)


def _archive_of(predictor: Predictor) -> keras.export.ExportArchive:
    import tensorflow as tf

    signature = keras.tree.map_structure(
        lambda x: tf.TensorSpec((None, *x.shape[1:]), x.dtype, x.name), predictor.input
    )
    archive = keras.export.ExportArchive()
    archive.track(predictor)
    serve = archive.add_endpoint(
        "serve", lambda x: predictor(x, training=False), [signature], **saved_model_options()
    )

    endpoints = _name_endpoints(predictor) | kind_taken_by(predictor).endpoints(predictor, serve)
    for name, (function, inputs) in endpoints.items():
        # On JAX, Keras takes an endpoint for a JAX function unless it has been traced.
        graph = tf.function(function, input_signature=inputs, autograph=False)
        graph.get_concrete_function()
        archive.add_endpoint(name, graph)
    return archive


def _name_endpoints(predictor: Predictor) -> dict[str, Endpoint]:
    import tensorflow as tf

    given = {"label_names": predictor.label_names, "feature_names": predictor.feature_names}
    lists = {key: names for key, names in given.items() if names is not None}

    def constant(key: str) -> Endpoint:
        return Endpoint(lambda: {key: tf.constant(lists[key])})

    def serve_names(request: Tensor) -> dict[str, Tensor]:
        # A REST response by rows needs every output to have the request's rows.
        return {key: tf.tile([names], [tf.size(request), 1]) for key, names in lists.items()}

    endpoints = {key: constant(key) for key in lists}
    if lists:
        endpoints["names"] = Endpoint(serve_names, (tf.TensorSpec((None,), tf.string, "request"),))
    return endpoints


def _is_replaceable(folder: Path) -> bool:
    if not folder.is_dir():
        return not folder.exists()
    names = {entry.name for entry in folder.iterdir()}
    return names <= {"saved_model.pb", "fingerprint.pb", "variables", "assets"} and (
        not names or "saved_model.pb" in names
    )
