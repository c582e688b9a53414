"""Calibration from each answer's confidence and correctness alone."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int


class Answers(NamedTuple):
    confidence: Float[Array, " image"]
    correct: Bool[Array, " image"]


class Bins(NamedTuple):
    """Sums, not means, so that the bins of several sets add up exactly."""

    images: Int[Array, " bin"]
    correct: Int[Array, " bin"]
    confidence: Float[Array, " bin"]

    def ece(self) -> Float[Array, ""]:
        """Σ (n_bin / n) · |accuracy − confidence|."""
        return jnp.abs(self.correct - self.confidence).sum() / self.images.sum()

    def mce(self) -> Float[Array, ""]:
        """The largest |accuracy − confidence| of any bin with an image in it."""
        return jnp.max(jnp.abs(self.correct - self.confidence) / jnp.maximum(self.images, 1))


def equal_width(answers: Answers, bins: int) -> Bins:
    """Bins (low, high], so that a confidence of 1 is in the last."""
    edges = (np.arange(1, bins) / bins).astype(np.float32)
    return _fill(answers, (answers.confidence[:, None] > edges).sum(axis=1), bins)


def equal_mass(answers: Answers, bins: int) -> Bins:
    """Equal confidences share a bin, so that the order of the images does not matter."""
    rank = jnp.searchsorted(jnp.sort(answers.confidence), answers.confidence)
    return _fill(answers, rank * bins // len(rank), bins)


def _fill(answers: Answers, index: Int[Array, " image"], bins: int) -> Bins:
    if bins < 1:
        raise ValueError(f"bins must be at least 1, not {bins}.")
    # Masked sums reduce as a tree. A scatter adds one by one and loses digits in float32.
    inside = index == jnp.arange(bins)[:, None]
    return Bins(
        inside.sum(axis=1),
        (inside & answers.correct).sum(axis=1),
        jnp.where(inside, answers.confidence, 0).sum(axis=1),
    )
