"""Which file has which label and split, before any is opened."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

SPLIT_WORDS = {"train": "train|training", "val": "val|valid|validation", "test": "test|testing"}


class Entry(NamedTuple):
    path: Path
    label: int
    group: int | None = None


class Listing(NamedTuple):
    """`entries` are by split. Without splits, all are in `train`."""

    root: Path
    classes: list[str]
    entries: dict[str, list[Entry]]
    missing: Sequence[str] = ()  # Listed, but not found.
