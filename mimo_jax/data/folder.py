"""A folder for each class, directly or under train/, val/ and test/."""

import unicodedata
from pathlib import Path

import numpy as np

from mimo_jax.data import images, own
from mimo_jax.data.splits import Dataset, Split
from mimo_jax.errors import UsageError
from mimo_jax.io import console

_SPLIT_NAMES = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


def load(root: Path, size: int) -> Dataset:
    """Resized to `size`, with the classes in sorted order."""
    if not root.is_dir():
        raise UsageError(f"data.dir={root} is not a folder.")
    listed = {name: _by_class(folder) for name, folder in _split_folders(root).items()}
    if not listed["train"]:
        raise UsageError(f"{root} has no images in class folders, as in {root}/cat/1.jpg.")
    classes = sorted(listed["train"])
    rows = {name: _labelled(name, found, classes) for name, found in listed.items() if found}
    pixels = own.blank_images(sum(map(len, rows.values())), size)
    _read_into(pixels, [path for pairs in rows.values() for path, _ in pairs])
    parts = np.split(pixels, np.cumsum([len(pairs) for pairs in rows.values()])[:-1])
    splits = {
        name: Split(part, np.array([label for _, label in pairs], np.int32))
        for (name, pairs), part in zip(rows.items(), parts, strict=True)
    }
    return own.dataset(splits, classes)


def _subfolders(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if p.is_dir() and not images.is_litter(p.name))


def _split_folders(root: Path) -> dict[str, Path]:
    """`train` is also a kind of vehicle, so it is a split only if it holds folders."""
    found: dict[str, Path] = {}
    for folder in _subfolders(root):
        name = _SPLIT_NAMES.get(folder.name.lower())
        if name and _subfolders(folder) and found.setdefault(name, folder) != folder:
            raise UsageError(f"Both {found[name]} and {folder} look like the {name} split.")
    if found and "train" not in found:
        raise UsageError(f"{root} has {', '.join(found)} with class folders, but no train/.")
    if others := [p.name for p in _subfolders(root) if found and p not in found.values()]:
        console.warn(f"not a split with class folders, and so not used: {', '.join(others)}.")
    return found or {"train": root}


def _by_class(folder: Path) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for subfolder in _subfolders(folder):
        if paths := list(images.walk(subfolder)):
            # macOS stores an accent apart from its letter; other systems do not.
            name = unicodedata.normalize("NFC", subfolder.name.encode(errors="replace").decode())
            found.setdefault(name, []).extend(paths)
        else:
            console.warn(f"{subfolder} has no images, so it is not a class.")
    loose = sum(path.is_file() and not images.is_litter(path.name) for path in folder.iterdir())
    if found and loose:
        console.warn(f"{loose} files directly in {folder} have no class, and are not used.")
    return found


def _labelled(
    split: str, found: dict[str, list[Path]], classes: list[str]
) -> list[tuple[Path, int]]:
    """Every split takes the training split's numbering, whatever the letter case."""
    numbers = {name.casefold(): n for n, name in enumerate(classes)}
    numbers |= {name: n for n, name in enumerate(classes)}
    pairs = []
    for name, paths in found.items():
        if (label := numbers.get(name, numbers.get(name.casefold()))) is None:
            raise UsageError(f"The {split} split has a class {name!r} that train/ lacks.")
        pairs += [(path, label) for path in paths]
    return pairs


def _read_into(pixels: np.ndarray, paths: list[Path]) -> None:
    problems = []
    with console.progress("Reading images", len(paths), "image") as bar:
        for index, path in enumerate(paths):
            try:
                pixels[index] = images.read(path, pixels.shape[1:])
            except images.Unreadable as error:
                problems.append(str(error))
            bar.update()
    if problems:
        raise UsageError("\n  ".join(["Remove or mend these files, then try again:", *problems]))
