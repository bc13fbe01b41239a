"""How much of its search the tuned recipe can afford. Only sizes decide, so any machine agrees."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fmeasure_keras._utils.matrices import Matrix, is_sparse, stored_values
from fmeasure_keras._utils.messages import counted
from fmeasure_keras.study.recipes._columns import network_width
from fmeasure_keras.study.recipes._members import MOST_LANDMARKS
from fmeasure_keras.study.recipes._networks import GFM_HEADS, joint_size

_BATCH_SIZES = (64, 128, 256)
_FEWEST_BATCHES = 100
_PATIENCE = 8
_SHORT_PATIENCE = 3
_LEARNING_RATE = 1e-3
# Few of a row's inputs are active, so each must move further.
_SPARSE_RATE = 3e-3
_FEWEST_UNITS = 256
_MOST_UNITS = 768

# Work is counted in sparse multiplications, of which a core does about 1e9 a second.
_DENSE_SPEED_UP = 16
_WORK_AN_ENTRY = 10
_MOST_WORK_A_STEP = 2.5e8
# Where no network reads every feature, one linear model is worth a longer wait.
_MOST_WORK_FOR_ONE = 4e9
_MOST_LINEAR_WEIGHTS = 2**25
_MOST_JOINT_ENTRIES = 2**25
_MOST_ENTRIES_AN_EPOCH = 2**26
_MOST_KERNEL_ENTRIES = 2**27


@dataclass(frozen=True)
class Schedule:
    """The size of an ensemble's networks, and how they train."""

    units: int
    batch_size: int
    learning_rate: float
    patience: int


@dataclass(frozen=True)
class Plan:
    """What the tuned recipe trains, and a sentence for each thing that it leaves out."""

    heads: list[str]
    regressions: list[str]  # Of "l1", "l2" and "rbf"
    schedule: Schedule
    left_out: list[str]


def plan_search(x: Matrix, y: np.ndarray, heads: Sequence[str]) -> Plan:
    unaffordable = _unaffordable_heads(x, y)
    kept = [head for head in heads if head not in unaffordable]
    regressions = [*_penalties(x, y), *(["rbf"] if _affords_kernel(x, y) else [])]
    missing = list(_describe_missing(regressions, len(heads) - len(kept)))
    sizes = f"{len(y):,} rows, {x.shape[1]:,} features and {counted(y.shape[1], 'label')}"
    left_out = [f"For {sizes}, the search left out: {'; '.join(missing)}."] if missing else []
    return Plan(kept, regressions, _schedule(x, y), left_out)


def _unaffordable_heads(x: Matrix, y: np.ndarray) -> Sequence[str]:
    if len(y) * joint_size(y) > _MOST_JOINT_ENTRIES:
        return GFM_HEADS
    # The softmax head is usually the weaker of the two.
    return ["gfm_mr"] if len(y) * network_width(x, y.shape[1]) > _MOST_ENTRIES_AN_EPOCH else []


def _schedule(x: Matrix, y: np.ndarray) -> Schedule:
    filled = [size for size in _BATCH_SIZES if len(y) >= _FEWEST_BATCHES * size]
    batch_size = max(filled, default=_BATCH_SIZES[0])
    growth = batch_size // _BATCH_SIZES[0]
    return Schedule(
        units=min(max(y.shape[1], _FEWEST_UNITS), _MOST_UNITS),
        batch_size=batch_size,
        learning_rate=_SPARSE_RATE if is_sparse(x) else _LEARNING_RATE * math.sqrt(growth),
        patience=_SHORT_PATIENCE if is_sparse(x) else max(_PATIENCE // growth, _SHORT_PATIENCE),
    )


def _penalties(x: Matrix, y: np.ndarray) -> list[str]:
    if x.shape[1] * y.shape[1] > _MOST_LINEAR_WEIGHTS:
        return []
    products = min(np.count_nonzero(stored_values(x)), math.prod(x.shape) / _DENSE_SPEED_UP)
    work = _work_a_step(float(products), x.shape[1], y)
    if work <= _MOST_WORK_A_STEP:
        return ["l1", "l2"]
    is_narrowed = network_width(x, y.shape[1]) < x.shape[1]
    return ["l1"] if is_narrowed and work <= _MOST_WORK_FOR_ONE else []


def _affords_kernel(x: Matrix, y: np.ndarray) -> bool:
    landmarks = min(len(y), MOST_LANDMARKS)
    entries = len(y) * landmarks
    work = _work_a_step(entries / _DENSE_SPEED_UP, landmarks, y)
    return not is_sparse(x) and entries <= _MOST_KERNEL_ENTRIES and work <= _MOST_WORK_A_STEP


def _work_a_step(products: float, width: int, y: np.ndarray) -> float:
    return (products + _WORK_AN_ENTRY * (len(y) + width)) * y.shape[1]


def _describe_missing(regressions: Sequence[str], num_heads: int) -> Iterator[str]:
    if "l1" not in regressions:
        yield "the linear models"
    elif "l2" not in regressions:
        yield "the linear model with an L2 penalty"
    if "rbf" not in regressions:
        yield "the kernel model"
    if num_heads:
        yield "the softmax GFM head" if num_heads == 1 else "both GFM heads"
