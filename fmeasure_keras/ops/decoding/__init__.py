"""From probabilities to label sets: GFM and LFP."""

from fmeasure_keras.ops.decoding._gfm import (
    are_marginals as are_marginals,
    gfm as gfm,
    joint_marginals as joint_marginals,
    search_gfm as search_gfm,
)
from fmeasure_keras.ops.decoding._lfp import best_masks as best_masks, lfp as lfp
from fmeasure_keras.ops.decoding._lfp_search import search_lfp as search_lfp
from fmeasure_keras.ops.decoding._search import allowed_sizes as allowed_sizes
