"""A trunk of your own: --plugin=examples/plain_trunk.py --config.model.name=plain"""

import flax.linen as nn
from jaxtyping import Array, Float

import mimo_jax


class Plain(mimo_jax.Trunk):
    default_size = (2, 32)  # model.depth and model.width

    @nn.compact
    def __call__(self, x: Float[Array, "row height width channel"]) -> Float[Array, "row feature"]:
        for _ in range(self.depth):
            x = self.layers.dropout(self.layers.conv(self.width, stride=2)(x))
            x = nn.relu(self.layers.norm()(x))
        return x.mean(axis=(1, 2))


mimo_jax.register_trunk("plain", Plain)
