"""The second stage: what it keeps, what it drops, and what it says."""

import keras
import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import f1_score

import fmeasure_keras as fk
from fmeasure_keras.contest._request import Request
from fmeasure_keras.contest._resampling import optimism_of_best, record_of
from fmeasure_keras.data.images._pipelines import augmented, image_batches
from fmeasure_keras.held_out._rows import Truth
from fmeasure_keras.inputs._recognition import rows_of
from fmeasure_keras.study._settings import Settings
from fmeasure_keras.study.recipes._training import Trainer


def tuned_on(train, validation, backbone, epochs, head="br", task="labels", **options):
    settings = Settings(backbone=backbone, fine_tune_epochs=epochs, **options)
    contest = Request().contest(task, train[1].shape[1])
    keras.utils.set_random_seed(0)
    trainer = Trainer(rows_of(*train), rows_of(*validation), settings, contest)
    return trainer.fit(head), trainer.backbone


def is_frozen(tagger, backbone):
    return all(map(np.array_equal, tagger.model.get_weights(), backbone.get_weights()))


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
    tagger, _ = tuned_on(halves(rng, 300, label_of), halves(rng, 200, label_of), backbone, 1)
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


@pytest.mark.slow
def test_on_real_weights_a_stage_that_helps_is_kept_and_one_that_harms_is_dropped(monkeypatch):
    try:
        backbone = fk.models.load_backbone("vgg16", image_size=32)
    except OSError:
        pytest.skip("VGG16's weights cannot be downloaded")
    digits = load_digits()
    x, y = np.repeat(digits.images[..., None] * 15, 3, axis=-1), np.eye(10)[digits.target]
    x, y = (rows[np.random.default_rng(0).permutation(len(y))] for rows in (x, y))
    train, validation, test = ((x[rows], y[rows]) for rows in np.s_[:400, 400:650, 650:1000])

    tagger, _ = tuned_on(train, validation, backbone, 3, "softmax", "classes")
    print(tagger.history, tagger.note)
    assert tagger.note.startswith("Fine-tuning softmax was kept")
    assert not tagger.history["fine_tuning"]["mirrored"]

    monkeypatch.setattr("fmeasure_keras.study.recipes._fine_tuning._PEAK_RATE", 0.01)
    frozen, own = tuned_on(train, validation, backbone, 1, "softmax", "classes")
    assert frozen.note.startswith("Fine-tuning softmax was dropped")
    assert is_frozen(frozen, own)
    ours, theirs = (
        f1_score(test[1].argmax(1), x.predict(rows_of(*test)).argmax(1), average="macro")
        for x in (tagger, frozen)
    )
    print(ours, theirs)
    assert ours > theirs + 0.015
