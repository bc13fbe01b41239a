"""The signature of a SavedModel that takes encoded images."""

from typing import Any

from fmeasure_keras._backend import Tensor
from fmeasure_keras.data.images import graph_decoder
from fmeasure_keras.inputs._kind import Endpoint
from fmeasure_keras.models import (
    Predictor,
    gives_masks,
    image_size_of,
    in_channels_of,
    names_or_numbers,
)


def image_endpoint(predictor: Predictor, serve: Any) -> Endpoint:
    import tensorflow as tf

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
