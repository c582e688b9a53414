"""How members share the trunk's input in training: a mask each, summing to 1 everywhere."""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, ScalarLike

from mimo_jax.core.draws import dirichlet
from mimo_jax.core.masks import Shape, box


@dataclasses.dataclass(frozen=True)
class Mixing:
    """Even masks: MIMO (Havasi et al., 2021), and with one member a plain network."""

    def __call__(
        self,
        row_key: PRNGKeyArray,
        batch_key: PRNGKeyArray,
        progress: ScalarLike,
        members: int,
        shape: Shape,
    ) -> Float[Array, "member height width"]:
        """One row's masks. `batch_key` is the same for all rows; `progress` runs from 0 to 1."""
        return jnp.full((members, *shape), 1 / members, jnp.float32)


@dataclasses.dataclass(frozen=True)
class MixMo(Mixing):
    """Dirichlet shares (Ramé et al., 2021), blended or, in some batches, cut as a box."""

    alpha: float
    box_probability: float = 0.0

    def __call__(
        self,
        row_key: PRNGKeyArray,
        batch_key: PRNGKeyArray,
        progress: ScalarLike,
        members: int,
        shape: Shape,
    ) -> Float[Array, "member height width"]:
        share_key, box_key = jax.random.split(row_key)
        shares = dirichlet(share_key, self.alpha, members)
        blended = jnp.broadcast_to(shares[:, None, None], (members, *shape))
        if members == 1 or self.box_probability == 0:
            return blended

        coin, pick = jax.random.uniform(batch_key, (2,))
        is_owner = jnp.arange(members) == jnp.floor(pick * members)
        inside = box(box_key, jnp.where(is_owner, shares, 0).sum(), shape)
        others = jnp.where(is_owner, 0, shares + 1e-30)  # A small alpha can give exact zeros.
        outside = (others / others.sum())[:, None, None] * (1 - inside)
        boxed = jnp.where(is_owner[:, None, None], inside, outside)
        return jnp.where(coin < self.box_probability_at(progress), boxed, blended)

    def box_probability_at(self, progress: ScalarLike) -> Float[Array, ""]:
        """Falls to 0 over the last twelfth, so that training ends near the even test masks."""
        return self.box_probability * jnp.clip(12 * (1 - progress), 0.0, 1.0)
