"""Export to a TensorFlow SavedModel."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras

from fmeasure_keras._backend import Tensor
from fmeasure_keras._files import StrPath, staged
from fmeasure_keras._progress import quiet_tensorflow
from fmeasure_keras.data._decoding import image_decoder
from fmeasure_keras.models._image_inputs import image_size_of, in_channels_of, takes_images
from fmeasure_keras.models._predictor import Predictor, names_or_numbers

__all__ = ["export_saved_model"]


def export_saved_model(predictor: keras.Model, path: StrPath) -> None:
    """Write a predictor as a SavedModel, which TensorFlow runs without this package.

    The signature `serving_default` takes the predictor's inputs, at any batch size, and has its
    named outputs. `label_names` and `feature_names` return those lists, if it has them.

    An image model also gets `serve_images`, from `image_bytes`, a batch of encoded images of any
    sizes, to the same outputs and each row's `label_names`, padded with empty strings. It gives
    the model pixels in [0, 255].

    Args:
        predictor: The result of `with_decoder`.
        path: The folder to write. An earlier SavedModel there is replaced, and nothing else is.
    """
    import tensorflow as tf

    if not isinstance(predictor, Predictor):
        raise TypeError(
            "`predictor` must come from `with_decoder(model, decoder)`, so that the decision rule "
            f"is exported with the model. Received: predictor={predictor!r}"
        )
    folder = Path(path).resolve()
    if not _is_replaceable(folder):
        raise FileExistsError(f"{path} exists and is not a SavedModel. Choose another path.")

    signature = keras.tree.map_structure(
        lambda x: tf.TensorSpec((None, *x.shape[1:]), x.dtype, x.name), predictor.input
    )
    archive = keras.export.ExportArchive()
    archive.track(predictor)
    serve = archive.add_endpoint("serve", lambda x: predictor(x, training=False), [signature])

    def add_graph(name: str, function: Callable[..., Any], *inputs: Any) -> None:
        # On JAX, Keras takes an endpoint for a JAX function unless it has been traced.
        graph = tf.function(function, input_signature=inputs, autograph=False)
        graph.get_concrete_function()
        archive.add_endpoint(name, graph)

    for key in ("label_names", "feature_names"):
        if getattr(predictor, key) is not None:
            add_graph(key, _constant(key, getattr(predictor, key)))
    if takes_images(predictor):
        image_bytes = tf.TensorSpec((None,), tf.string, "image_bytes")
        add_graph("serve_images", _image_server(predictor, serve), image_bytes)
    with staged(folder.parent, [folder.name]) as scratch, quiet_tensorflow():
        archive.write_out(str(scratch / folder.name), verbose=False)


def _constant(key: str, names: list[str]) -> Callable[[], dict[str, Tensor]]:
    import tensorflow as tf

    return lambda: {key: tf.constant(names)}


def _image_server(predictor: Predictor, serve: Any) -> Callable[[Tensor], dict[str, Tensor]]:
    import tensorflow as tf

    size = image_size_of(predictor)

    def run(images: Tensor) -> dict[str, Tensor]:
        return serve(tf.cast(in_channels_of(predictor, images), predictor.input.dtype))

    def run_alone(contents: Tensor) -> dict[str, Tensor]:
        return {key: x[0] for key, x in run(image_decoder(None)(contents)[None]).items()}

    def serve_images(image_bytes: Tensor) -> dict[str, Tensor]:
        if size is None:
            kinds = dict.fromkeys(predictor.output, tf.float32)
            outputs = tf.map_fn(run_alone, image_bytes, fn_output_signature=kinds)
        else:
            outputs = run(
                tf.map_fn(image_decoder(size), image_bytes, fn_output_signature=tf.float32)
            )
        chosen = outputs["labels"] > 0
        names = tf.broadcast_to(tf.constant(names_or_numbers(predictor)), tf.shape(chosen))
        return {**outputs, "label_names": tf.ragged.boolean_mask(names, chosen).to_tensor("")}

    return serve_images


def _is_replaceable(folder: Path) -> bool:
    if not folder.is_dir():
        return not folder.exists()
    names = {entry.name for entry in folder.iterdir()}
    return names <= {"saved_model.pb", "fingerprint.pb", "variables", "assets"} and (
        not names or "saved_model.pb" in names
    )
