"""Pooling members, and how much they differ. Diversity is a mean over pairs of members."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from mimo_jax.metrics import inputs
from mimo_jax.metrics.scores import Labels, Score

MemberLogits = Float[ArrayLike, "member image classes"]


def mean_probs(member_logits: MemberLogits) -> Float[Array, "image classes"]:
    """The mean of the members' probabilities, as MIMO pools. Ours by default."""
    return jnp.exp(log_mean_probs(member_logits))


def mean_logits(member_logits: MemberLogits) -> Float[Array, "image classes"]:
    """The probabilities from the mean of the members' logits, as MixMo pools."""
    return jax.nn.softmax(inputs.logits(member_logits, 3).mean(axis=0))


def log_mean_probs(member_logits: MemberLogits) -> Float[Array, "image classes"]:
    """Stays finite where the probability itself would round to 0."""
    log_probs = _log_probs(member_logits)
    return jax.nn.logsumexp(log_probs, axis=0) - math.log(len(log_probs))


def disagreement(member_logits: MemberLogits) -> Score:
    """The share of images on which two members choose different classes."""
    choices = inputs.logits(member_logits, 3).argmax(axis=-1)
    return _mean_over_pairs((choices[:, None] != choices).mean(axis=-1))


def pairwise_kl(member_logits: MemberLogits) -> Score:
    """KL(pᵢ ‖ pⱼ) over images and ordered pairs, in nats."""
    log_probs = _log_probs(member_logits)
    members = len(log_probs)
    # Σⱼ KL(pᵢ ‖ pⱼ) needs only the mean of the log pⱼ, so no array grows with members².
    terms = jnp.exp(log_probs) * (log_probs - log_probs.mean(axis=0))
    excess = jnp.where(jnp.isneginf(log_probs), 0, terms).sum(axis=-1)
    return excess.mean() * members / (members - 1)


def ratio_error(member_logits: MemberLogits, labels: Labels) -> Score:
    """Images that just one of two members gets wrong, over those that both get wrong."""
    logits = inputs.logits(member_logits, 3)
    wrong = logits.argmax(axis=-1) != inputs.labels(labels, logits)
    one, both = wrong[:, None] ^ wrong, wrong[:, None] & wrong
    ratio = _mean_over_pairs(one.sum(axis=-1) / both.sum(axis=-1))
    return inputs.nan_unless_known(ratio, labels, logits.shape[-1])


def _log_probs(member_logits: ArrayLike) -> Array:
    return jax.nn.log_softmax(inputs.logits(member_logits, 3))


def _mean_over_pairs(matrix: Array) -> Array:
    return matrix[jnp.triu_indices(len(matrix), k=1)].mean()
