"""A method of your own: --plugin=examples/stripes.py --config.method=stripes"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from mimo_jax import Method, Shape, register_method


@register_method("stripes")
@dataclass(frozen=True)
class Stripes(Method):
    """The members take turns over the rows of the stem's map."""

    count: int = 4  # `--config.stripes.count=8`, and a factor for a study.

    def __post_init__(self) -> None:
        if self.count < 2:
            raise ValueError(f"stripes.count must be at least 2, not {self.count}.")

    def masks(
        self, key: PRNGKeyArray, members: int, shape: Shape
    ) -> Float[Array, "member height width"]:
        stripe = jnp.indices(shape)[0] * self.count // shape[0]
        owner = (stripe + jax.random.randint(key, (), 0, members)) % members
        return jax.nn.one_hot(owner, members, axis=0)
