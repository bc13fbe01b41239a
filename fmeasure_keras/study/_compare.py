"""The main job: train, compare, select and save."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Any

import keras

from fmeasure_keras._arguments import check_beta, check_choice, check_integer
from fmeasure_keras._files import StrPath
from fmeasure_keras._progress import stage, tell
from fmeasure_keras._version import __version__
from fmeasure_keras.data import _digits
from fmeasure_keras.data._text import listing
from fmeasure_keras.models import _networks
from fmeasure_keras.models._predictor import with_decoder
from fmeasure_keras.ops._fbeta import objective
from fmeasure_keras.study._methods import METHODS, describe_sets, score_methods
from fmeasure_keras.study._placement import choose_placement
from fmeasure_keras.study._recipes import RECIPES, Trained
from fmeasure_keras.study._results import draw_figures, write_results
from fmeasure_keras.study._run_folder import run_folder
from fmeasure_keras.study._splits import Splits, load_splits
from fmeasure_keras.study._training import Trainer

_REPORT_FORMAT = 1
_DIGIT_EPOCHS = 8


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
    """Train three heads, score each method by instance-wise F, and save the best on validation.

    With one label the measure is binary F. Test rows choose nothing. This calls
    `keras.utils.set_random_seed`.

    Args:
        data: Anything that `data.read_labels` reads, or a name such as `"tfds:voc/2007"`. `None`
            composes images of handwritten digits, and trains a small CNN as their backbone.
        images: The folder that holds the images, at any depth. Without it, the inputs are the
            features in `data`, or a VOC folder's `JPEGImages`.
        test: A file like `data` with the test rows. `None` takes VOC's or tfds's test split, or
            else holds out a fifth of `data`.
        read_options: Keyword arguments of `data.read_labels`, for both files.
        skip_bad_images: Whether to leave out missing and unreadable images, instead of raising.
        backbone: As for `train_taggers`.
        image_size: As for `train_taggers`.
        fine_tune_epochs: As for `train_taggers`. Only for the paper's recipe.
        beta: How many times more recall matters than precision.
        recipe: `"paper"` follows Decubber et al., and validates on a fifth of the training rows.
            `"tuned"` averages several kinds of head over five folds, and validates out of fold.
        seed: Seeds the split and the training.
        device: As for `train_taggers`.
        mixed_precision: As for `train_taggers`.
        cache_dir: As for `train_taggers`.
        out: The folder for `report.json`, `model.keras`, `saved_model/` and `figures/`. `None`
            takes the first free one of `fmeasure-run-1`, `fmeasure-run-2` and so on.
        overwrite: Whether an earlier run's files in `out` may be replaced. No other file ever is.
        verbose: Whether to show progress on standard error.

    Returns:
        The report, as written to `report.json`.
    """
    beta, seed = check_beta(beta), check_integer("seed", seed, 0)
    if check_choice("recipe", recipe, RECIPES) == "tuned" and fine_tune_epochs:
        raise ValueError(
            "The tuned recipe keeps the backbone frozen. Fine-tune with --recipe paper."
        )
    placement = choose_placement(device, mixed_precision)
    with run_folder(out, overwrite) as folder:
        keras.utils.set_random_seed(seed)
        splits = load_splits(data, images, test, seed, read_options, skip_bad_images, verbose)
        if unseen := splits.unseen_labels:
            listed = listing(unseen, 10)
            tell(f"Test labels that training never saw, which count as misses: {listed}")

        with placement.active():
            from_scratch = data is None and backbone is None
            source = _networks.small_cnn(_digits.SIDE) if from_scratch else backbone
            trainer = Trainer(
                splits.train,
                splits.validation,
                source,
                image_size,
                fine_tune_epochs,
                placement,
                cache_dir,
                verbose,
            )
            if from_scratch:
                trainer.fit_backbone(_DIGIT_EPOCHS)
            trained = RECIPES[recipe](trainer, splits, seed, verbose)
            with stage("Scoring the methods", verbose):
                selected, decoders, methods = score_methods(
                    METHODS[recipe], trained, splits.test.y, beta, seed
                )
            predictor = with_decoder(
                trained.heads[METHODS[recipe][selected].head].model,
                decoders[selected],
                label_names=splits.label_names,
                feature_names=splits.feature_names,
            )

        report = {
            "format": _REPORT_FORMAT,
            "beta": beta,
            "average": objective("auto", len(splits.label_names)),
            "selected": selected,
            "methods": methods,
            "data": _describe_data(splits, trained),
            "training": {name: head.history for name, head in trained.heads.items()},
            "settings": {
                "data": _name(data),
                "images": _name(images),
                "test": _name(test),
                "backbone": _name(source) or ("vgg16" if splits.train.are_images else None),
                "image_size": image_size and int(image_size),
                "fine_tune_epochs": int(fine_tune_epochs),
                "recipe": recipe,
                "seed": seed,
                "devices": list(placement.devices),
                "dtype_policy": placement.policy,
                "out": str(folder.path),
            },
            "versions": {"fmeasure_keras": __version__, "keras": keras.__version__},
        }
        with stage("Saving the selected model", verbose):
            y_test = splits.test.y[:, : len(splits.label_names)]
            marginals = trained.heads["br"].on_test
            draw = partial(draw_figures, report, y_test, marginals, decoders["br_stack"])
            return write_results(folder, predictor, report, draw)


def _describe_data(splits: Splits, trained: Trained) -> dict[str, Any]:
    parts = {"train": trained.y_train, "validation": trained.y_validation, "test": splits.test.y}
    return {
        **{name: {"rows": len(y), **describe_sets(y)} for name, y in parts.items()},
        "label_names": splits.label_names,
        "feature_names": splits.feature_names,
        "unseen_labels": splits.unseen_labels,
        "skipped_ids": splits.skipped_ids,
    }


def _name(source: StrPath | keras.Model | None) -> str | None:
    if source is None:
        return None
    return source.name if isinstance(source, keras.Model) else os.fspath(source)
