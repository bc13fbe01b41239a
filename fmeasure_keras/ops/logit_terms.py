"""What calibrations are linear in, on the logit scale. Each takes tensors or NumPy arrays."""

from collections.abc import Iterator, Sequence

from keras import ops

from fmeasure_keras._backend import Tensor, exact_matmul, kernel, needs_plain_ops
from fmeasure_keras.ops._counts import library_of

CONTEXT_TERMS = 10

# About the smallest 1 - p that float32 can hold.
_MARGIN = 1e-7
# Keeps the logarithm tame in a row that has no other likely label.
_LEAST_OF_OTHER_LABELS = 0.05


def sigmoid(logits: Tensor) -> Tensor:
    """ONNX Runtime's own sigmoid is off by up to 1e-7, which is all of it below a logit of -16."""
    if not needs_plain_ops():
        return ops.sigmoid(logits)
    # The exponential of the logit that is not above 0 cannot overflow.
    odds = ops.exp(-ops.abs(logits))
    smaller = odds / (1 + odds)
    return ops.where(logits > 0, 1 - smaller, smaller)


def calibration_features(marginals: Tensor) -> tuple[Tensor, Tensor]:
    """Return log p and -log(1 - p), whose sum is the logit."""
    library = library_of(marginals)
    p = library.clip(marginals, _MARGIN, 1 - _MARGIN)
    return library.log(p), -library.log(1 - p)


def context_features(marginals: Tensor) -> Iterator[Tensor]:
    """Yield the logit, and then each of 1, √q and q times each of three measures of the row.

    Those are 1, and the logarithms of the sums of √q and of q over the row's other labels.
    """
    library = library_of(marginals)
    low, high = calibration_features(marginals)
    yield low + high
    roots = library.sqrt(marginals)
    of_other_labels = [
        library.log(library.sum(x, axis=1, keepdims=True) - x + _LEAST_OF_OTHER_LABELS)
        for x in (roots, marginals)
    ]
    for own in (library.ones_like(marginals), roots, marginals):
        yield own
        yield from (own * others for others in of_other_labels)


def shared_logits(marginals: Tensor, slopes: Tensor) -> Tensor:
    """Return the part of a logit in context whose coefficients all labels share."""
    return sum(x * slopes[index] for index, x in enumerate(context_features(marginals)))


@kernel
def in_context(
    marginals: Tensor, slopes: Tensor, directions: Tensor, loadings: Tensor, shifts: Tensor
) -> Tensor:
    """Return each label's probability, given the calibrated ones of its whole row."""
    from_others = exact_matmul(exact_matmul(ops.sqrt(marginals), directions), loadings)
    return sigmoid(shared_logits(marginals, slopes) + from_others + shifts)


def class_features(probabilities: Tensor) -> tuple[Tensor, Tensor]:
    """Return log p and √p."""
    library = library_of(probabilities)
    return library.log(library.maximum(probabilities, _MARGIN)), library.sqrt(probabilities)


def calibrated_marginals(
    marginals: Tensor, low_slopes: Tensor, high_slopes: Tensor, intercepts: Tensor
) -> Tensor:
    """Apply beta calibration, with coefficients for each entry of the last axis."""
    low, high = calibration_features(marginals)
    return sigmoid(low * low_slopes + high * high_slopes + intercepts)


def calibrated_classes(
    probabilities: Tensor, sharpness: Tensor, shifts: Tensor, *context: Tensor
) -> Tensor:
    """Apply a temperature and shifts, and any `context`: its directions, and their loadings."""
    logs, roots = class_features(ops.relu(probabilities))
    logits = logs * sharpness + shifts
    if context:
        directions, loadings = context
        logits = logits + exact_matmul(exact_matmul(roots, directions), loadings)
    return ops.softmax(logits)


def blend_features(calibrated: Sequence[Tensor], given: Sequence[Tensor]) -> list[Tensor]:
    """Return each model's calibrated logit, then each one's own probability, and then 1.

    Logits suit a network. A forest's votes, which are often exactly 0 or 1, say more as they are.
    """
    logits = [low + high for low, high in map(calibration_features, calibrated)]
    return [*logits, *given, library_of(logits[0]).ones_like(logits[0])]


def weighted_mean(of_models: Sequence[Tensor], shares: Tensor) -> Tensor:
    return sum(marginals * shares[index] for index, marginals in enumerate(of_models))


def blended(
    calibrated: Sequence[Tensor], given: Sequence[Tensor], *weights: Tensor, is_multiclass: bool
) -> Tensor:
    """Return the mean of two blends: a calibrated weighted mean, and a logistic regression.

    The regression gains most where models differ in kind. The mean is safer from few rows, and
    where a model is sometimes sure and wrong.
    """
    shares, correction, slopes = weights
    mean = calibrated_marginals(weighted_mean(given, shares), *ops.unstack(correction))
    features = blend_features(calibrated, given)
    both = (mean + sigmoid(sum(x * slopes[index] for index, x in enumerate(features)))) / 2
    return ops.softmax(class_features(both)[0]) if is_multiclass else both
