"""Finding image files, and checking that they can be read."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from fmeasure_keras._backend import Tensor
from fmeasure_keras._progress import Reporter, stage, tell
from fmeasure_keras.data._decoding import MOST_PIXELS, image_decoder
from fmeasure_keras.data._text import listing, option

FORMATS = "JPEG, PNG, BMP or GIF"
_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif")
_MOST_LISTED = 20


def walk_images(folder: Path) -> Iterator[str]:
    """Yield the path within `folder` of each image, at any depth, in a fixed order."""
    if not folder.is_dir():
        raise NotADirectoryError(f"The image folder {folder} does not exist, or is not a folder.")
    visited = set()
    for parent, subfolders, files in os.walk(folder, followlinks=True):
        if (real := Path(parent).resolve()) in visited:
            subfolders.clear()
            continue
        visited.add(real)
        # Hidden entries, such as Jupyter's checkpoints and macOS's metadata, hold copies.
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        within = Path(parent).relative_to(folder)
        for name in sorted(files):
            if name.lower().endswith(_SUFFIXES) and not name.startswith("."):
                yield (within / name).as_posix()


def find_images(
    folder: Path, ids: Sequence[str], skip_bad: bool, verbose: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return each id's file, and whether it can be used.

    An id is a file's name or its path in `folder`, with or without the suffix.
    """
    by_path, by_ending = defaultdict(list), defaultdict(list)
    for relative in walk_images(folder):
        name = unicodedata.normalize("NFC", relative)
        for key in (name, name.rpartition(".")[0]):
            by_path[key].append(str(folder / relative))
            by_ending[key.rpartition("/")[2]].append(str(folder / relative))

    paths = []
    for id_ in ids:
        key = unicodedata.normalize("NFC", id_).replace("\\", "/").removeprefix("./")
        # The table may have been written from above the image folder.
        parts = key.split("/")
        tails = (
            "/".join(parts[start:])
            for start in range(1, len(parts))
            if parts[start - 1] == folder.resolve().name
        )
        matches = by_path.get(key) or by_ending.get(key) or by_path.get(next(tails, ""), [])
        if len(matches) > 1:
            raise ValueError(
                f"The id {id_!r} matches several images: {listing(matches)}. "
                "Use paths within the image folder as ids."
            )
        paths.append(matches[0] if matches else "")

    files = np.array(paths)
    usable = files != ""
    missing = np.array(ids)[~usable].tolist()
    if not usable.any():
        raise FileNotFoundError(f"{folder} has no {FORMATS} file for any id: {listing(missing)}.")
    with stage(f"Checking {usable.sum():,} images", verbose) as reporter:
        usable[usable] = are_readable(files[usable], reporter)
    report_bad(missing, files[~usable & (files != "")].tolist(), skip_bad)
    return files, usable


def are_readable(paths: Sequence[str] | np.ndarray, reporter: Reporter | None = None) -> np.ndarray:
    import tensorflow as tf

    decode = image_decoder((1, 1))

    @tf.autograph.experimental.do_not_convert
    def check(index: Tensor, path: Tensor) -> tuple[Tensor, Tensor]:
        return index, decode(tf.io.read_file(path))

    files = tf.data.Dataset.from_tensor_slices([os.fsencode(path) for path in paths]).enumerate()
    readable = np.zeros(len(paths), bool)
    for indices, _ in files.map(check, tf.data.AUTOTUNE).ignore_errors().batch(256):
        readable[indices.numpy()] = True
        if reporter:
            reporter.show(int(indices[-1]) + 1, len(paths))
    return readable


def report_bad(missing: Sequence[str], unreadable: Sequence[str], skip: bool) -> None:
    """List the images that cannot be used: in an error, or in a warning if they are skipped."""
    faults = {
        f"Ids with no {FORMATS} file": missing,
        f"Images that are corrupt, or above {MOST_PIXELS:,} pixels": unreadable,
    }
    lines = [
        f"{fault}: {listing(names, _MOST_LISTED)}." for fault, names in faults.items() if names
    ]
    if lines and not skip:
        raise ValueError(
            "\n".join(lines) + f" To go on without them, set {option('skip_bad_images')}."
        )
    for line in lines:
        tell(f"Skipped. {line}")
