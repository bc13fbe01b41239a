"""The state of a metric."""

import keras
from keras import ops

from fmeasure_keras._backend import Shape, Tensor


class RunningSums:
    """A metric's sums over batches, by name. Each is made when it is first added to."""

    def __init__(self, metric: keras.metrics.Metric) -> None:
        self._metric = metric
        self._variables: dict[str, list[keras.Variable]] = {}

    def __getitem__(self, name: str) -> Tensor:
        return ops.convert_to_tensor(self._variables[name][0])

    def declare(self, **shapes: Shape) -> None:
        for name in (name for name in shapes if name not in self._variables):
            self._variables[name] = [
                self._metric.add_variable(shapes[name], "zeros", name=x)
                for x in (name, f"{name}_residuals")
            ]

    def add(self, batch: dict[str, Tensor]) -> None:
        """Add by Kahan's summation: float32 alone would drift over many batches."""
        self.declare(**{name: x.shape for name, x in batch.items()})
        for name, x in batch.items():
            totals, residuals = self._variables[name]
            before = ops.convert_to_tensor(totals)
            owed = ops.add(x, residuals)
            after = before + owed
            residuals.assign(owed - (after - before))
            totals.assign(after)
