"""Pooling members, and how much they differ. Diversity is a mean over pairs of members."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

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
    return share_differing(inputs.logits(member_logits, 3).argmax(axis=-1))


def pairwise_kl(member_logits: MemberLogits) -> Score:
    """KL(pᵢ ‖ pⱼ) over images and ordered pairs, in nats."""
    return kl_from_others(member_logits).mean()


def ratio_error(member_logits: MemberLogits, labels: Labels) -> Score:
    """Images that just one of two members gets wrong, over those that both get wrong."""
    logits = inputs.logits(member_logits, 3)
    ratio = one_over_both(logits.argmax(axis=-1) != inputs.labels(labels, logits))
    return inputs.nan_unless_known(ratio, labels, logits.shape[-1])


def share_differing(choices: Int[Array, "member image"]) -> Score:
    return _mean_over_pairs((choices[:, None] != choices).mean(axis=-1))


def kl_from_others(member_logits: MemberLogits) -> Float[Array, "member image"]:
    """The mean of KL(pᵢ ‖ pⱼ) over the other members j."""
    log_probs = _log_probs(member_logits)
    members = len(log_probs)
    # Σⱼ KL(pᵢ ‖ pⱼ) needs only the mean of the log pⱼ, so no array grows with members².
    terms = jnp.exp(log_probs) * (log_probs - log_probs.mean(axis=0))
    return jnp.where(jnp.isneginf(log_probs), 0, terms).sum(axis=-1) * members / (members - 1)


def one_over_both(wrong: Bool[Array, "member image"]) -> Score:
    one, both = wrong[:, None] ^ wrong, wrong[:, None] & wrong
    return _mean_over_pairs(one.sum(axis=-1) / both.sum(axis=-1))


def _log_probs(member_logits: ArrayLike) -> Array:
    return jax.nn.log_softmax(inputs.logits(member_logits, 3))


def _mean_over_pairs(matrix: Array) -> Array:
    return matrix[jnp.triu_indices(len(matrix), k=1)].mean()
