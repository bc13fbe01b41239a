"""F-measure, its exact maximisers and the adaptive β, as functions of tensors."""

from fmeasure_keras.ops._fbeta import fbeta_score
from fmeasure_keras.ops.adaptive import GaussianPrior, UniformPrior, optimal_beta
from fmeasure_keras.ops.decoding import gfm, lfp

# isort: split
# For the package's other folders. These are not public.
from fmeasure_keras.ops._fbeta import (
    aligned_labels as aligned_labels,
    check_ignore_label as check_ignore_label,
    check_targets as check_targets,
    checked_weights as checked_weights,
    fbeta_totals as fbeta_totals,
    holds_class_numbers as holds_class_numbers,
    mask_totals as mask_totals,
    masked_as_unknown as masked_as_unknown,
    padding_mask as padding_mask,
    split_unknown as split_unknown,
    zero_padding as zero_padding,
)
from fmeasure_keras.ops._objective import (
    AVERAGES as AVERAGES,
    Counts as Counts,
    Objective as Objective,
    check_zero_division as check_zero_division,
    size_weights as size_weights,
)
from fmeasure_keras.ops._values import (
    SLACK as SLACK,
    SUM_SLACK as SUM_SLACK,
    as_columns as as_columns,
    as_float32 as as_float32,
    as_tensor as as_tensor,
    check_labels as check_labels,
    nan_unless as nan_unless,
    same_shape as same_shape,
)

__all__ = ["GaussianPrior", "UniformPrior", "fbeta_score", "gfm", "lfp", "optimal_beta"]
