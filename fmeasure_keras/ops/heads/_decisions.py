"""From a model's output to the best label sets: what the exact decoders' layers compute."""

from dataclasses import dataclass

from keras import ops

from fmeasure_keras._backend import Tensor
from fmeasure_keras.ops._eager import run_checked
from fmeasure_keras.ops.decoding import allowed_sizes, search_gfm, search_lfp
from fmeasure_keras.ops.heads._forms import Form


@dataclass(frozen=True)
class Decoding:
    """Whatever shapes the graph of GFM or LFP on a model's output."""

    form: Form
    uses_joint: bool  # GFM, or else LFP
    zero_division: float
    limits: tuple[int, int | None] = (0, None)

    def best_sets(self, values: Tensor, beta: Tensor, name: str) -> dict[str, Tensor]:
        """Return `labels`, `expected_f` and `marginals`. Errors call the values by `name`."""
        beta = ops.convert_to_tensor(beta, "float32")
        return run_checked(_best_sets, values, beta, free_axes=[0], decoding=self, name=name)


def _best_sets(values: Tensor, beta: Tensor, *, decoding: Decoding, name: str) -> dict[str, Tensor]:
    joint, _, marginals = decoding.form.read(values, name)
    valid = ops.logical_not(ops.isnan(marginals[:, 0]))
    sizes = allowed_sizes(marginals.shape[1], *decoding.limits)
    zero_division = decoding.zero_division
    if decoding.uses_joint:
        empty_score = joint[:, -1, 0] * zero_division
        found = search_gfm(joint, marginals, empty_score, valid, beta, sizes=sizes, first_size=0)
    else:
        found = search_lfp(marginals, valid, beta, sizes=sizes, zero_division=zero_division)
    return {**found._asdict(), "marginals": marginals}
