"""The β-adaptive loss: a batch's precision and recall, the priors, and their knee."""

from fmeasure_keras.ops.adaptive._batch import (
    STATISTICS as STATISTICS,
    align_targets as align_targets,
    balance_of as balance_of,
    batch_counts as batch_counts,
    check_batch as check_batch,
    labels_at_half as labels_at_half,
    row_weights as row_weights,
)
from fmeasure_keras.ops.adaptive._knee import (
    curve_betas as curve_betas,
    difference_curve as difference_curve,
    optimal_beta as optimal_beta,
)
from fmeasure_keras.ops.adaptive._priors import (
    GaussianPrior as GaussianPrior,
    UniformPrior as UniformPrior,
    check_prior as check_prior,
)
