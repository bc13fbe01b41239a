"""Checks of plain Python arguments. Each returns the value in its canonical type."""

import math
import numbers
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any, Literal, TypeAlias

import numpy as np
from keras import ops

from fmeasure_keras._utils.frames import values_of

FromLogits: TypeAlias = bool | Literal["softmax"]


def check_positive(name: str, value: Any, advice: str = "") -> float:
    number = np.asarray(value)
    if number.ndim or number.dtype.kind not in "iuf" or not 0 < number < math.inf:
        raise ValueError(
            f"`{name}` must be a positive, finite number{advice}. Received: {name}={value!r}"
        )
    return float(number)


def check_non_negative(name: str, value: Any) -> float:
    is_zero = isinstance(value, numbers.Real) and value == 0
    return 0.0 if is_zero else check_positive(name, value, ", or 0")


def check_share(name: str, value: Any, least: float = 0.0, example: float = 0.8) -> float:
    """Return a number strictly between 0 and 1, and of `least` or more."""
    number = np.asarray(value)
    if number.ndim or number.dtype.kind != "f" or not (0 < number < 1 and number >= least):
        lower = f"{least:g} or more" if least else "above 0"
        raise ValueError(
            f"`{name}` must be {lower} and below 1, such as {example}. Received: {name}={value!r}"
        )
    return float(number)


def check_beta(beta: Any) -> float:
    return check_positive("beta", beta, ": 1 for F1, 2 to favour recall, 0.5 to favour precision")


def check_integer(name: str, value: Any, minimum: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise ValueError(
            f"`{name}` must be an integer of at least {minimum}. Received: {name}={value!r}"
        )
    return int(value)


def check_choice(name: str, value: Any, choices: Collection[Any]) -> Any:
    if value not in tuple(choices):
        raise ValueError(f"`{name}` must be one of {tuple(choices)}. Received: {name}={value!r}")
    return value


def check_from_logits(from_logits: Any) -> FromLogits:
    if isinstance(from_logits, str):
        return check_choice("from_logits", from_logits, (False, True, "softmax"))
    return bool(from_logits)


def check_sigmoid_logits(from_logits: Any) -> bool:
    """Check `from_logits` where only a sigmoid makes sense, since any text would pass for True."""
    if isinstance(from_logits, str):
        check_choice("from_logits", from_logits, (False, True))
    return bool(from_logits)


def check_max_labels(max_labels: Any) -> int | None:
    return None if max_labels is None else check_integer("max_labels", max_labels, 1)


def check_size_limits(min_labels: Any, max_labels: Any) -> tuple[int, int | None]:
    min_labels = check_integer("min_labels", min_labels, 0)
    if max_labels is None:
        return min_labels, None
    max_labels = check_integer("max_labels", max_labels, 0)
    if max_labels < min_labels:
        raise ValueError(
            "`max_labels` must be at least `min_labels`. "
            f"Received: min_labels={min_labels}, max_labels={max_labels}"
        )
    return min_labels, max_labels


def check_finite(name: str, value: Any, ranks: Collection[int]) -> np.ndarray:
    """Return a number (rank 0), one for each label (rank 1) or a matrix as a float32 array."""
    if ops.is_tensor(value):
        value = ops.convert_to_numpy(value)
    try:
        array = np.asarray(values_of(value), "float32")
    except (TypeError, ValueError):
        array = np.array(np.nan)
    if array.ndim not in ranks or not array.size or not np.isfinite(array).all():
        forms = ("a finite number", "a list with a finite number for each label", "a finite matrix")
        expected = " or ".join(forms[rank] for rank in ranks)
        raise ValueError(f"`{name}` must be {expected}. Received: {name}={value!r}")
    return array


def check_label_count(name: str, count: int, source: str, expected: int) -> None:
    if count != expected:
        raise ValueError(
            f"`{name}` must have one entry for each label, but it has {count} and {source} has "
            f"{expected}. Give both the same labels, in the same order."
        )


def check_names(argument: str, given: Iterable[str]) -> list[str]:
    names = list(given)
    if isinstance(given, str | set) or not all(isinstance(name, str) for name in names):
        raise TypeError(f"`{argument}` must be a list of strings. Received: {argument}={given!r}")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"`{argument}` must differ from each other. Repeated: {repeated}")
    return [str(name) for name in names]
