"""The main job: train, compare, select and save."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from fmeasure_keras._utils.arguments import check_choice, check_integer
from fmeasure_keras._utils.extras import require_tensorflow_graphs
from fmeasure_keras._utils.files import StrPath
from fmeasure_keras._utils.messages import listing, option, stage, tell
from fmeasure_keras.contest._contest import Contest
from fmeasure_keras.contest._request import Request
from fmeasure_keras.data import Labels
from fmeasure_keras.data.digits import COMPOSED_SIDE
from fmeasure_keras.models._onnx import check_onnx_export, require_onnx
from fmeasure_keras.models._placement import choose_placement
from fmeasure_keras.models._predictor import with_decoder
from fmeasure_keras.ops._ignored import Ignored
from fmeasure_keras.ops._objective import ZeroDivision
from fmeasure_keras.ops._tasks import ROW_TASKS
from fmeasure_keras.rules._floors import Floor, Minimum
from fmeasure_keras.runs._folder import RunFolder, run_folder
from fmeasure_keras.runs._results import DisplayedReport, write_results
from fmeasure_keras.study._findings import (
    fields_of,
    material_of,
    page_of,
    predictions_of,
    report_of,
)
from fmeasure_keras.study._memory import check_room_for_gfm
from fmeasure_keras.study._methods import compare_methods, heads_for, with_kept_floor
from fmeasure_keras.study._settings import Settings
from fmeasure_keras.study._splits import Splits, load_splits, with_rows_for_a_floor
from fmeasure_keras.study.recipes._networks import small_cnn
from fmeasure_keras.study.recipes._recipes import RECIPES, judged_on
from fmeasure_keras.study.recipes._training import Trainer

_MOST_LISTED = 10


def compare(
    data: StrPath | Labels | Any = None,
    *,
    images: StrPath | None = None,
    test: StrPath | Labels | Any = None,
    positive_label: str | int | None = None,
    group_column: str | int | None = None,
    text_column: str | int | None = None,
    encoding: str | None = None,
    read_options: Mapping[str, Any] | None = None,
    skip_bad_images: bool = False,
    allow_new_categories: bool = False,
    backbone: StrPath | keras.Model | None = None,
    image_size: int | None = None,
    fine_tune_epochs: int = 0,
    task: str = "auto",
    beta: float = 1.0,
    average: str = "auto",
    zero_division: ZeroDivision = "auto",
    min_precision: Minimum = None,
    min_recall: Minimum = None,
    confidence: float = 0.9,
    max_labels: int | None = None,
    ignore_classes: Iterable[int | str] = (),
    recipe: str = "paper",
    seed: int = 0,
    device: str = "auto",
    mixed_precision: bool = False,
    cache_dir: StrPath | None = None,
    out: StrPath | None = None,
    onnx: bool = False,
    overwrite: bool = False,
    verbose: bool = True,
) -> DisplayedReport:
    """Train taggers on your data, compare the ways to decide by their F, and save the best.

    The best is chosen on validation rows, and test rows choose nothing. This calls
    `keras.utils.set_random_seed`.

    Args:
        data: Anything that `data.read_labels` reads, a DataFrame among them; its result; or a name
            such as `"tfds:voc/2007"`. `None` composes images of handwritten digits, and trains a
            small CNN as their backbone.
        images: The folder that holds the images, at any depth. Without it, the inputs are the
            features or the text in `data`, or a VOC folder's `JPEGImages`.
        test: The test rows, in a form like `data`. `None` takes the split that `data` has, in a
            column or as VOC and tfds do, or else holds out a fifth of it.
        positive_label: The class to detect, such as `sick` in a column of `sick` and `well`.
        group_column: The column that says which rows belong together, such as one patient's. A
            group stays on one side of every split, and is resampled whole. `None` takes a column
            such as `patient_id` whose values repeat, and `"none"` takes no column.
        text_column: The column of text to learn from, if that is not clear. The model then takes
            raw strings, and no features.
        encoding: The encoding of any file that is not Unicode, such as `"cp1251"` or `"gbk"`.
        read_options: Keyword arguments of `data.read_labels`, for both files.
        skip_bad_images: Whether to leave out missing and unreadable images, instead of raising.
        allow_new_categories: Whether to accept values that a column of categories never had in
            training. They then match no category. Otherwise they are refused as likely typos.
        backbone: The network that turns images into features, which is never changed: `"vgg16"`, an
            `.h5` file of VGG16 weights, a keras-hub preset, or a `keras.Model` or `.keras` file
            that takes pixels in [0, 255]. `None` means VGG16. For text, a keras-hub encoder
            or a model of strings, and `None` means TF-IDF. Features need none.
        image_size: The side that images are resized to. `None` means the backbone's own, or 224.
        fine_tune_epochs: The epochs for which the backbone is trained too, under the paper's
            recipe. The epoch with the highest validation F is kept, if it beats the frozen network.
        task: `"classes"` reads a column of classes, and trains softmax models that give exactly one
            a row. `"labels"` gives a row any number. `"auto"` means classes if every training row
            has exactly one label.
        beta: How many times more recall matters than precision.
        average: Which F to raise: `"samples"` is the mean of each row's F; `"micro"` pools all
            entries; `"macro"` is the mean of each label's or class's F, and for classes
            `"weighted"` weights that by their sizes; `"binary"` is the F of a single label.
            `"auto"` is `"macro"` for classes, `"binary"` for one label, and otherwise `"samples"`.
        zero_division: F where nothing is true and nothing is predicted, 0 or 1. `"auto"` is 1 for
            the mean of each row's or mask's F, and 0 for every other average.
        min_precision: The lowest precision that you can accept on new rows. The rule then aims for
            the most recall at that precision, in place of the highest F. The floor holds for all
            labels together with the average `"micro"`, and for each with `"macro"`. To give each
            label its own, pass a dict by name, or a list in the order of the scores.
        min_recall: The lowest recall that you can accept, likewise, with the most precision.
        confidence: How sure you need to be that the floor holds on rows like the held-out ones.
        max_labels: The most labels that a row may get. `None` means no limit.
        ignore_classes: For one class a row, the classes to leave out of F, such as "no relation".
        recipe: `"paper"` follows Decubber et al., and validates on a fifth of the training rows.
            `"tuned"` averages several kinds of head over five folds, and validates out of fold.
        seed: Seeds the split and the training.
        device: `"auto"` for the first GPU if there is one, `"cpu"`, `"gpu"`, `"gpu:N"`, or `"all"`
            to split each batch of images among all GPUs.
        mixed_precision: Whether new hidden layers compute in float16, or on a CPU in bfloat16. A
            backbone that is a Keras model or file keeps its own precision.
        cache_dir: Where a backbone's features are kept between runs. `None` means
            `fmeasure_keras` in `XDG_CACHE_HOME` or `~/.cache`.
        out: The folder for the model, `report.html` and the other results. `None` takes the first
            free one of `fmeasure-run-1`, `fmeasure-run-2` and so on.
        onnx: Whether to write `model.onnx` too. That is refused for text, and with
            `mixed_precision`.
        overwrite: Whether an earlier run's files in `out` may be replaced. No other file ever is.
        verbose: Whether to show progress on standard error.

    Returns:
        The report, as written to `report.json`. A notebook shows it as `report.html`, and its
        attribute `folder` says where the files are.

    Example:
        >>> report = fk.compare("scene-train.arff", test="scene-test.arff", beta=2, out="run")
        >>> report["selected"] in report["methods"]
        True
        >>> predictor = keras.saving.load_model("run/model.keras")
    """
    require_tensorflow_graphs("`compare`")
    if onnx and mixed_precision:
        raise ValueError(
            f"A model that computes in 16 bits cannot be written for ONNX Runtime. Leave out "
            f"{option('mixed_precision')} or {option('onnx')}."
        )
    if onnx:
        require_onnx()
    is_multiclass = check_choice("task", task, ("auto", *ROW_TASKS)) == "classes"
    request = Request(
        task=task,
        beta=beta,
        average=average,
        zero_division=zero_division,
        floor=Floor.checked(min_precision, min_recall, confidence),
        max_labels=max_labels,
        ignored=Ignored.checked(ignore_classes),
        seed=seed,
    )
    is_multiclass = is_multiclass or bool(request.ignored.classes)
    request.check_for("classes" if is_multiclass or average == "weighted" else "labels")
    shortcuts = {
        "encoding": encoding,
        "positive_label": positive_label,
        "group_column": group_column,
        "text_column": text_column,
    }
    if check_choice("recipe", recipe, RECIPES) == "tuned" and fine_tune_epochs:
        raise ValueError(
            "The tuned recipe keeps the backbone frozen. Fine-tune with --recipe paper."
        )
    settings = Settings(
        data=data,
        images=images,
        test=test,
        read_options={
            **(read_options or {}),
            **{k: x for k, x in shortcuts.items() if x is not None},
        },
        is_multiclass=is_multiclass,
        needs_one_f=request.leaves_f_open,
        skip_bad_images=skip_bad_images,
        allow_new_categories=allow_new_categories,
        backbone=backbone,
        image_size=image_size,
        fine_tune_epochs=check_integer("fine_tune_epochs", fine_tune_epochs, 0),
        recipe=recipe,
        seed=check_integer("seed", seed, 0),
        placement=choose_placement(device, mixed_precision),
        cache_dir=cache_dir,
        verbose=verbose,
    )
    with run_folder(out, overwrite, onnx) as folder:
        return _run(settings, request, folder)


def _run(settings: Settings, request: Request, folder: RunFolder) -> DisplayedReport:
    keras.utils.set_random_seed(settings.seed)
    splits = load_splits(settings)
    if splits.unseen_labels:
        listed = listing(splits.unseen_labels, _MOST_LISTED)
        tell(f"Test labels that training never saw, which count as misses: {listed}")
    contest = _contest_for(request, splits)
    objective = contest.objective
    if request.floor:
        splits = with_rows_for_a_floor(splits, settings.seed)
    if settings.recipe == "paper" and objective.is_instance_wise:
        check_room_for_gfm(splits.train.y, len(splits.validation.y) + len(splits.test.y))

    with settings.placement.active():
        is_from_scratch = settings.data is None and settings.backbone is None
        if is_from_scratch:
            settings = replace(settings, backbone=small_cnn(COMPOSED_SIDE))
        trainer = Trainer(splits.train, splits.validation, settings, contest)
        if folder.has_onnx:
            check_onnx_export(trainer.backbone)
        if is_from_scratch:
            trainer.fit_backbone()
        trained = RECIPES[settings.recipe](trainer, heads_for(contest))
        if splits.for_floor:
            trained = judged_on(trained, splits.for_floor, splits.is_copy is not None)
        comparison = compare_methods(trained, splits.test, contest, settings.verbose)
        comparison = with_kept_floor(comparison, trained, splits.label_names)
        predictor = with_decoder(
            trained.taggers[comparison.selected_head].model,
            comparison.decoders[comparison.selected],
            label_names=splits.label_names,
            feature_names=splits.feature_names,
        )

    predictions = predictions_of(comparison, splits)
    material = material_of(comparison, trained, predictions)
    options = settings.for_report(trainer.kind, trainer.backbone)
    weights = options["backbone_weights"]
    on_backbone = [f"The backbone is VGG16, with {weights}."] if weights else []
    on_stages = [tagger.note for tagger in trained.taggers.values() if tagger.note]
    notes = [*trained.left_out, *on_stages, *on_backbone]
    report = report_of(comparison, predictions, splits, notes)
    fields = fields_of(report, comparison, splits, trained) | {"settings": options}
    page = page_of(report, fields, comparison, material, trained)
    saving = f"Saving {comparison.selected}, the selected method, and its report in {folder.path}"
    with stage(saving, settings.verbose):
        return write_results(
            folder, predictor, fields, page, splits.validation.x, material, splits.flags
        )


def _contest_for(request: Request, splits: Splits) -> Contest:
    num_labels = len(splits.label_names)
    y = np.concatenate([splits.train.y, splits.validation.y])
    contest = request.contest(request.task_to_train(y), num_labels, splits.label_names)
    return contest._replace(objective=contest.objective.simplest_for(num_labels))
