"""Export to a TensorFlow SavedModel."""

from pathlib import Path

import keras

from fmeasure_keras._files import StrPath, staged
from fmeasure_keras.models._predictor import Predictor

__all__ = ["export_saved_model"]


def export_saved_model(predictor: keras.Model, path: StrPath) -> None:
    """Write a predictor as a SavedModel, which TensorFlow runs without this package.

    The signature `serving_default` takes the predictor's inputs, at any batch size, and has its
    named outputs. If the predictor has label names, the signature `label_names` returns them.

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
    archive.add_endpoint("serve", lambda inputs: predictor(inputs, training=False), [signature])
    if predictor.label_names is not None:
        names = tf.function(
            lambda: {"label_names": tf.constant(predictor.label_names)},
            input_signature=[],
            autograph=False,
        )
        names.get_concrete_function()
        archive.add_endpoint("label_names", names)
    with staged(folder.parent, [folder.name]) as scratch:
        archive.write_out(str(scratch / folder.name), verbose=False)


def _is_replaceable(folder: Path) -> bool:
    if not folder.is_dir():
        return not folder.exists()
    names = {entry.name for entry in folder.iterdir()}
    return names <= {"saved_model.pb", "fingerprint.pb", "variables", "assets"} and (
        not names or "saved_model.pb" in names
    )
