"""What each method does, in words for someone who has not read the papers."""

_HALF = "Cut each probability at 0.5"
_GLOBAL = "One tuned threshold"
_AVERAGE = "The mean of each row's best threshold"
_STACKED = "A predicted threshold for each row"

# By the keys of `select_decoder`'s rules and of `compare`'s methods.
PLAIN_NAMES = {
    "half": _HALF,
    "br": _HALF,
    "global": _GLOBAL,
    "br_glob": _GLOBAL,
    "average": _AVERAGE,
    "br_avg": _AVERAGE,
    "stacked": _STACKED,
    "br_stack": _STACKED,
    "global_cal": "One tuned threshold, on corrected probabilities",
    "per_label": "A tuned threshold for each label",
    "expected_cal": "Thresholds from expected F, on corrected probabilities",
    "expected_context": "Thresholds from expected F, using the other labels",
    "lfp": "Each row's best set of labels",
    "lfp_cal": "Each row's best set, on corrected probabilities",
    "lfp_context": "Each row's best set, using the other labels",
    "gfm_mr": "Each row's best set, with a softmax model of its size",
    "gfm_or": "Each row's best set, with an ordinal model of its size",
    "gfm_mix": "Each row's best set, from all the models together",
    "adaptive_uniform": "Training with the adaptive loss, uniform prior",
    "adaptive_gaussian": "Training with the adaptive loss, Gaussian prior",
}
