"""Labelled images in memory, and fixed samples of them."""

import hashlib
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Integer, UInt8

from mimo_jax.errors import UsageError

ChannelStatistics = tuple[tuple[float, ...], tuple[float, ...]]  # Means, then deviations.


class Split(NamedTuple):
    """Images of one size, and the number of each one's class."""

    images: UInt8[np.ndarray, "image height width channel"]
    labels: Integer[np.ndarray, " image"]

    @property
    def size(self) -> int:
        return len(self.labels)

    def take(self, indices: np.ndarray) -> Self:
        return type(self)(self.images[indices], self.labels[indices])

    def limit(self, count: int | None) -> Self:
        """At most `count` images, across classes in proportion. No seed changes the sample."""
        if count is None or count >= self.size:
            return self
        rank, class_size = _rank_in_class(self.labels)
        return self.take(np.sort(np.argsort(rank / class_size, kind="stable")[:count]))

    def hold_out(self, fraction: float) -> tuple[Self, Self]:
        """The rest, and a fixed `fraction` of each class. Every class keeps an image."""
        rank, class_size = _rank_in_class(self.labels)
        held = rank >= np.maximum(1, class_size - np.round(fraction * class_size))
        return self.take(~held), self.take(held)

    def digest(self) -> str:
        """Of the pixels and the labels, in order."""
        content = hashlib.sha256(np.ascontiguousarray(self.images).data)
        content.update(self.labels.astype("<i4").tobytes())
        return content.hexdigest()[:16]


class Dataset(NamedTuple):
    """The splits, and the classes' names."""

    train: Split
    test: Split
    classes: tuple[str, ...]
    official: bool = True  # False if the files are not the size of the published set.
    val: Split | None = None  # For the temperature and the prediction sets.
    unreadable: tuple[str, ...] = ()  # The files that were left out.

    def checked(self) -> Self:
        """Refuses what a plug-in's source could get wrong, and training would not notice."""
        for split in filter(None, (self.train, self.val, self.test)):
            shape = (split.size, *self.train.images.shape[1:])
            if split.images.dtype != np.uint8 or len(shape) != 4 or split.images.shape != shape:
                raise UsageError(
                    "A split needs uint8 images [image, height, width, channel] of one size."
                )
            if (
                split.labels.dtype.kind not in "iu"
                or not np.isin(split.labels, range(len(self.classes))).all()
            ):
                raise UsageError(f"Labels must be whole numbers below {len(self.classes)}.")
        return self


def channel_statistics(
    images: UInt8[np.ndarray, "image height width channel"],
) -> ChannelStatistics:
    """Each channel's mean and standard deviation, with white as 1."""
    counts = np.zeros((images.shape[-1], 256))
    for start in range(0, len(images), 1024):  # A float copy of the whole set might not fit.
        for channel, values in enumerate(np.moveaxis(images[start : start + 1024], -1, 0)):
            counts[channel] += np.bincount(values.ravel(), minlength=256)
    shares, levels = counts / counts.sum(axis=1, keepdims=True), np.arange(256) / 255
    mean = shares @ levels
    std = np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(axis=1))
    return tuple(mean.round(6).tolist()), tuple(np.maximum(std, 0.01).round(6).tolist())


def _rank_in_class(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each image's place in a fixed shuffle of its class, and the size of that class."""
    noise = np.random.RandomState(0).rand(len(labels))  # NumPy has frozen this stream.
    order = np.lexsort((noise, labels))
    sizes = np.bincount(labels)
    rank = np.empty(len(labels), int)
    rank[order] = np.arange(len(labels)) - (np.cumsum(sizes) - sizes)[labels[order]]
    return rank, sizes[labels]
