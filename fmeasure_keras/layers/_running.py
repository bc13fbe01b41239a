"""Calling a decoder, or any function of tensors, on more rows than one call should take."""

from collections.abc import Callable

import numpy as np
from keras import ops

from fmeasure_keras._backend import Tensor
from fmeasure_keras._utils.matrices import row_blocks
from fmeasure_keras.layers import Decoder
from fmeasure_keras.ops._values import as_float32

# A call of Keras has a high fixed cost, so its blocks are large.
_ENTRIES_A_CALL = 2**19


def by_blocks(compute: Callable[..., Tensor], *arrays: np.ndarray) -> np.ndarray:
    """Return what a function of float32 tensors gives for the rows of these arrays."""

    def of(rows: slice) -> np.ndarray:
        return ops.convert_to_numpy(compute(*(as_float32(x[rows]) for x in arrays)))

    first, *others = row_blocks(arrays[0], _ENTRIES_A_CALL) or [slice(0)]
    # Joining the blocks at the end would take twice the memory.
    start = of(first)
    result = np.empty((len(arrays[0]), *start.shape[1:]), start.dtype)
    result[first] = start
    for rows in others:
        result[rows] = of(rows)
    return result


def decide(decoder: Callable[[Tensor], dict[str, Tensor]], outputs: np.ndarray) -> np.ndarray:
    """Return the decoder's labels, as booleans."""
    return by_blocks(lambda x: decoder(x)["labels"] > 0, outputs)


def decode(decoder: Decoder, outputs: np.ndarray) -> dict[str, np.ndarray]:
    """Return all that the decoder gives."""
    blocks = [decoder(outputs[rows]) for rows in row_blocks(outputs, _ENTRIES_A_CALL)]
    return {
        key: np.concatenate([ops.convert_to_numpy(x[key]) for x in blocks]) for key in blocks[0]
    }
