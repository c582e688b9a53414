"""The convolution layer."""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mimo_jax.nets import cpu_conv


@functools.partial(jax.jit, static_argnames="stride")
def convolve(
    x: Float[Array, "row height width inputs"],
    kernel: Float[Array, "size size inputs outputs"],
    stride: int,
) -> Float[Array, "row new_height new_width outputs"]:
    """Chooses when lowering, so that an export carries each platform's own kernel."""
    return jax.lax.platform_dependent(
        x,
        kernel,
        cpu=functools.partial(cpu_conv.convolve, stride=stride),
        default=functools.partial(cpu_conv.plain, stride=stride),
    )


class Conv(nn.Module):
    """No bias, and equal padding on every side, which `SAME` does not give at stride 2."""

    features: int
    size: int = 3
    stride: int = 1
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(
        self, x: Float[Array, "row height width inputs"]
    ) -> Float[Array, "row new_height new_width outputs"]:
        shape = (self.size, self.size, x.shape[-1], self.features)
        kernel = self.param("kernel", nn.initializers.he_normal(), shape)
        return convolve(x.astype(self.dtype), kernel.astype(self.dtype), self.stride)
