"""The main job: train, compare, select and save."""

import os
from typing import Any

import keras

from fmeasure_keras._arguments import check_beta, check_integer
from fmeasure_keras._files import StrPath
from fmeasure_keras._version import __version__
from fmeasure_keras.data import _digits
from fmeasure_keras.models import _networks, with_decoder
from fmeasure_keras.study._methods import METHODS, describe_sets, evaluate, validate
from fmeasure_keras.study._progress import stage
from fmeasure_keras.study._results import choose_folder, write_results
from fmeasure_keras.study._splits import Splits, digit_splits, file_splits
from fmeasure_keras.study._training import Trainer

_REPORT_FORMAT = 1
_DIGIT_EPOCHS = 8


def compare(
    data: StrPath | None = None,
    *,
    images: StrPath | None = None,
    test: StrPath | None = None,
    backbone: StrPath | keras.Model | None = None,
    image_size: int | None = None,
    fine_tune_epochs: int = 0,
    beta: float = 1.0,
    seed: int = 0,
    out: StrPath | None = None,
    overwrite: bool = False,
    verbose: bool = True,
) -> dict[str, Any]:
    """Train three heads, score seven methods by instance-wise F, and save the best on validation.

    Test rows choose nothing. This calls `keras.utils.set_random_seed`.

    Args:
        data: A label table, with `images`, or a Mulan ARFF file. `None` composes images of
            handwritten digits, and trains a small CNN as their backbone.
        images: The folder that holds a table's images, at any depth.
        test: A file like `data` with the test rows. `None` holds out a fifth of `data`. A fifth of
            the remaining rows is for validation.
        backbone: As for `train_taggers`.
        image_size: As for `train_taggers`.
        fine_tune_epochs: As for `train_taggers`.
        beta: How many times more recall matters than precision.
        seed: Seeds the split and the training.
        out: The folder for `report.json`, `model.keras` and `saved_model/`. `None` takes the first
            free one of `fmeasure-run-1`, `fmeasure-run-2` and so on.
        overwrite: Whether an earlier run in `out` may be replaced.
        verbose: Whether to show progress on standard error.

    Returns:
        The report, as written to `report.json`.
    """
    beta, seed = check_beta(beta), check_integer("seed", seed, 0)
    folder = choose_folder(out, overwrite)
    if data is None and (images is not None or test is not None):
        raise ValueError("--images and --test need a data file to go with. Give it first.")
    keras.utils.set_random_seed(seed)
    splits = digit_splits(seed) if data is None else file_splits(data, images, test, seed)

    from_scratch = data is None and backbone is None
    source = _networks.small_cnn(_digits.SIDE) if from_scratch else backbone
    trainer = Trainer(
        splits.train, splits.validation, source, image_size, fine_tune_epochs, verbose
    )
    if from_scratch:
        trainer.fit_backbone(_DIGIT_EPOCHS)
    # A bad test image should stop the run now, not after the training.
    trainer.features(splits.test)
    taggers = {head: trainer.fit(head) for head in _networks.HEADS}
    on_validation = {head: trainer.predict(taggers[head], splits.validation) for head in taggers}
    on_test = {head: trainer.predict(taggers[head], splits.test) for head in taggers}

    decoders, methods = {}, {}
    with stage("Scoring the methods", verbose):
        for name, method in METHODS.items():
            decoders[name], score = validate(
                method, splits.validation.y, on_validation[method.head], beta
            )
            figures = evaluate(decoders[name], splits.test.y, on_test[method.head], beta)
            methods[name] = {"description": method.description, "validation": score, **figures}
    selected = max(methods, key=lambda name: methods[name]["validation"])

    report = {
        "format": _REPORT_FORMAT,
        "beta": beta,
        "selected": selected,
        "methods": methods,
        "data": _describe_data(splits),
        "training": {head: tagger.history for head, tagger in taggers.items()},
        "settings": {
            "data": _name(data),
            "images": _name(images),
            "test": _name(test),
            "backbone": _name(source) or ("vgg16" if splits.train.are_images else None),
            "image_size": image_size and int(image_size),
            "fine_tune_epochs": int(fine_tune_epochs),
            "seed": seed,
            "out": str(folder),
        },
        "versions": {"fmeasure_keras": __version__, "keras": keras.__version__},
    }
    model = taggers[METHODS[selected].head].model
    predictor = with_decoder(model, decoders[selected], label_names=splits.label_names)
    with stage("Saving the selected model", verbose):
        write_results(folder, predictor, report)
    return report


def _describe_data(splits: Splits) -> dict[str, Any]:
    parts = {"train": splits.train, "validation": splits.validation, "test": splits.test}
    return {
        **{name: {"rows": len(rows.y), **describe_sets(rows.y)} for name, rows in parts.items()},
        "label_names": splits.label_names,
        "feature_names": splits.feature_names,
    }


def _name(source: StrPath | keras.Model | None) -> str | None:
    if source is None:
        return None
    return source.name if isinstance(source, keras.Model) else os.fspath(source)
