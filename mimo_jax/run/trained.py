"""A run restored from its folder alone."""

import numpy as np
from jaxtyping import Float, UInt8
from ml_collections import ConfigDict

from mimo_jax.config import resolve
from mimo_jax.errors import MimoError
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
        restored = [checkpoints.restore(place, shapes) for _, place in parts(self.config, folder)]
        self.step = min(step for step, _ in restored)
        self.weights = [self.predictor.spread.replicate(items["weights"]) for _, items in restored]

    def member_logits(
        self, images: UInt8[np.ndarray, "image height width channel"]
    ) -> Float[np.ndarray, "member image classes"]:
        logits = np.concatenate([self.predictor(weights, images) for weights in self.weights])
        if not np.isfinite(logits).all():
            raise MimoError(
                f"The predictions of {self.folder} at step {self.step:,} are not finite: its "
                "weights overflow. Lower train.learning_rate, and use a new --workdir."
            )
        return logits


def parts(config: ConfigDict, folder: RunFolder) -> list[tuple[ConfigDict, RunFolder]]:
    """Each network of a run, with the folder that holds its checkpoints."""
    configs = enumerate(build.parts(config))
    return [(part, folder if part is config else folder.member(n)) for n, part in configs]
