"""An augmentation of your own: --plugin=examples/noise.py --config.augmentation=noise"""

from dataclasses import dataclass

import jax
from jaxtyping import PRNGKeyArray

from mimo_jax import Augmentation, Context, Example, register_augmentation


@register_augmentation("noise")
@dataclass(frozen=True)
class Noise(Augmentation):
    scale: float = 16.0  # In grey levels. `--config.noise.scale=8`

    def __call__(self, key: PRNGKeyArray, own: Example, context: Context) -> Example:
        noisy = own.pixels + self.scale * jax.random.normal(key, own.pixels.shape)
        return own._replace(pixels=noisy.clip(0, 255))
