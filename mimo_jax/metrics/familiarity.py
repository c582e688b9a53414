"""How far an image's features lie from the training images' (Sun et al., 2022)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

UNFAMILIAR_BELOW = 0.05
Features = Float[ArrayLike, "image feature"]


class Familiarity(NamedTuple):
    """It is fitted without any unfamiliar image."""

    reference: Float[ArrayLike, "reference feature"]  # Of training images, at unit length.
    neighbour: int
    held_out: Float[ArrayLike, " held_out"]  # The distances of images that are no reference.

    def distance(
        self, features: Features, excluded: Bool[ArrayLike, "#image #reference"] = False
    ) -> Float[Array, " image"]:
        """The cosine distance to the `neighbour`-th nearest reference."""
        reference = jnp.asarray(self.reference, jnp.float32)
        similarity = jnp.matmul(unit(features), reference.T, precision="highest")
        nearest, _ = jax.lax.top_k(jnp.where(excluded, -1, similarity), self.neighbour)
        return 1 - nearest.min(axis=1)

    def __call__(self, features: Features) -> Float[Array, " image"]:
        """The share of held-out images that lie farther out."""
        return (jnp.asarray(self.held_out) > self.distance(features)[:, None]).mean(axis=1)


def unit(features: Features) -> Float[Array, "image feature"]:
    """Each row at length 1, unless it is all zeros."""
    features = jnp.asarray(features)
    return features * jax.lax.rsqrt(jnp.square(features).sum(axis=1, keepdims=True) + 1e-20)
