"""Labels and a model's outputs, for rows that the model was not trained on."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from keras import ops

from fmeasure_keras._backend import Tensor
from fmeasure_keras.layers import Decoder
from fmeasure_keras.ops import as_columns, as_float32, check_labels
from fmeasure_keras.ops.heads import OutputKind, count_labels, read_output


@dataclass(frozen=True, eq=False)
class HeldOut:
    """NumPy arrays with a row for each example. They are checked once, by `of`."""

    labels: np.ndarray  # Boolean, (n, m)
    outputs: np.ndarray  # As the model gave them
    kind: OutputKind
    marginals: np.ndarray  # (n, m), exactly as a decoder will see them

    @classmethod
    def of(cls, y_true: Tensor, y_prob: Tensor) -> Self:
        y_true = as_columns(as_float32(y_true))
        y_prob = as_columns(as_float32(y_prob))
        num_labels = count_labels(y_prob.shape, "y_prob")
        if tuple(y_true.shape) != (y_prob.shape[0], num_labels) or not y_prob.shape[0]:
            advice = " Of two class probabilities, pass the second." if num_labels == 2 else ""
            raise ValueError(
                f"`y_true` must be multi-hot, with the rows and labels of `y_prob`, and not empty."
                f"{advice} Received: y_true.shape={tuple(y_true.shape)}, "
                f"y_prob.shape={tuple(y_prob.shape)}"
            )
        check_labels(y_true, "y_true")
        output = read_output(y_prob, "y_prob")
        marginals = np.minimum(ops.convert_to_numpy(output.marginals), 1)
        # Graphs read denormal numbers as 0.
        marginals[marginals < np.finfo("float32").tiny] = 0
        labels = ops.convert_to_numpy(y_true) > 0
        return cls(labels, ops.convert_to_numpy(y_prob), output.kind, marginals)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: np.ndarray) -> Self:
        arrays = {name: x for name, x in vars(self).items() if isinstance(x, np.ndarray)}
        return replace(self, **{name: x[rows] for name, x in arrays.items()})

    @property
    def num_labels(self) -> int:
        return self.labels.shape[1]

    @property
    def fewest_labels(self) -> int:
        """1 if no row is empty, else 0. Independent labels cannot express that by themselves."""
        return int(self.labels.any(axis=1).all())


def decide(decoder: Decoder, outputs: np.ndarray) -> np.ndarray:
    """Return the decoder's labels, as booleans."""
    return ops.convert_to_numpy(decoder(outputs)["labels"]) > 0


def deal_folds(y: np.ndarray, folds: int, seed: int) -> np.ndarray:
    """Return each row's fold. Rows are dealt by their rarest label, so each fold gets its share."""
    commonest_first = np.argsort(-y.sum(axis=0), kind="stable")
    label_rarity = np.argsort(commonest_first) + 1
    row_rarity = (y * label_rarity).max(axis=1)
    shuffled = np.random.default_rng(seed).permutation(len(y))
    order = shuffled[np.argsort(row_rarity[shuffled], kind="stable")]
    return np.argsort(order) % folds
