"""What is minimised, and at what rate."""

from collections.abc import Callable, Sequence

import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PyTree, ScalarLike


def loss_weights(shares: Float[Array, "member row"], root: float) -> Float[Array, "member row"]:
    """MixMo's weights: the root keeps a member with a small share of the input learning."""
    softened = shares ** (1 / root)
    return softened / softened.mean(axis=0)


def member_losses(
    logits: Float[Array, "member row classes"],
    targets: Float[Array, "member row classes"],
    masks: Float[Array, "member row height width"],
    root: float,
) -> Float[Array, " member"]:
    """Each member's batch mean of weight × soft-label cross-entropy."""
    weights = loss_weights(masks.mean(axis=(2, 3)), root)
    return (weights * optax.softmax_cross_entropy(logits, targets)).mean(axis=1)


def stepwise_schedule(
    peak: float, steps: int, warmup: float, decay_at: Sequence[float], decay_factor: float
) -> optax.Schedule:
    """A linear warm-up, then sudden decays. `warmup` and `decay_at` are shares of the run."""
    warmup_steps = max(1, round(warmup * steps))
    boundaries = [round(share * steps) for share in decay_at]

    def learning_rate(step: ScalarLike) -> Float[Array, ""]:
        decays = jnp.sum(step >= jnp.array(boundaries))
        return peak * jnp.minimum(1, (step + 1) / warmup_steps) * decay_factor**decays

    return learning_rate  # type: ignore[return-value]


def nesterov_sgd(
    schedule: optax.Schedule,
    momentum: float,
    weight_decay: float,
    decayed: Callable[[PyTree], PyTree] | None = None,
) -> optax.GradientTransformation:
    """The decay is coupled: it joins the gradient before momentum does."""
    return optax.chain(
        optax.add_decayed_weights(weight_decay, decayed),
        optax.sgd(schedule, momentum, nesterov=True),
    )
