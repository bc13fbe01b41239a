"""Decision rules: the catalogue, fitting them on held-out rows, and the evidence for each."""

from fmeasure_keras.rules._calibration import calibration_of as calibration_of
from fmeasure_keras.rules._catalogue import RULES as RULES
from fmeasure_keras.rules._evidence import (
    Entrant as Entrant,
    bootstrap as bootstrap,
    run_contest as run_contest,
    score_of as score_of,
)
from fmeasure_keras.rules._held_out import (
    HeldOut as HeldOut,
    deal_folds as deal_folds,
    decide as decide,
)
from fmeasure_keras.rules._report import Report as Report, RuleScore as RuleScore
from fmeasure_keras.rules._rule import Rule as Rule
from fmeasure_keras.rules._scan import (
    score_curve as score_curve,
    shared_threshold as shared_threshold,
)
from fmeasure_keras.rules._selection import (
    Selection as Selection,
    check_enough_rows as check_enough_rows,
    select_decoder as select_decoder,
)
from fmeasure_keras.rules._thresholds import (
    average_threshold as average_threshold,
    global_threshold as global_threshold,
    label_thresholds as label_thresholds,
    row_thresholds as row_thresholds,
    stacked_threshold as stacked_threshold,
)
