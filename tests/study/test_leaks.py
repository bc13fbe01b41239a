"""`compare` tests on nothing that it trained on."""

import shutil

import numpy as np
import pandas as pd
import pytest

from fmeasure_keras.study._settings import Settings
from fmeasure_keras.study._splits import load_splits

from support import write_images

ROWS = np.arange(200)


def visits(**columns):
    """Each row's first feature is its number."""
    size = np.random.default_rng(0).random(200)
    frame = {"id": [f"v{row}" for row in ROWS], "row number": ROWS + 0.5, "size": size}
    return pd.DataFrame(frame | columns | {"target": ROWS % 3 == 0})


def rows_in_parts(data, test=None, **options):
    splits = load_splits(Settings(data=data, test=test, read_options=options))
    return [set(x.x[:, 0].astype(int)) for x in (splits.train, splits.validation, splits.test)]


@pytest.mark.parametrize("heading", ["patient_id", "StudyInstanceUID", "subject"])
def test_an_owners_rows_stay_together(heading):
    frame = visits(**{heading: [f"p{row // 5}" for row in ROWS]})
    owners = [{row // 5 for row in part} for part in rows_in_parts(frame)]
    assert sum(map(len, owners)) == 40
    owners = [{row // 5 for row in part} for part in rows_in_parts(frame, group_column="none")]
    assert sum(map(len, owners)) > 60


@pytest.mark.parametrize(
    "columns", [{"subject": ROWS % 4 + 2}, {"user_id": ROWS % 50, "item_id": ROWS // 2}]
)
def test_doubtful_owners_are_named(columns):
    with pytest.raises(ValueError, match=f"--group-column {next(iter(columns))}.*'none'"):
        rows_in_parts(visits(**columns))


@pytest.mark.parametrize(
    ("columns", "validation"),
    [
        ({"split": np.repeat(["train", "Test"], [160, 40])}, None),
        ({"usage": np.repeat(["train", "dev", "test"], [130, 30, 40])}, set(range(130, 160))),
        ({"is_valid": ROWS >= 160}, None),
        ({"is_train": ROWS < 160}, None),
        ({"fold": ROWS // 40}, None),
    ],
)
def test_a_files_own_split_is_kept(columns, validation):
    train, validated, test = rows_in_parts(visits(**columns))
    assert (train | validated, test) == (set(range(160)), set(range(160, 200)))
    assert validation in (None, validated)
    assert rows_in_parts(visits(**columns), ignore_columns=[*columns])[2] != test


def test_a_split_that_cannot_be_followed_is_refused():
    with pytest.raises(ValueError, match="--ignore-columns split"):
        rows_in_parts(visits(split=ROWS % 5))
    with pytest.raises(ValueError, match=r"share groups.*--group-column none"):
        rows_in_parts(visits(is_valid=ROWS % 5 == 0, patient_id=ROWS // 5))


def test_a_person_in_both_files_is_refused():
    frame = visits(patient_id=ROWS % 150 + 2)
    with pytest.raises(ValueError, match="share groups"):
        rows_in_parts(frame[:150], frame[150:])


def test_test_rows_are_never_trained_on():
    frame = visits()
    with pytest.raises(ValueError, match="shares rows with the training file, such as 'v140'"):
        rows_in_parts(frame[:150], frame[140:])
    renamed = frame[140:].assign(id=lambda x: "t" + x["id"])
    train, validation, test = rows_in_parts(frame[:150], renamed)
    assert (train | validation, test) == (set(range(140)), set(range(140, 200)))
    # Two files may only count their rows alike.
    assert len(rows_in_parts(frame[:150], frame[150:].assign(id=[*frame["id"][:50]]))[2]) == 50


def test_copies_of_an_image_stay_together(rng, tmp_path):
    write_images(tmp_path, rng, side=4)
    frame = pd.read_csv(tmp_path / "labels.csv", dtype=str)
    for path in list(tmp_path.glob("images/*/*.png")):
        shutil.copy(path, path.with_stem(f"{path.stem}_copy"))
    both = pd.concat([frame, frame.assign(id=frame["id"] + "_copy")], ignore_index=True)

    def originals(**files):
        splits = load_splits(Settings(**files, images=tmp_path / "images"))
        parts = (splits.train, splits.validation, splits.test)
        return [{path.removesuffix(".png").removesuffix("_copy") for path in x.x} for x in parts]

    assert sum(map(len, originals(data=both))) == 40
    assert sum(map(len, originals(data=both.assign(red=[0] * 40 + [1] * 40)))) == 40
    assert sum(map(len, originals(data=both[:70], test=both[70:]))) == 40
