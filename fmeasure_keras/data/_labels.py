"""What the readers return."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Labels:
    """The labels of a data set, with rows in file order.

    Attributes:
        ids: Each row's id, as text. Rows without one are numbered from 1.
        names: The m label names, in column order.
        y: Multi-hot int32, `(n, m)`.
    """

    ids: list[str]
    names: list[str]
    y: np.ndarray


@dataclass(frozen=True, eq=False)
class Features:
    """Named float32 feature columns, `(n, d)`."""

    names: list[str]
    x: np.ndarray
