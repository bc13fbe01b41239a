"""The second stage: what it keeps, what it drops, and what it says."""

from pathlib import Path

import keras
import numpy as np
import pytest

import fmeasure_keras as fk
from fmeasure_keras.contest._request import Request
from fmeasure_keras.contest._resampling import optimism_of_best, record_of
from fmeasure_keras.data.images._pipelines import augmented, image_batches
from fmeasure_keras.held_out._rows import Truth

from support import fine_tuned, write_images


def halves(rng, count, label_of):
    """Images whose two halves each have a brightness, and a label that follows from those."""
    sides = rng.random((count, 2))
    pixels = np.broadcast_to(255 * sides[:, None, :, None].repeat(2, axis=2), (count, 4, 4, 3))
    return pixels.astype("float32"), label_of(*sides.T)[:, None] + rng.normal(
        0, 0.1, (count, 1)
    ) > 0


@pytest.mark.parametrize(
    ("label_of", "is_mirrored"), [(lambda a, b: a + b - 1, True), (lambda a, b: a - b, False)]
)
def test_images_are_mirrored_only_if_that_keeps_their_labels(
    label_of, is_mirrored, few_epochs, rng
):
    backbone = keras.Sequential([keras.Input((4, 4, 3)), keras.layers.Flatten()])
    tagger, _ = fine_tuned(halves(rng, 300, label_of), halves(rng, 200, label_of), backbone, 1)
    assert tagger.history["fine_tuning"]["mirrored"] == is_mirrored


@pytest.mark.backend
@pytest.mark.parametrize("may_mirror", [False, True])
def test_augmentation_moves_a_pixel_by_a_tenth_at_most(may_mirror):
    keras.utils.set_random_seed(0)
    images = np.zeros((200, 20, 20, 3), "float32")
    images[:, 8, 5] = 1
    batches = augmented(image_batches(images, np.arange(200), None, 50), may_mirror)
    first, second = (
        [*map(np.concatenate, zip(*batches.as_numpy_iterator(), strict=True))] for _ in "12"
    )
    _, rows, columns = np.nonzero(first[0][..., 0])
    assert {*rows} == {*range(6, 11)}
    assert {*columns} == {*range(3, 8), *(range(12, 17) if may_mirror else ())}
    np.testing.assert_array_equal(first[1], np.arange(200))
    assert not np.array_equal(first[0], second[0])


def test_the_optimism_of_the_best_of_equal_models_is_what_simulation_gives(rng):
    contest, y = Request().contest("labels", 1), rng.random((400, 1)) < 0.5
    truth = Truth(labels=y)

    def records():
        counts = (truth.count(y ^ (rng.random(y.shape) < 0.2)) for _ in range(5))
        return {
            str(i): record_of(contest.task, truth, x, contest.objective)
            for i, x in enumerate(counts)
        }

    draws = [records() for _ in range(30)]
    scores = np.array([[x.score for x in draw.values()] for draw in draws])
    estimates = [optimism_of_best(draw, truth, contest.objective, 0) for draw in draws]
    assert np.mean(estimates) == pytest.approx(scores.max(axis=1).mean() - scores.mean(), rel=0.4)


@pytest.mark.backend
def test_a_tuned_classifier_is_saved_and_its_validation_scores_lose_their_optimism(
    few_epochs, fine_tuning_kept, no_saved_model, rng, tmp_path
):
    pixels, y = write_images(tmp_path, rng, count=100, side=4)
    classes = "".join(f"{row:03},{'abc'[y[row, :2].sum()]}\n" for row in range(100))
    Path("classes.csv").write_text(f"id,label\n{classes}")
    backbone = keras.Sequential([keras.Input((4, 4, 3)), keras.layers.Conv2D(8, 1)])
    options = {"images": tmp_path / "images", "backbone": backbone, "fine_tune_epochs": 2}
    report = fk.compare("classes.csv", **options, out="run")

    details = report["training"]["softmax"]["fine_tuning"]
    assert details["best_epoch"] == 1 + np.argmax(details["validation_fbeta"][1:])
    best = max(details["validation_fbeta"][1:])
    # The fixture makes the optimism -1.
    assert report["methods"]["argmax"]["validation"] == pytest.approx(best + 1)
    assert "Fine-tuning softmax was kept" in " ".join(report["notes"])
    model = keras.saving.load_model("run/model.keras")
    assert not np.array_equal(model.get_weights()[0], backbone.get_weights()[0])
    np.testing.assert_array_equal(*(model.predict(pixels, verbose=0)["marginals"] for _ in "12"))
