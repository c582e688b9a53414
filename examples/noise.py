"""An augmentation of your own: --plugin=examples/noise.py --config.augmentation=noise"""

import jax
from jaxtyping import PRNGKeyArray

import mimo_jax
from mimo_jax import Context, Example


class Noise(mimo_jax.Augmentation):
    def __call__(self, key: PRNGKeyArray, own: Example, context: Context) -> Example:
        noisy = own.pixels + 16 * jax.random.normal(key, own.pixels.shape)
        return own._replace(pixels=noisy.clip(0, 255))


mimo_jax.register_augmentation("noise", Noise())
