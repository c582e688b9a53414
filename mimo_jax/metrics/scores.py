"""Scores of one set of probabilities. Inputs are always probabilities, never guessed at."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Integer

from mimo_jax.metrics.bins import Answers, equal_mass, equal_width

Probs = Float[ArrayLike, "image classes"]
Labels = Integer[ArrayLike, " image"]
Score = Float[Array, ""]


def accuracy(probs: Probs, labels: Labels) -> Score:
    return top_label(probs, labels).correct.mean()


def nll(probs: Probs, labels: Labels) -> Score:
    """The mean of −ln p(label), in nats."""
    probs, labels = _checked(probs, labels)
    return -jnp.log(of_label(probs, labels)).mean()


def brier(probs: Probs, labels: Labels) -> Score:
    """The mean of Σ (p − one-hot label)², summed over classes."""
    probs, labels = _checked(probs, labels)
    return jnp.square(probs - jax.nn.one_hot(labels, probs.shape[1])).sum(axis=1).mean()


def ece(probs: Probs, labels: Labels, bins: int = 15) -> Score:
    """Expected calibration error of the top label, in equal-width bins (Guo et al., 2017)."""
    return equal_width(top_label(probs, labels), bins).ece()


def equal_mass_ece(probs: Probs, labels: Labels, bins: int = 15) -> Score:
    """`ece` in bins that hold equal numbers of images."""
    return equal_mass(top_label(probs, labels), bins).ece()


def mce(probs: Probs, labels: Labels, bins: int = 15) -> Score:
    """Maximum calibration error: the worst of `ece`'s bins."""
    return equal_width(top_label(probs, labels), bins).mce()


def gap(probs: Probs, labels: Labels) -> Score:
    """Mean confidence minus accuracy. Above 0 is over-confident."""
    confidence, correct = top_label(probs, labels)
    return (confidence - correct).mean()


def top_label(probs: Probs, labels: Labels) -> Answers:
    probs, labels = _checked(probs, labels)
    return Answers(probs.max(axis=1), probs.argmax(axis=1) == labels)


def of_label(
    values: Float[Array, "image classes"], labels: Integer[Array, " image"]
) -> Float[Array, " image"]:
    """Each image's value for its true class."""
    return jnp.take_along_axis(values, labels[:, None], axis=1)[:, 0]


def _checked(probs: ArrayLike, labels: ArrayLike) -> tuple[Array, Array]:
    probs, labels = jnp.asarray(probs, jnp.float32), jnp.asarray(labels, jnp.int32)
    if probs.ndim != 2 or labels.shape != probs.shape[:1]:
        raise ValueError(
            f"Expected probs [image, class] and labels [image], got {probs.shape} and "
            f"{labels.shape}."
        )
    return probs, labels
