"""From a model's output to the best label sets: what the exact decoders' layers compute."""

from keras import ops

from fmeasure_keras._backend import Tensor
from fmeasure_keras.ops._eager import run_checked
from fmeasure_keras.ops.decoding import allowed_sizes, search_gfm, search_lfp
from fmeasure_keras.ops.heads._forms import Form


def best_sets(
    values: Tensor,
    beta: Tensor,
    *,
    name: str,
    form: Form,
    uses_joint: bool,
    limits: tuple[int, int | None],
    zero_division: float,
) -> dict[str, Tensor]:
    """Return `labels`, `expected_f` and `marginals`, by GFM if it `uses_joint`, or else by LFP."""
    return run_checked(
        _best_sets,
        values,
        ops.convert_to_tensor(beta, "float32"),
        free_axes=[0],
        name=name,
        form=form,
        uses_joint=uses_joint,
        limits=limits,
        zero_division=zero_division,
    )


def _best_sets(
    values: Tensor,
    beta: Tensor,
    *,
    name: str,
    form: Form,
    uses_joint: bool,
    limits: tuple[int, int | None],
    zero_division: float,
) -> dict[str, Tensor]:
    joint, _, marginals = form.read(values, name)
    valid = ops.logical_not(ops.isnan(marginals[:, 0]))
    sizes = allowed_sizes(marginals.shape[1], *limits)
    if uses_joint:
        empty_score = joint[:, -1, 0] * zero_division
        found = search_gfm(joint, marginals, empty_score, valid, beta, sizes=sizes, first_size=0)
    else:
        found = search_lfp(marginals, valid, beta, sizes=sizes, zero_division=zero_division)
    return {**found._asdict(), "marginals": marginals}
