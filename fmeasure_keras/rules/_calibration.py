"""Fitting a calibration: one logistic regression, with shared and own coefficients for a label."""

import numpy as np
from keras import ops

from fmeasure_keras.layers import Calibration
from fmeasure_keras.ops.decoding import calibration_features
from fmeasure_keras.rules._held_out import HeldOut

# Prior standard deviations of the two slopes and the intercept: of those that all labels share,
# and of each label's departure from them.
_SHARED_SPREAD = np.array([5.0, 5.0, 5.0])
_OWN_SPREAD = np.array([0.1, 0.1, 0.7])
_TERMS = len(_SHARED_SPREAD)
_MOST_LABELS_FOR_CHOLESKY = 500


def calibration_of(held_out: HeldOut) -> Calibration:
    from scipy import sparse
    from sklearn.linear_model import LogisticRegression

    labels = held_out.labels
    if labels.all() or not labels.any():
        raise ValueError("Calibration needs both 0 and 1 among the labels in `y_true`.")
    num_rows, num_labels = labels.shape
    logs = map(ops.convert_to_numpy, calibration_features(held_out.marginals))
    features = np.stack([*logs, np.ones(labels.shape)], axis=-1).reshape(labels.size, _TERMS)

    # Under one ridge penalty, a column's scale is its coefficient's prior standard deviation.
    values = np.hstack([features * _SHARED_SPREAD, features * _OWN_SPREAD])
    label_columns = _TERMS + np.arange(num_labels * _TERMS).reshape(num_labels, _TERMS)
    own_columns = np.tile(label_columns, (num_rows, 1))
    columns = np.hstack([own_columns % _TERMS, own_columns])
    row_starts = np.arange(0, values.size + 1, values.shape[1])
    design = sparse.csr_array((values.ravel(), columns.ravel(), row_starts))

    solver = "newton-cholesky" if num_labels <= _MOST_LABELS_FOR_CHOLESKY else "newton-cg"
    model = LogisticRegression(fit_intercept=False, solver=solver, tol=1e-6)
    shared, *own = model.fit(design, labels.ravel()).coef_.reshape(-1, _TERMS)
    coefficients = shared * _SHARED_SPREAD + own * _OWN_SPREAD
    return Calibration(*coefficients.T)
