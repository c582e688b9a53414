"""MC dropout (Gal and Ghahramani, 2016): one network in training, and a member for each pass."""

import itertools
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Real

from mimo_jax.nets.network import Network


class DropoutNetwork(Network):
    """Dropout after each block's first convolution, in prediction too."""

    rate: float = 0.1

    @property
    def inputs(self) -> int:
        return 1

    def predict(
        self, pixels: Real[Array, "row height width channel"]
    ) -> Float[Array, "member row classes"]:
        """A pass has one fixed mask for all images, so no image's answer depends on its batch."""
        keys = jax.random.split(jax.random.key(0, impl="threefry2x32"), (self.members, 1))
        inputs = pixels[None], jnp.ones((1, 1, 1, 1))
        if self.is_initializing():
            return self(*inputs, keys[0], train=False).repeat(self.members, axis=0)
        network, weights = self.unbind()

        def one_pass(key: Array) -> tuple[Array, Array]:
            logits, sown = network.apply(weights, *inputs, key, False, mutable="intermediates")
            return logits[0], sown["intermediates"]["features"][-1]

        logits, features = jax.lax.map(one_pass, keys)
        self.sow("intermediates", "features", features.mean(axis=0))
        return logits

    @nn.nowrap
    def dropout(self, keys: Array | None) -> Callable[[Array], Array]:
        """Takes a key for each row, or one for all."""
        assert keys is not None, "Dropout needs keys."
        layer = itertools.count()

        def drop(x: Array) -> Array:
            number = next(layer)

            def keep(key: Array) -> Array:
                return jax.random.bernoulli(
                    jax.random.fold_in(key, number), 1 - self.rate, x.shape[1:]
                )

            return jnp.where(jax.vmap(keep)(keys), x / (1 - self.rate), 0)

        return drop
