"""The GFM heads' distributions and likelihoods, and reading any model's output."""

from fmeasure_keras.ops.heads._decisions import Decoding as Decoding
from fmeasure_keras.ops.heads._distributions import (
    proportional_odds as proportional_odds,
    row_softmax as row_softmax,
    with_presence as with_presence,
)
from fmeasure_keras.ops.heads._forms import ONE_CLASS_SOFTMAX as ONE_CLASS_SOFTMAX, Form as Form
from fmeasure_keras.ops.heads._independent import independent_joint as independent_joint
from fmeasure_keras.ops.heads._likelihoods import (
    NO_UNKNOWN_ADVICE as NO_UNKNOWN_ADVICE,
    cross_entropies as cross_entropies,
    true_classes as true_classes,
    truncated_cross_entropies as truncated_cross_entropies,
)
from fmeasure_keras.ops.heads._outputs import (
    Output as Output,
    OutputKind as OutputKind,
    count_labels as count_labels,
    output_kind as output_kind,
    read_head as read_head,
    read_output as read_output,
)
