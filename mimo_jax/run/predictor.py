"""Member logits for any number of images, in batches of one compiled size."""

import math
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, PyTree, UInt8

from mimo_jax.core.spread import Spread
from mimo_jax.nets.network import Network


class Predictor:
    """Uses this host's devices alone, so that the lead can evaluate without the others."""

    def __init__(self, network: Network, training_rows: int) -> None:
        self.network = network
        self.spread = Spread(jax.local_devices())
        # Without gradients, an accelerator has room for more rows than it trained with.
        rows = training_rows * (1 if jax.default_backend() == "cpu" else 4)
        self.rows = math.ceil(rows / self.spread.mesh.size) * self.spread.mesh.size
        self.predict_batch = self.spread.compile(self._predict)

    def __call__(
        self, weights: PyTree, images: UInt8[np.ndarray, "image height width channel"]
    ) -> Float[np.ndarray, "member image classes"]:
        weights = self.spread.replicate(weights)
        batches: list[Array] = []
        for start in range(0, len(images), self.rows):
            batch = images[start : start + self.rows]
            padded = np.pad(batch, ((0, self.rows - len(batch)), (0, 0), (0, 0), (0, 0)))
            batches.append(self.predict_batch(weights, padded))
            jax.block_until_ready(batches[-3:-2])  # Runs two batches ahead, and no further.
        return np.concatenate(jax.device_get(batches), axis=1)[:, : len(images)]

    def _predict(self, weights: PyTree, images: Array) -> Any:
        return self.network.apply(weights, self.spread.split_rows(images), method="predict")
