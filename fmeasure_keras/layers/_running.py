"""Calling a decoder on more rows than one call should take."""

import numpy as np
from keras import ops

from fmeasure_keras._utils.matrices import row_blocks
from fmeasure_keras.layers import Decoder

# A call of Keras has a high fixed cost, so its blocks are large.
ENTRIES_A_CALL = 2**19


def decide(decoder: Decoder, outputs: np.ndarray) -> np.ndarray:
    """Return the decoder's labels, as booleans."""
    blocks = (decoder(outputs[rows])["labels"] for rows in row_blocks(outputs, ENTRIES_A_CALL))
    return np.concatenate([ops.convert_to_numpy(labels) > 0 for labels in blocks])


def decode(decoder: Decoder, outputs: np.ndarray) -> dict[str, np.ndarray]:
    """Return all that the decoder gives."""
    blocks = [decoder(outputs[rows]) for rows in row_blocks(outputs, ENTRIES_A_CALL)]
    return {
        key: np.concatenate([ops.convert_to_numpy(x[key]) for x in blocks]) for key in blocks[0]
    }
