"""Reads each benchmark's own file format into splits and class names."""

import io
from collections.abc import Callable, Iterable, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
from PIL import Image

from mimo_jax.data import archives
from mimo_jax.data.archives import Archive
from mimo_jax.data.splits import Split


class Damaged(ValueError):
    """A file is missing or cannot be what its name says."""


class Contents(dict[str, bytes]):
    def __missing__(self, name: str) -> bytes:
        raise Damaged(f"{name} is missing")

    def require(self, names: Iterable[str]) -> None:
        for name in names:
            self[name]

    def lines(self, name: str) -> list[str]:
        lines = self[name].decode("utf-8-sig", "replace").splitlines()
        return [line.strip() for line in lines if line.strip()]


Parsed = tuple[dict[str, Split], Sequence[str]]


class Benchmark(NamedTuple):
    name: str
    archive: Archive
    patterns: tuple[str, ...]
    parse: Callable[[Contents], Parsed]
    shape: tuple[int, int, int]
    classes: int
    sizes: dict[str, int]  # Of the official splits.


def _cifar_records(files: Contents, names: Sequence[str], label_bytes: int, classes: int) -> Split:
    record = label_bytes + 3072
    for name in names:
        if not files[name] or len(files[name]) % record:
            raise Damaged(f"{name} is truncated: its records should have {record} bytes each")
    rows = np.frombuffer(b"".join(files[name] for name in names), np.uint8).reshape(-1, record)
    labels = rows[:, label_bytes - 1].astype(np.int32)
    if labels.max() >= classes:
        raise Damaged(f"{', '.join(names)}: label {labels.max()} is not one of {classes} classes")
    return Split(rows[:, label_bytes:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), labels)


def _class_names(files: Contents, name: str, classes: int) -> list[str]:
    names = files.lines(name) if name in files else [str(label) for label in range(classes)]
    if len(names) != classes:
        raise Damaged(f"{name} lists {len(names)} classes, not {classes}")
    return names


def _cifar10(files: Contents) -> Parsed:
    batches = [f"data_batch_{number}.bin" for number in range(1, 6)]
    train, test = (_cifar_records(files, names, 1, 10) for names in (batches, ["test_batch.bin"]))
    return {"train": train, "test": test}, _class_names(files, "batches.meta.txt", 10)


def _cifar100(files: Contents) -> Parsed:
    splits = {name: _cifar_records(files, [f"{name}.bin"], 2, 100) for name in ("train", "test")}
    return splits, _class_names(files, "fine_label_names.txt", 100)


def _tiny_imagenet(files: Contents) -> Parsed:
    """Scored on `val`, whose flat folder is labelled by a list. `test` has no labels."""
    wnids = sorted(files.lines("wnids.txt"))
    numbers = {wnid: number for number, wnid in enumerate(wnids)}

    def split(rows: Sequence[Sequence[str]], where: str) -> Split:
        if not rows:
            raise Damaged(f"{where} has no images")
        images = np.empty((len(rows), 64, 64, 3), np.uint8)
        for index, (name, *wnid) in enumerate(rows):
            if not wnid or wnid[0] not in numbers:
                raise Damaged(f"{name} has no class from wnids.txt")
            images[index] = _jpeg(name, files[name])
        return Split(images, np.array([numbers[row[1]] for row in rows], np.int32))

    jpegs = sorted(name for name in files if PurePosixPath(name).suffix == ".JPEG")
    train = [(name, name.partition("_")[0]) for name in jpegs if not name.startswith("val_")]
    val = [line.split() for line in files.lines("val_annotations.txt")]
    return {"train": split(train, "train/"), "test": split(val, "val/")}, wnids


def _jpeg(name: str, content: bytes) -> np.ndarray:
    try:
        return np.asarray(Image.open(io.BytesIO(content)).convert("RGB")).reshape(64, 64, 3)
    except (OSError, ValueError) as error:
        raise Damaged(f"{name} is truncated, or is not a 64 × 64 image") from error


_CIFAR_SIZES = {"train": 50_000, "test": 10_000}
CIFAR10 = Benchmark(
    "cifar10", archives.CIFAR10, ("*.bin", "*.txt"), _cifar10, (32, 32, 3), 10, _CIFAR_SIZES
)
CIFAR100 = Benchmark(
    "cifar100", archives.CIFAR100, ("*.bin", "*.txt"), _cifar100, (32, 32, 3), 100, _CIFAR_SIZES
)
TINY_IMAGENET = Benchmark(
    "tiny_imagenet",
    archives.TINY_IMAGENET,
    ("wnids.txt", "train/*/images/*.JPEG", "val/images/*.JPEG", "val/val_annotations.txt"),
    _tiny_imagenet,
    (64, 64, 3),
    200,
    {"train": 100_000, "test": 10_000},
)
