"""Finding image files, and checking that they can be read."""

import functools
import hashlib
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from fmeasure_keras._utils.messages import Reporter, listing, option, stage, warn
from fmeasure_keras.data.images._decoding import FORMATS, PILLOW_FORMATS, decode_pixels

# Pictures that cannot be read, and so are named, where other files are passed over.
_OTHER_PICTURES = (
    ".heic",
    ".heif",
    ".jxl",
    ".dng",
    ".cr2",
    ".cr3",
    ".nef",
    ".arw",
    ".dcm",
    ".svg",
    ".psd",
    ".tga",
    ".exr",
)
_MOST_LISTED = 20
_CHUNK = 256


def other_pictures(names: Iterable[str]) -> dict[str, str]:
    """Return the files that are pictures in a format which is not read, with the reason."""
    reason = f"Convert such files to one of {FORMATS}"
    return {name: reason for name in names if name.lower().endswith(_OTHER_PICTURES)}


def is_image_name(name: str) -> bool:
    return name.lower().endswith(_image_suffixes())


@functools.cache
def _image_suffixes() -> tuple[str, ...]:
    from PIL import Image

    formats = Image.registered_extensions()
    return tuple(suffix for suffix, format in formats.items() if format in PILLOW_FORMATS)


def walk_files(folder: Path) -> Iterator[str]:
    """Yield the path within `folder` of each file, at any depth, in a fixed order."""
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
            if not name.startswith("."):
                yield (within / name).as_posix()


class ImageIndex:
    """Looks up the images of a folder by id."""

    def __init__(self, folder: Path, names: Sequence[str]) -> None:
        self._folder_name = folder.resolve().name
        self._by_path: dict[str, list[str]] = defaultdict(list)
        self._by_ending: dict[str, list[str]] = defaultdict(list)
        for relative in names:
            name = unicodedata.normalize("NFC", relative)
            path = str(folder / relative)
            for key in (name, name.rpartition(".")[0]):
                self._by_path[key].append(path)
                self._by_ending[key.rpartition("/")[2]].append(path)

    def matches(self, id_: str) -> list[str]:
        key = unicodedata.normalize("NFC", id_).replace("\\", "/").removeprefix("./")
        # The table may have been written from above the image folder.
        within = f"/{key}".partition(f"/{self._folder_name}/")[2]
        return self._by_path.get(key) or self._by_ending.get(key) or self._by_path.get(within, [])


def find_images(
    folder: Path, ids: Sequence[str], skip_bad: bool, verbose: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return each id's file, and a digest of its pixels, which is empty if it cannot be used.

    An id is a file's name or its path in `folder`, with or without the suffix.
    """
    folder = folder.expanduser()
    names = list(walk_files(folder))
    index, others = (
        ImageIndex(folder, [*filter(is_image_name, names)]),
        ImageIndex(folder, [*other_pictures(names)]),
    )
    paths = []
    for id_ in ids:
        matches = index.matches(id_) or others.matches(id_)[:1]
        if len(matches) > 1:
            raise ValueError(
                f"The id {id_!r} matches several images: {listing(matches)}. Give a folder with "
                "only one of them, or use paths within it, with their suffixes, as ids."
            )
        paths.append(matches[0] if matches else "")

    missing = [id_ for id_, path in zip(ids, paths, strict=True) if not path]
    if len(missing) == len(ids):
        raise FileNotFoundError(f"{folder} has no image file for any id: {listing(missing)}.")
    with stage(f"Checking {len(ids) - len(missing):,} images", verbose) as reporter:
        digests, unreadable = check_images([*filter(None, paths)], reporter)
    faults = [f"Ids with no image file: {listing(missing, _MOST_LISTED)}."] * bool(missing)
    report_bad(faults + describe_unreadable(unreadable), skip_bad)
    return np.array(paths), np.array([digests.get(path, "") for path in paths])


def check_images(
    paths: Sequence[str], reporter: Reporter | None = None
) -> tuple[dict[str, str], dict[str, str]]:
    """Return a digest of each file's pixels, and the reason for each file that gives none."""
    digests: dict[str, str] = {}
    unreadable = other_pictures(paths)

    def check(path: str) -> None:
        try:
            pixels = decode_pixels(Path(path).read_bytes())
            digests[path] = f"{pixels.shape}{hashlib.sha256(pixels.tobytes()).hexdigest()[:24]}"
        except (OSError, ValueError) as error:
            unreadable[path] = getattr(error, "strerror", None) or str(error)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for start in range(0, len(paths), _CHUNK):
            chunk = paths[start : start + _CHUNK]
            list(pool.map(check, [path for path in chunk if path not in unreadable]))
            if reporter:
                reporter.show(start + len(chunk), len(paths))
    return digests, dict(sorted(unreadable.items()))


def describe_unreadable(unreadable: Mapping[str, str]) -> list[str]:
    """Return a line for each reason, with its files."""
    by_reason = defaultdict(list)
    for path, reason in unreadable.items():
        # Pillow adds counts of bytes, which would give each file a line of its own.
        by_reason[reason.partition(" (")[0]].append(path)
    return [
        f"Cannot read {listing(paths, _MOST_LISTED)}. {reason}."
        for reason, paths in by_reason.items()
    ]


def report_bad(faults: Sequence[str], skip: bool) -> None:
    """List the images that cannot be used: in an error, or in a warning if they are skipped."""
    if faults and not skip:
        raise ValueError(
            "\n".join(faults) + f" To go on without them, set {option('skip_bad_images')}."
        )
    for fault in faults:
        warn(f"Skipped. {fault}")
