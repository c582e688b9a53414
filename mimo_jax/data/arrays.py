"""Images that came as arrays. They are kept in a file, so that their run can be restored."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mimo_jax.data import images, own
from mimo_jax.data.splits import Dataset, Split
from mimo_jax.errors import UsageError
from mimo_jax.io import files


def save(
    folder: Path, pictures: Any, labels: Any, classes: Sequence[str] | None, size: int
) -> Path:
    """With `classes`, labels are positions in it. Without, the distinct labels are the classes."""
    labels = np.asarray(labels)
    if labels.shape != (len(pictures),):
        raise UsageError(f"Expected one label for each of {len(pictures)} images: {labels.shape}.")
    if classes is None:
        names, labels = np.unique(labels, return_inverse=True)
        classes = [str(name) for name in names]
    elif labels.dtype.kind not in "iu" or not np.isin(labels, np.arange(len(classes))).all():
        raise UsageError(f"With classes, labels must be whole numbers below {len(classes)}.")
    pixels = own.blank_images(len(labels), size)
    for index, picture in enumerate(pictures):
        pixels[index] = images.from_array(np.asarray(picture), pixels.shape[1:])
    split = Split(pixels, labels.astype(np.int32))
    own.dataset({"train": split}, classes)  # Refuses bad data before anything is written.
    path = folder / f"images-{split.digest()}.npz"
    with files.replacing(path) as file:
        np.savez(file, images=split.images, labels=split.labels, classes=np.array(classes, str))
    return path


def load(path: Path) -> Dataset:
    """What `save` wrote, with a test split drawn from it."""
    if not path.is_file():
        raise UsageError(f"{path} is missing. Give its new place with --data_dir.")
    with np.load(path, allow_pickle=False) as stored:
        split = Split(stored["images"], stored["labels"])
        return own.dataset({"train": split}, stored["classes"].tolist())
