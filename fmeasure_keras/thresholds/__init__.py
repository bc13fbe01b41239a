"""Decision rules that are fitted to held-out data.

Each function takes multi-hot labels `y_true`, `(n, m)`, and probabilities `y_prob`: marginals,
`(n, m)`, or a GFM head's output. With one label, either may be `(n,)`. Fit on rows that the model
was not trained on: it is too sure of the others.
"""

from fmeasure_keras.thresholds._calibration import fit_calibration
from fmeasure_keras.thresholds._rules import fit_average, fit_global, fit_per_label, fit_stacked

__all__ = ["fit_average", "fit_calibration", "fit_global", "fit_per_label", "fit_stacked"]
