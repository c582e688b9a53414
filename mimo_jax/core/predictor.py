"""Member logits for any number of images, in batches of one compiled size."""

import math
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Array, Float, PyTree, UInt8

from mimo_jax.core.sharding import Sharding


class Predictor:
    """Uses this host's devices alone, so that the lead can evaluate without the others."""

    def __init__(
        self, network: nn.Module, training_rows: int, sharding: Sharding | None = None
    ) -> None:
        self.network, self.sharding = network, sharding or Sharding(jax.local_devices())
        # Without gradients, an accelerator has room for more rows than it trained with.
        rows = training_rows * (1 if self.sharding.platform == "cpu" else 4)
        self.rows = math.ceil(rows / self.sharding.mesh.size) * self.sharding.mesh.size
        self.predict_batch = self.sharding.compile(self._predict)

    def __call__(
        self, weights: PyTree, images: UInt8[np.ndarray, "image height width channel"]
    ) -> Float[np.ndarray, "member image classes"]:
        weights = self.sharding.replicate(weights)
        batches: list[Array] = []
        for start in range(0, len(images), self.rows):
            batch = images[start : start + self.rows]
            padded = np.pad(batch, ((0, self.rows - len(batch)), (0, 0), (0, 0), (0, 0)))
            batches.append(self.predict_batch(weights, padded))
            jax.block_until_ready(batches[-3:-2])  # Runs two batches ahead, and no further.
        return np.concatenate(jax.device_get(batches), axis=1)[:, : len(images)]

    def _predict(self, weights: PyTree, images: Array) -> Any:
        return self.network.apply(weights, self.sharding.split_rows(images), method="predict")
