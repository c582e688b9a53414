"""What the scores need of each image. It is found for a part of the images at a time.

So no array of every image and class is made, beside the one that is given.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from mimo_jax.metrics import ensemble, scores
from mimo_jax.metrics.bins import BINS, Answers, Bins

_NUMBERS_AT_ONCE = 2**22


class Outcomes(NamedTuple):
    answers: Answers
    nll: Float[Array, " image"]
    brier: Float[Array, " image"]


class Pooled(NamedTuple):
    outcomes: Outcomes
    class_bins: Bins  # [class, bin, part]


class Members(NamedTuple):
    mean_probs: Pooled
    mean_logits: Outcomes
    own: Outcomes  # [member, image]
    choices: Int[Array, "member image"]
    kl: Float[Array, "member image"]


def in_parts(function: Callable[[Any, Any], Any], values: ArrayLike, labels: ArrayLike) -> Any:
    """Joins the results along their last axis. `values` end in the axes [image, class]."""
    values, labels = np.asarray(values), np.asarray(labels)
    rows = max(1, _NUMBERS_AT_ONCE * len(labels) // values.size)
    parts = [
        jax.device_get(function(values[..., part, :].astype(np.float32), labels[part]))
        for part in (slice(start, start + rows) for start in range(0, len(labels), rows))
    ]
    return jax.tree.map(lambda *leaves: np.concatenate(leaves, axis=-1), *parts)


def of_logits(logits: Float[Array, "image classes"], labels: Int[Array, " image"]) -> Outcomes:
    log_probs = jax.nn.log_softmax(logits)
    return _outcomes(jnp.exp(log_probs), log_probs, labels)


@jax.jit
def of_probs(probs: Float[Array, "image classes"], labels: Int[Array, " image"]) -> Pooled:
    return _pooled(probs, jnp.log(probs), labels)


@jax.jit
def of_members(
    logits: Float[Array, "member image classes"], labels: Int[Array, " image"]
) -> Members:
    log_probs = jax.nn.log_softmax(ensemble.log_mean_probs(logits))
    return Members(
        mean_probs=_pooled(jnp.exp(log_probs), log_probs, labels),
        mean_logits=of_logits(logits.mean(axis=0), labels),
        own=jax.vmap(of_logits, in_axes=(0, None))(logits, labels),
        choices=logits.argmax(axis=-1),
        kl=ensemble.kl_from_others(logits),
    )


def _outcomes(probs: Array, log_probs: Array, labels: Array) -> Outcomes:
    nll = -scores.of_label(log_probs, labels)
    return Outcomes(scores.top_label(probs, labels), nll, scores.squared_error(probs, labels))


def _pooled(probs: Array, log_probs: Array, labels: Array) -> Pooled:
    class_bins = Bins(*(sums[..., None] for sums in scores.class_bins(probs, labels, BINS)))
    return Pooled(_outcomes(probs, log_probs, labels), class_bins)
