"""Decision rules: the catalogue, fitting them on held-out rows, and the evidence for each."""

from fmeasure_keras.rules._calibrating import (
    calibrate as calibrate,
    calibrate_in_context as calibrate_in_context,
)
from fmeasure_keras.rules._catalogue import RULES as RULES, Rule as Rule
from fmeasure_keras.rules._contest import (
    Contest as Contest,
    Entrant as Entrant,
    winner_of as winner_of,
)
from fmeasure_keras.rules._held_out import (
    HeldOut as HeldOut,
    Truth as Truth,
    decide as decide,
    decode as decode,
)
from fmeasure_keras.rules._reading import (
    read_held_out as read_held_out,
    read_unlabelled as read_unlabelled,
)
from fmeasure_keras.rules._report import (
    LabelScore as LabelScore,
    Report as Report,
    label_scores as label_scores,
    notes_on as notes_on,
    percentages as percentages,
)
from fmeasure_keras.rules._scan import (
    score_curve as score_curve,
    shared_threshold as shared_threshold,
)
from fmeasure_keras.rules._selection import (
    Selection as Selection,
    check_enough_rows as check_enough_rows,
    select_decoder as select_decoder,
    select_rule as select_rule,
)
from fmeasure_keras.rules._standings import (
    RuleScore as RuleScore,
    Standings as Standings,
    record_of as record_of,
)
from fmeasure_keras.rules._tasks import LABELS as LABELS, Task as Task
from fmeasure_keras.rules._thresholds import (
    SHRINKAGE as SHRINKAGE,
    average_threshold as average_threshold,
    expected_f_thresholds as expected_f_thresholds,
    global_threshold as global_threshold,
    label_thresholds as label_thresholds,
    row_thresholds as row_thresholds,
    stacked_threshold as stacked_threshold,
)
