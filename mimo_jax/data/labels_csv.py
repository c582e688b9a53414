"""A table of labels: a file and its label on each row, and optionally a split and a group."""

import collections
import itertools
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from mimo_jax.data import images
from mimo_jax.data.listing import SPLIT_WORDS, Entry, Listing
from mimo_jax.errors import UsageError
from mimo_jax.io import console, files, tables
from mimo_jax.io.tables import Csv

SUFFIXES = (".csv", ".tsv")
_HEADINGS = {
    "file": (
        *("file", "filename", "file_name", "path", "filepath", "file_path"),
        *("image", "image_name", "image_path", "image_id"),
    ),
    "label": ("label", "class", "category"),
    "split": ("split",),
    "group": ("group", "group_id"),
}
_MISSING_NAMED = 5


class NotLabels(UsageError):
    """A file of this name may be something else, such as a list of the classes."""


def find(folder: Path) -> Path | None:
    """The folder's labels.csv, in any letter case."""
    return next((p for p in sorted(folder.iterdir()) if p.name.lower() == "labels.csv"), None)


def read(path: Path) -> Listing:
    """The order of the rows changes nothing. The files lie under the table's own folder."""
    table = _table(path)
    written, labels = table.texts(_column(table, "file")), _labels(table)
    splits, groups = _splits(table), _groups(table)
    finder, missing = _Finder(path.parent), []
    rows: dict[Path, int] = {}
    for row, text in enumerate(written):
        if not text:
            raise table.error(row, "the file's name is empty")
        matches = finder.matches(text)
        if len(matches) > 1:
            raise table.error(row, f"{text!r} could be {matches[0]} or {matches[1]}; give its path")
        if not matches:
            missing.append(text)
            continue
        earlier = rows.setdefault(matches[0], row)
        if any(column[row] != column[earlier] for column in (labels, splits, groups)):
            raise table.error(
                row, f"{text} is also on line {table.lines[earlier]}, with other values"
            )
    _report(path, finder.count, len(rows), missing)
    # An image with no group is a group of its own.
    keys = {file: (groups[row], "" if groups[row] else str(file)) for file, row in rows.items()}
    numbers = {key: number for number, key in enumerate(sorted(set(keys.values())))}
    classes = sorted({labels[row] for row in rows.values()})
    entries: dict[str, list[Entry]] = {split: [] for split in SPLIT_WORDS}
    for file, row in sorted(rows.items(), key=lambda item: (labels[item[1]], item[0])):
        group = numbers[keys[file]] if any(groups) else None
        entries[splits[row]].append(Entry(file, classes.index(labels[row]), group))
    _check_splits(table, labels, splits, groups)
    return Listing(path.parent, classes, {k: v for k, v in entries.items() if v}, missing)


class _Finder:
    """Finds a file by the end of its path, so that a table made on another machine works."""

    def __init__(self, root: Path) -> None:
        self._root, self._by_name = root, collections.defaultdict(list)
        paths = list(filter(images.has_image_suffix, files.walk(root, skip=images.is_litter)))
        self.count = len(paths)
        for path in paths:
            for name in (path.name, path.stem):
                self._by_name[_loose(name)].append(path)

    def matches(self, text: str) -> list[Path]:
        """Those that fit best. The extension and outer folders may be left out."""
        written = PurePosixPath(text.replace("\\", "/"))
        fits = {p: self._fit(written, p) for p in self._by_name.get(_loose(written.name), ())}
        best = max(filter(None, fits.values()), default=None)
        return [path for path, fit in fits.items() if fit and fit == best]

    def _fit(self, written: PurePosixPath, path: Path) -> tuple[int, bool] | None:
        """How many folders agree, and whether all is as written. None if a folder differs."""
        own = path.relative_to(self._root)
        folders = list(zip(written.parts[-2::-1], own.parts[-2::-1], strict=False))
        if any(_loose(one) != _loose(other) for one, other in folders):
            return None
        return len(folders), written.as_posix() == own.as_posix()


def _table(path: Path) -> Csv:
    try:
        return tables.read(path, *itertools.product(_HEADINGS["file"], _HEADINGS["label"]))
    except tables.NoHeader as error:
        raise NotLabels(f"{path} has no header line with the columns file and label.") from error


def _column(table: Csv, role: str) -> str:
    """Empty if there is none. The role's own name comes before its other names."""
    found = [name for name in _HEADINGS[role] if name in table.columns]
    if len(found) > 1 and role not in found:
        raise UsageError(
            f"{table.path} has the columns {' and '.join(found)}. Head the one to use `{role}`."
        )
    return found[0] if found else ""


def _labels(table: Csv) -> list[str]:
    """Only where one number has two spellings, as 3 and 3.0, is a label not as it is written."""
    column = _column(table, "label")
    written, numbers = table.texts(column), table.identifiers(column)
    has_decimals = any(re.fullmatch(r"\d+[.,]0+", label) for label in written)
    labels = numbers if has_decimals or len(set(numbers)) < len(set(written)) else written
    first: dict[str, int] = {}
    for row, label in enumerate(labels):
        if label in tables.NO_VALUE:
            raise table.error(
                row, f"the label {label!r} means no value; fill it in or remove the row"
            )
        other = first.setdefault(_one_spelling(label), row)
        if labels[other] != label:
            raise table.error(
                row,
                f"{label!r} is spelt {labels[other]!r} on line {table.lines[other]}; use one "
                "spelling, or names that differ more if these are two classes",
            )
    return labels


def _splits(table: Csv) -> list[str]:
    if not (column := _column(table, "split")):
        return ["train"] * len(table.rows)
    names = {word: split for split, words in SPLIT_WORDS.items() for word in words.split("|")}
    for row, text in enumerate(texts := table.texts(column)):
        if text.lower() not in names:
            raise table.error(row, f"the split must be train, val or test, not {text!r}")
    return [names[text.lower()] for text in texts]


def _groups(table: Csv) -> list[str]:
    """Spellings that are alike are one group: joining two is safe, and parting one is not."""
    if not (column := _column(table, "group")):
        return [""] * len(table.rows)
    return [
        "" if text in tables.NO_VALUE else _one_spelling(text) for text in table.identifiers(column)
    ]


def _check_splits(
    table: Csv, labels: Sequence[str], splits: Sequence[str], groups: Sequence[str]
) -> None:
    trained = {label for label, split in zip(labels, splits, strict=True) if split == "train"}
    first: dict[str, int] = {}
    for row, (label, split, group) in enumerate(zip(labels, splits, groups, strict=True)):
        if trained and label not in trained:
            raise table.error(row, f"no row of the train split has the label {label!r}")
        other = first.setdefault(group, row)
        if group and splits[other] != split:
            raise table.error(
                row,
                f"the group {group!r} is in {split} here, and in {splits[other]} on line "
                f"{table.lines[other]}; put it in one split, or remove the split column",
            )


def _report(path: Path, present: int, found: int, missing: Sequence[str]) -> None:
    examples = ", ".join(missing[:_MISSING_NAMED]) + (", ..." if missing[_MISSING_NAMED:] else "")
    if not found:
        raise UsageError(f"No file that {path} lists is an image under its folder: {examples}")
    console.say(f"Labels: {path}")
    if missing:
        console.warn(f"left out {len(missing):,} files that are listed but not found: {examples}")
    if present > found:
        console.warn(f"{present - found:,} images in {path.parent} are not listed, and not used.")


def _one_spelling(text: str) -> str:
    """Whatever the letter case, the width of the characters, or a full stop at the end."""
    return re.sub(r"(?<=\w)\.$", "", tables.loose(unicodedata.normalize("NFKC", text)))


def _loose(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
