"""What follows the search for each class's own mask: whether to draw it, and who gets a pixel.

Each function takes tensors or NumPy arrays with an entry for each mask, `(batch, classes)`.
"""

from typing import NamedTuple

import numpy as np

from fmeasure_keras._backend import Tensor, max_with
from fmeasure_keras.ops._class_choice import gain_lines
from fmeasure_keras.ops._counts import library_of

PRESENCE_TERMS = 4

# Keeps the logits of a model that is sure from outweighing all else.
_MARGIN = 1e-4
_LEAST_MASS = 1e-3
# Beyond what any line can reach.
_NEVER = 1e9


class Evidence(NamedTuple):
    """What a class's probabilities in one image say of whether it is there."""

    peak: Tensor  # max p
    mass: Tensor  # Σ p
    squares: Tensor  # Σ p²

    def features(self) -> list[Tensor]:
        """Return logit(max p), log Σ p, the logit of a likely pixel's mean p, and 1."""
        library = library_of(self.peak)

        def logit(p: Tensor) -> Tensor:
            return library.log((p + _MARGIN) / (1 - p + _MARGIN))

        mass = self.mass + _LEAST_MASS
        ones = library.ones_like(mass)
        return [logit(self.peak), library.log(mass), logit(self.squares / mass), ones]

    def favours_drawing(self, coefficients: Tensor) -> Tensor:
        """Whether a regression, `(terms, classes)`, expects more of a mask than of none."""
        return sum(x * coefficients[index] for index, x in enumerate(self.features())) > 0


def exclusive_lines(
    is_drawn: Tensor, expected_f: Tensor, mass: Tensor, size: Tensor, beta: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the `gain_lines` of masks that were found separately, among those that are drawn.

    An image needs some class, so if none is drawn, the one with the most probability is.
    """
    library = library_of(mass)
    # Keras' own maximum refuses an empty batch.
    largest = mass.max(axis=1) if library is np else max_with(0.0, mass, axis=1)
    is_largest = mass >= largest[:, None]
    is_drawn = library.where(library.any(is_drawn, axis=1, keepdims=True), is_drawn, is_largest)
    scales, offsets = gain_lines(expected_f, mass, size, beta)
    return scales, library.where(is_drawn, offsets, _NEVER)
