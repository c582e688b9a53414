"""Calibration from each answer's confidence and correctness alone."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

BINS = 15


class Answers(NamedTuple):
    """The top label's confidence, and whether it is right."""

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
    return _fill(answers, _equal_width_index(answers.confidence, bins), bins)


def chance_ece(confidence: Float[Array, " image"], bins: int) -> Float[Array, ""]:
    """The ECE that chance alone gives these confidences, if each is exactly right. Simulated."""
    inside = jax.nn.one_hot(_equal_width_index(confidence, bins), bins)

    def one_world(key: Array) -> Array:
        errors = jax.random.bernoulli(key, confidence) - confidence
        return jnp.abs(jnp.dot(errors, inside, precision="highest")).sum() / len(confidence)

    return jax.lax.map(one_world, jax.random.split(jax.random.key(0), 200)).mean()


def _equal_width_index(confidence: Array, bins: int) -> Array:
    return (confidence[:, None] > (np.arange(1, bins) / bins).astype(np.float32)).sum(axis=1)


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
