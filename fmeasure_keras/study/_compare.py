"""The main job: train, compare, select and save."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import keras

from fmeasure_keras._arguments import check_beta, check_choice, check_integer
from fmeasure_keras._files import StrPath
from fmeasure_keras._messages import listing
from fmeasure_keras._progress import stage, tell
from fmeasure_keras.data.synthetic import COMPOSED_SIDE
from fmeasure_keras.models import choose_placement, with_decoder
from fmeasure_keras.ops import Objective
from fmeasure_keras.report import RunFolder, draw_figures, run_folder, write_results
from fmeasure_keras.study._methods import Comparison, compare_methods, describe_sets
from fmeasure_keras.study._settings import Settings
from fmeasure_keras.study._splits import Splits, load_splits
from fmeasure_keras.study.recipes import RECIPES, Trained, Trainer, small_cnn

_MOST_LISTED = 10


def compare(
    data: StrPath | None = None,
    *,
    images: StrPath | None = None,
    test: StrPath | None = None,
    read_options: Mapping[str, Any] | None = None,
    skip_bad_images: bool = False,
    backbone: StrPath | keras.Model | None = None,
    image_size: int | None = None,
    fine_tune_epochs: int = 0,
    beta: float = 1.0,
    recipe: str = "paper",
    seed: int = 0,
    device: str = "auto",
    mixed_precision: bool = False,
    cache_dir: StrPath | None = None,
    out: StrPath | None = None,
    overwrite: bool = False,
    verbose: bool = True,
) -> dict[str, Any]:
    """Train taggers on your data, compare the ways to decide by their F, and save the best.

    The measure is the mean of each row's F, or binary F if there is one label. The best is chosen
    on validation rows, and test rows choose nothing. This calls `keras.utils.set_random_seed`.

    Args:
        data: Anything that `data.read_labels` reads, or a name such as `"tfds:voc/2007"`. `None`
            composes images of handwritten digits, and trains a small CNN as their backbone.
        images: The folder that holds the images, at any depth. Without it, the inputs are the
            features in `data`, or a VOC folder's `JPEGImages`.
        test: A file like `data` with the test rows. `None` takes VOC's or tfds's test split, or
            else holds out a fifth of `data`.
        read_options: Keyword arguments of `data.read_labels`, for both files.
        skip_bad_images: Whether to leave out missing and unreadable images, instead of raising.
        backbone: The network that turns images into features, which is never changed: `"vgg16"`, an
            `.h5` file of VGG16 weights, a keras-hub preset, or a `keras.Model` or `.keras` file
            that takes pixels in [0, 255]. `None` means VGG16. A table needs none.
        image_size: The side that images are resized to. `None` means the backbone's own, or 224.
        fine_tune_epochs: The most epochs for which the backbone is trained too, under the paper's
            recipe. 0 leaves it frozen.
        beta: How many times more recall matters than precision.
        recipe: `"paper"` follows Decubber et al., and validates on a fifth of the training rows.
            `"tuned"` averages several kinds of head over five folds, and validates out of fold.
        seed: Seeds the split and the training.
        device: `"auto"` for the first GPU if there is one, `"cpu"`, `"gpu"`, `"gpu:N"`, or `"all"`
            to split each batch of images among all GPUs.
        mixed_precision: Whether new hidden layers compute in float16, or on a CPU in bfloat16. A
            backbone that is a Keras model or file keeps its own precision.
        cache_dir: Where the features of image files are kept between runs. `None` means
            `fmeasure_keras` in `XDG_CACHE_HOME` or `~/.cache`.
        out: The folder for `report.json`, `model.keras`, `saved_model/` and `figures/`. `None`
            takes the first free one of `fmeasure-run-1`, `fmeasure-run-2` and so on.
        overwrite: Whether an earlier run's files in `out` may be replaced. No other file ever is.
        verbose: Whether to show progress on standard error.

    Returns:
        The report, as written to `report.json`.

    Example:
        >>> report = fk.compare("scene-train.arff", test="scene-test.arff", beta=2, out="run")
        >>> list(report["methods"])
        ['br', 'br_avg', 'br_glob', 'br_stack', 'lfp', 'gfm_mr', 'gfm_or']
        >>> predictor = keras.saving.load_model("run/model.keras")
    """
    beta = check_beta(beta)
    if check_choice("recipe", recipe, RECIPES) == "tuned" and fine_tune_epochs:
        raise ValueError(
            "The tuned recipe keeps the backbone frozen. Fine-tune with --recipe paper."
        )
    settings = Settings(
        data=data,
        images=images,
        test=test,
        read_options=read_options or {},
        skip_bad_images=skip_bad_images,
        backbone=backbone,
        image_size=image_size,
        fine_tune_epochs=check_integer("fine_tune_epochs", fine_tune_epochs, 0),
        recipe=recipe,
        seed=check_integer("seed", seed, 0),
        placement=choose_placement(device, mixed_precision),
        cache_dir=cache_dir,
        verbose=verbose,
    )
    with run_folder(out, overwrite) as folder:
        return _run(settings, beta, folder)


def _run(settings: Settings, beta: float, folder: RunFolder) -> dict[str, Any]:
    keras.utils.set_random_seed(settings.seed)
    splits = load_splits(settings)
    if splits.unseen_labels:
        listed = listing(splits.unseen_labels, _MOST_LISTED)
        tell(f"Test labels that training never saw, which count as misses: {listed}")
    num_labels = len(splits.label_names)
    objective = Objective.to_maximise(num_labels, beta)

    with settings.placement.active():
        is_from_scratch = settings.data is None and settings.backbone is None
        if is_from_scratch:
            settings = replace(settings, backbone=small_cnn(COMPOSED_SIDE))
        trainer = Trainer(splits.train, splits.validation, settings)
        if is_from_scratch:
            trainer.fit_backbone()
        trained = RECIPES[settings.recipe](trainer)
        comparison = compare_methods(trained, splits.test, objective, settings)
        predictor = with_decoder(
            trained.taggers[comparison.selected_head].model,
            comparison.decoders[comparison.selected],
            label_names=splits.label_names,
            feature_names=splits.feature_names,
        )

    report = _report(objective, comparison, splits, trained, settings, folder.path)
    y_test = splits.test.y[:, :num_labels]
    marginals = comparison.test_outputs["br"]
    draw = partial(draw_figures, report, y_test, marginals, comparison.decoders["br_stack"])
    with stage("Saving the selected model", settings.verbose):
        return write_results(folder, predictor, report, draw)


def _report(
    objective: Objective,
    comparison: Comparison,
    splits: Splits,
    trained: Trained,
    settings: Settings,
    out: Path,
) -> dict[str, Any]:
    parts = {
        "train": trained.y_train,
        "validation": trained.held_out["br"].labels,
        "test": splits.test.y,
    }
    return {
        "beta": objective.beta,
        "average": objective.average,
        "selected": comparison.selected,
        "methods": comparison.results,
        "data": {
            **{name: {"rows": len(y), **describe_sets(y)} for name, y in parts.items()},
            "label_names": splits.label_names,
            "feature_names": splits.feature_names,
            "unseen_labels": splits.unseen_labels,
            "skipped_ids": splits.skipped_ids,
        },
        "training": {head: tagger.history for head, tagger in trained.taggers.items()},
        "settings": settings.for_report(splits.train.kind, out),
    }
