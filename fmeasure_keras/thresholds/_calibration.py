"""Fitting a calibration."""

import numpy as np
from keras import ops

from fmeasure_keras._backend import Tensor
from fmeasure_keras.layers import Calibration
from fmeasure_keras.ops._threshold import calibration_features
from fmeasure_keras.thresholds._held_out import checked

# Prior standard deviations of the two slopes and the intercept: of those that all labels share,
# and of each label's departure from them.
_SHARED_SPREAD = np.array([5.0, 5.0, 5.0])
_OWN_SPREAD = np.array([0.1, 0.1, 0.7])


def fit_calibration(y_true: Tensor, y_prob: Tensor) -> Calibration:
    """Return a layer that maps these marginals to true probabilities.

    It is a logistic regression on log p and -log(1 - p). Each label's coefficients are drawn toward
    shared ones, so a rare label borrows from the others.
    """
    from scipy import sparse
    from sklearn.linear_model import LogisticRegression

    labels, marginals = checked(y_true, y_prob)
    if labels.all() or not labels.any():
        raise ValueError("Calibration needs both 0 and 1 among the labels in `y_true`.")
    (n, m), logs = labels.shape, map(ops.convert_to_numpy, calibration_features(marginals))
    features = np.stack([*logs, np.ones((n, m))], axis=-1).reshape(n * m, 3)
    # Under one ridge penalty, a column's scale is its coefficient's prior standard deviation.
    values = np.hstack([features * _SHARED_SPREAD, features * _OWN_SPREAD])
    own_columns = np.tile(np.arange(3, 3 + 3 * m).reshape(m, 3), (n, 1))
    columns = np.hstack([own_columns % 3, own_columns])
    design = sparse.csr_array((values.ravel(), columns.ravel(), np.arange(0, values.size + 1, 6)))
    solver = "newton-cholesky" if m <= 500 else "newton-cg"
    model = LogisticRegression(fit_intercept=False, solver=solver, tol=1e-6)
    shared, *own = model.fit(design, labels.ravel()).coef_.reshape(m + 1, 3)
    return Calibration(*(shared * _SHARED_SPREAD + own * _OWN_SPREAD).T)
