"""From probabilities to label sets: GFM, LFP, thresholds and calibration."""

from fmeasure_keras.ops.decoding._calibration import (
    CONTEXT_TERMS as CONTEXT_TERMS,
    calibration_features as calibration_features,
    context_features as context_features,
    in_context as in_context,
    shared_logits as shared_logits,
)
from fmeasure_keras.ops.decoding._gfm import gfm as gfm
from fmeasure_keras.ops.decoding._gfm_search import (
    are_marginals as are_marginals,
    joint_marginals as joint_marginals,
    search_gfm as search_gfm,
)
from fmeasure_keras.ops.decoding._lfp import best_masks as best_masks, lfp as lfp
from fmeasure_keras.ops.decoding._lfp_search import search_lfp as search_lfp
from fmeasure_keras.ops.decoding._search import allowed_sizes as allowed_sizes
from fmeasure_keras.ops.decoding._threshold import (
    above_threshold as above_threshold,
)
