"""Finding image files, and checking that they can be read."""

import functools
import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath

import numpy as np

from fmeasure_keras._utils.messages import Reporter, listing, option, quoted, stage, warn
from fmeasure_keras.data.images._decoding import FORMATS, PILLOW_FORMATS, decode_pixels

# Of several files with one id, as in a set with JPEG and TIFF copies, these come first.
_PREFERRED_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif")
_MOST_LISTED = 20
_CHUNK = 256


def walk_images(folder: Path) -> Iterator[str]:
    """Yield the path within `folder` of each image, at any depth, in a fixed order."""
    return filter(is_image_name, _walk_files(folder))


def describe_other_files(folder: Path) -> str:
    """Name what `walk_images` passes over, by suffix, or return an empty string."""
    counts: Counter[str] = Counter()
    examples: dict[str, str] = {}
    for name in _walk_files(folder):
        if not is_image_name(name):
            suffix = PurePosixPath(name).suffix.lower()
            counts[suffix] += 1
            examples.setdefault(suffix, name)
    kinds = [
        quoted(examples[suffix]) + (f" and {count - 1:,} more like it" if count > 1 else "")
        for suffix, count in counts.most_common(_MOST_LISTED)
    ]
    if len(counts) > _MOST_LISTED:
        kinds.append(f"{len(counts) - _MOST_LISTED:,} more kinds")
    return f"Files passed over, as not named like {FORMATS}: {', '.join(kinds)}." if kinds else ""


def is_image_name(name: str) -> bool:
    return name.lower().endswith(_image_suffixes())


@functools.cache
def _image_suffixes() -> tuple[str, ...]:
    from PIL import Image

    formats = Image.registered_extensions()
    return tuple(suffix for suffix, format in formats.items() if format in PILLOW_FORMATS)


def _walk_files(folder: Path) -> Iterator[str]:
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
    """Return each id's file, and whether it can be used.

    An id is a file's name or its path in `folder`, with or without the suffix.
    """
    names = list(walk_images(folder))
    everything = ImageIndex(folder, names)
    preferred = ImageIndex(folder, [n for n in names if n.lower().endswith(_PREFERRED_SUFFIXES)])
    paths = []
    passed_over = []
    for id_ in ids:
        any_matches = everything.matches(id_)
        matches = preferred.matches(id_) or any_matches
        if len(matches) > 1:
            raise ValueError(
                f"The id {id_!r} matches several images: {listing(matches)}. "
                "Use paths within the image folder as ids."
            )
        paths.append(matches[0] if matches else "")
        passed_over += [path for path in any_matches if path not in matches]
    if passed_over:
        warn(
            "These images are passed over, since their ids match a JPEG, PNG, BMP or GIF "
            f"too: {listing(passed_over)}. To use them, give ids with their suffixes."
        )

    files = np.array(paths)
    usable = files != ""
    missing = np.array(ids)[~usable].tolist()
    # An id's image may be there, in another format.
    others = describe_other_files(folder) if missing else ""
    if not usable.any():
        problem = f"{folder} has no image file for any id: {listing(missing)}. {others}"
        raise FileNotFoundError(problem.strip())
    with stage(f"Checking {usable.sum():,} images", verbose) as reporter:
        unreadable = find_unreadable(files[usable], reporter)
    faults = describe_unreadable(unreadable)
    if missing:
        faults.insert(
            0, f"Ids with no image file: {listing(missing, _MOST_LISTED)}. {others}".strip()
        )
    report_bad(faults, skip_bad)
    return files, usable & ~np.isin(files, list(unreadable))


def find_unreadable(paths: np.ndarray, reporter: Reporter | None = None) -> dict[str, str]:
    """Return the files that give no pixels, each with the reason."""
    unreadable: dict[str, str] = {}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for start in range(0, len(paths), _CHUNK):
            chunk = paths[start : start + _CHUNK].tolist()
            reasons = zip(chunk, pool.map(_why_unreadable, chunk), strict=True)
            unreadable |= {path: reason for path, reason in reasons if reason}
            if reporter:
                reporter.show(start + len(chunk), len(paths))
    return unreadable


def _why_unreadable(path: str) -> str | None:
    try:
        decode_pixels(Path(path).read_bytes())
    except OSError as error:
        return error.strerror
    except ValueError as error:
        return str(error)
    return None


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
