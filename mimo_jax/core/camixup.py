"""CAMixup (Wen et al., 2021): MixUp, but not for the classes that are under-confident already."""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from mimo_jax.core.augment import Context, Example, MixWithPartner


@dataclasses.dataclass(frozen=True)
class MixByClass(MixWithPartner):
    """Its state is a switch for each member and class. The row's own label picks the switch."""

    holdout = 0.05

    def __call__(self, key: PRNGKeyArray, own: Example, context: Context) -> Example:
        mixed, is_on = super().__call__(key, own, context), context.state[own.target.argmax()]
        return jax.tree.map(lambda on, off: jnp.where(is_on, on, off), mixed, own)

    def initial_state(self, members: int, classes: int) -> Bool[Array, "member classes"]:
        return jnp.zeros((members, classes), bool)

    def next_state(
        self, probs: Float[Array, "member image classes"], labels: Int[Array, " image"]
    ) -> Bool[Array, "member classes"]:
        """Off where accuracy exceeds confidence; on elsewhere, as for a class with no images."""
        surplus = (probs.argmax(axis=-1) == labels) - probs.max(axis=-1)
        in_class = jax.nn.one_hot(labels, probs.shape[-1])
        return jnp.dot(surplus, in_class, precision="highest") <= 0
