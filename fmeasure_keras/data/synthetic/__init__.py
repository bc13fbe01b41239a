"""Data that needs no download."""

from fmeasure_keras.data.synthetic._digits import (
    COMPOSED_SIDE as COMPOSED_SIDE,
    DIGIT_NAMES as DIGIT_NAMES,
    compose_digits as compose_digits,
)
from fmeasure_keras.data.synthetic._simulations import (
    simulate_pressure_vessels as simulate_pressure_vessels,
    simulate_tanks as simulate_tanks,
)
