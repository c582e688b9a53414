"""A run restored from its folder alone."""

import numpy as np
from jaxtyping import Float, UInt8

from mimo_jax.config import resolve
from mimo_jax.run import build, cost
from mimo_jax.run.build import DataFacts
from mimo_jax.run.predictor import Predictor
from mimo_jax.store import checkpoints
from mimo_jax.store.folder import RunFolder


class Trained:
    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.config = resolve(folder.config())
        self.data = DataFacts.from_json(folder.record()["data"])
        network = build.network(self.config, self.data)
        self.predictor = Predictor(network, self.config.train.batch_size)
        shapes = {"weights": cost.weight_shapes(network, self.data.shape)}
        self.step, items = checkpoints.restore(folder, shapes)
        self.weights = self.predictor.spread.replicate(items["weights"])

    def member_logits(
        self, images: UInt8[np.ndarray, "image height width channel"]
    ) -> Float[np.ndarray, "member image classes"]:
        return self.predictor(self.weights, images)
