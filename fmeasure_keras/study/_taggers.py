"""Training the paper's networks on a user's arrays."""

from collections.abc import Sequence
from typing import Any

import keras

from fmeasure_keras._utils.arguments import check_choice, check_integer
from fmeasure_keras._utils.extras import require_tensorflow_graphs
from fmeasure_keras._utils.files import StrPath
from fmeasure_keras.contest._request import Request
from fmeasure_keras.inputs._recognition import are_alike, rows_of
from fmeasure_keras.models._placement import choose_placement
from fmeasure_keras.study._settings import Settings
from fmeasure_keras.study.recipes._networks import ADAPTIVE_HEADS, HEADS
from fmeasure_keras.study.recipes._training import Trainer


def train_taggers(
    x: Any,
    y: Any,
    *,
    validation_data: tuple[Any, Any],
    backbone: StrPath | keras.Model | None = None,
    image_size: int | None = None,
    heads: Sequence[str] = HEADS,
    fine_tune_epochs: int = 0,
    beta: float = 1.0,
    average: str = "auto",
    device: str = "auto",
    mixed_precision: bool = False,
    cache_dir: StrPath | None = None,
    verbose: bool = True,
) -> dict[str, keras.Model]:
    """Train multi-label models on images or features, one for each kind of output layer.

    The network is that of Decubber et al. (2018): a backbone, a layer that standardises its
    features, dropout 0.2, a dense layer of 128 ReLUs, and the output layer, or head. All heads
    train on one pass of frozen features, with Adam at 1e-3, until the validation loss has not
    improved for 5 epochs. Fine-tuning then trains each head's own copy of the backbone too, on
    shifted and perhaps mirrored images, and is kept if it raises the validation F.

    Args:
        x: Image paths `(n,)`, RGB pixels in [0, 255] `(n, height, width, 3)`, or features `(n, d)`,
            with NaN for a missing value.
        y: The labels, as 0 and 1, `(n, m)`.
        validation_data: `(x, y)` for early stopping.
        backbone: The network that turns images into features, which is never changed: `"vgg16"`, an
            `.h5` file of VGG16 weights, a keras-hub preset, or a `keras.Model` or `.keras` file
            that takes pixels in [0, 255]. `None` means VGG16. A table needs none.
        image_size: The side that images are resized to. `None` means the backbone's own, or 224.
        heads: Any of `"br"` (sigmoids), `"gfm_mr"` (`layers.GFMMultinomial`), `"gfm_or"`
            (`layers.GFMOrdinal`), and `"adaptive_uniform"` and `"adaptive_gaussian"`, which are
            sigmoids under `losses.AdaptiveBetaBCE` with that prior.
        fine_tune_epochs: The epochs of fine-tuning, of which the best is kept. 0 leaves the
            backbone frozen.
        beta: For the F that judges fine-tuning, how many times more recall matters than precision.
        average: Which F that is: `"samples"`, `"micro"`, `"macro"` or `"binary"`. `"auto"` is
            `"samples"` for several labels, and `"binary"` for one.
        device: `"auto"` for the first GPU if there is one, `"cpu"`, `"gpu"`, `"gpu:N"`, or `"all"`
            to split each batch of images among all GPUs.
        mixed_precision: Whether new hidden layers compute in float16, or on a CPU in bfloat16. A
            backbone that is a Keras model or file keeps its own precision.
        cache_dir: Where the features of image files are kept between runs. `None` means
            `fmeasure_keras` in `XDG_CACHE_HOME` or `~/.cache`.
        verbose: Whether to show progress on standard error.

    Returns:
        For each head, a model from images or features to probabilities, ready for `with_decoder`.

    Example:
        >>> x = np.random.normal(size=(200, 4))
        >>> y = x[:, :2] + np.random.normal(size=(200, 2)) > 0
        >>> held_out = (x[150:], y[150:])
        >>> models = fk.train_taggers(x[:150], y[:150], validation_data=held_out, heads=["br"])
        >>> models["br"].output_shape
        (None, 2)
    """
    require_tensorflow_graphs("`train_taggers`")
    heads = [heads] if isinstance(heads, str) else heads
    for head in heads:
        check_choice("heads", head, (*HEADS, *ADAPTIVE_HEADS))
    settings = Settings(
        backbone=backbone,
        image_size=image_size,
        fine_tune_epochs=check_integer("fine_tune_epochs", fine_tune_epochs, 0),
        placement=choose_placement(device, mixed_precision),
        cache_dir=cache_dir,
        verbose=verbose,
    )
    train = rows_of(x, y)
    validation = rows_of(*validation_data)
    if not are_alike(train, validation):
        raise ValueError("`validation_data` must have the labels of `y`, and inputs like `x`.")
    contest = Request(beta=beta, average=average).contest("labels", train.y.shape[1])
    with settings.placement.active():
        trainer = Trainer(train, validation, settings, contest)
        return {
            head: settings.placement.release(trainer.fit(head, len(heads) - number).model)
            for number, head in enumerate(heads, start=1)
        }
