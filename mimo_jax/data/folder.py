"""Labelled images in a folder: by its labels.csv, or by a folder for each class."""

import os
import re
import unicodedata
from pathlib import Path

import numpy as np

from mimo_jax.data import images, labels_csv, own, preparing
from mimo_jax.data.listing import SPLIT_WORDS, Entry, Listing
from mimo_jax.data.splits import Dataset, Split
from mimo_jax.errors import UsageError
from mimo_jax.io import console, files


def load(place: Path, size: int, first_release: bool = False) -> Dataset:
    """Resized to `size`, with the classes in sorted order. An unreadable file is left out.

    The `first_release` ignored labels.csv and colour profiles, and put `?` for bytes of a name
    that are not UTF-8.
    """
    root, classes, entries, missing = listing(place, first_release)
    if "train" not in entries:
        raise UsageError(f"No image in {place} is in the train split.")
    splits, unreadable = {}, list(missing)
    for name, listed in entries.items():
        splits[name], left_out = read(name, root, listed, (size, size, 3), not first_release)
        unreadable += left_out
    if lost := sorted(set(range(len(classes))) - set(splits["train"].labels)):
        raise UsageError(f"No training image of the class {classes[lost[0]]!r} can be read.")
    readable = {name: split for name, split in splits.items() if split.size or name == "test"}
    return own.dataset(readable, classes)._replace(unreadable=tuple(unreadable), root=root)


def listing(place: Path, first_release: bool = False) -> Listing:
    """Of a folder, or of a CSV of labels. No image is opened."""
    if place.is_file() and place.suffix.lower() in labels_csv.SUFFIXES:
        return labels_csv.read(place)
    if not place.is_dir():
        raise UsageError(f"data.dir={place} is not a folder.")
    if not first_release and (table := labels_csv.find(place)):
        try:
            return labels_csv.read(table)
        except labels_csv.NotLabels as error:
            if len(_subfolders(place)) < 2:
                raise
            console.warn(f"{error} So the folders give the classes.")
    listed = {
        name: _by_class(folder, first_release) for name, folder in _split_folders(place).items()
    }
    if not listed["train"]:
        raise UsageError(
            f"{place} has no images in class folders, as in {place}/cat/1.jpg, and no labels.csv."
        )
    classes = sorted(listed["train"])
    entries = {name: _labelled(name, found, classes) for name, found in listed.items() if found}
    return Listing(place, classes, entries)


def read(
    title: str, root: Path, entries: list[Entry], shape: tuple[int, ...], use_profile: bool = True
) -> tuple[Split, list[str]]:
    """The images that can be read, and the names of the rest."""
    paths = sorted({entry.path for entry in entries})  # So that new labels need no decoding.
    prepared, failures = preparing.prepare(
        f"Reading {title}",
        (len(paths), *shape),
        lambda row: images.read(paths[row], shape, use_profile),
        source=(str(root), title, use_profile),
        version=(list(map(str, paths)), files.fingerprint(paths), images.RESIZE_RULE),
    )
    for error in failures.values():
        console.warn(f"left out {error}")
    rows = {path: row for row, path in enumerate(paths) if row not in failures}
    kept = [entry for entry in entries if entry.path in rows]
    groups = [entry.group for entry in kept]
    split = Split(
        preparing.loaded_if_small(prepared.take(np.array([rows[e.path] for e in kept], int))),
        np.array([entry.label for entry in kept], np.int32),
        np.array([entry.path.relative_to(root).as_posix() for entry in kept], str),
        None if None in groups else np.array(groups, int),
    )
    return split, [str(paths[row].relative_to(root)) for row in failures]


def _subfolders(folder: Path) -> list[Path]:
    entries = sorted(path for path in folder.iterdir() if not images.is_litter(path))
    for path in (path for path in entries if not images.has_image_suffix(path)):
        images.refuse_dangling(path)
    return [path for path in entries if path.is_dir()]


def _split_folders(root: Path) -> dict[str, Path]:
    """`train` is also a vehicle, so it is a split only if it holds folders.

    And `bullet_train` is one only if another split, such as `seg_test`, stands beside it.
    """
    folders = _subfolders(root)
    nested = [folder for folder in folders if _subfolders(folder)]
    exact, loose = (_by_split(nested, loosely) for loosely in (False, True))
    found = loose if "train" in loose and len(loose) > 1 else exact
    found = {name: exact.get(name, places) for name, places in found.items()}
    for name, places in found.items():
        if len(places) > 1:
            raise UsageError(f"Both {places[0]} and {places[1]} look like the {name} split.")
    if found and "train" not in found:
        raise UsageError(f"{root} has {', '.join(found)} with class folders, but no train/.")
    if not found:
        _check_not_splits(root, folders, nested)
        return {"train": root}
    if others := [folder.name for folder in folders if [folder] not in found.values()]:
        console.warn(f"not a split with class folders, and so not used: {', '.join(others)}.")
    return {name: places[0] for name, places in found.items()}


def _by_split(folders: list[Path], loosely: bool) -> dict[str, list[Path]]:
    """`loosely`, the word may have others around it, as in `training_set` or `val2017`."""
    pattern = "(.*[^a-z])?({})(set|data|images)?([^a-z].*)?" if loosely else "{}"
    found = {
        name: [path for path in folders if re.fullmatch(pattern.format(words), path.name.lower())]
        for name, words in SPLIT_WORDS.items()
    }
    return {name: places for name, places in found.items() if places}


def _check_not_splits(root: Path, folders: list[Path], nested: list[Path]) -> None:
    exact, loose = (_by_split(folders, loosely) for loosely in (False, True))
    named = exact if sum(map(len, loose.values())) < len(folders) else loose
    if "train" in named and len(named) > 1:
        splits = " and ".join(places[0].name for places in named.values())
        raise UsageError(
            f"{splits} in {root} look like splits, but have no class folders. Put the images in a "
            "folder for each class, as in train/cat/1.jpg."
        )
    inner = [{path.name for path in _subfolders(folder)} for folder in nested]
    if len(nested) > 1 and len(shared := sorted(set.intersection(*inner))) > 1:
        console.warn(
            f"{nested[0].name} and {nested[1].name} are taken as classes, though each holds "
            f"{shared[0]} and {shared[1]}. If they are splits, name them train, val and test."
        )


def _by_class(folder: Path, first_release: bool) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for subfolder in _subfolders(folder):
        if paths := list(images.walk(subfolder)):
            name = (
                subfolder.name.encode(errors="replace")
                if first_release
                else os.fsencode(subfolder.name)
            )
            # macOS stores an accent apart from its letter; other systems do not.
            text = unicodedata.normalize("NFC", name.decode(errors="backslashreplace"))
            found.setdefault(text, []).extend(paths)
        else:
            console.warn(f"{subfolder} has no images, so it is not a class.")
    loose = sum(path.is_file() and not images.is_litter(path) for path in folder.iterdir())
    if found and loose:
        console.warn(f"{loose} files directly in {folder} have no class, and are not used.")
    return found


def _labelled(split: str, found: dict[str, list[Path]], classes: list[str]) -> list[Entry]:
    """Every split takes the training split's numbering, whatever the letter case."""
    entries = []
    for name, paths in found.items():
        matches = (
            [name] if name in classes else [c for c in classes if c.casefold() == name.casefold()]
        )
        if len(matches) != 1:
            raise UsageError(f"The {split} split has a class {name!r} that train/ lacks.")
        entries += [Entry(path, classes.index(matches[0])) for path in paths]
    return entries
