"""A run restored from its folder alone."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Float, UInt8

from mimo_jax.config.spec import RunSpec
from mimo_jax.errors import Diverged
from mimo_jax.io import console
from mimo_jax.store import checkpoints
from mimo_jax.store.folder import RunFolder
from mimo_jax.store.status import edited_plugins


class Trained:
    """The newest weights of each of a run's networks. `changes` replace stored fields."""

    def __init__(self, folder: RunFolder, changes: Mapping[str, Any] | None = None) -> None:
        self.folder, self.data = folder, folder.data()
        self.spec = RunSpec.read(folder.config()).changed(changes or {})
        if edited := edited_plugins(folder, self.spec.plugins):
            console.warn(f"the plug-in for {' and '.join(edited)} has been edited since training.")
        places, diverged_at = (
            self.spec.checkpoint_folders(folder),
            folder.record().get("diverged_at"),
        )
        if diverged_at and not all(0 < max(f.steps(), default=0) < diverged_at for f in places):
            raise Diverged(diverged_at)
        self.predictor = self.spec.predictor(self.data)
        shapes = {"weights": self.spec.network(self.data).weight_shapes(self.data.shape)}
        restored = [checkpoints.restore(place, shapes) for place in places]
        self.step = min(step for step, _ in restored)
        if diverged_at:
            console.warn(f"{folder} diverged at step {diverged_at}; this is step {self.step}.")
        self.weights = [
            self.predictor.sharding.replicate(items["weights"]) for _, items in restored
        ]

    def member_logits(
        self, images: UInt8[np.ndarray, "image height width channel"]
    ) -> Float[np.ndarray, "member image classes"]:
        """Raises unless they are finite."""
        logits = np.concatenate([self.predictor(weights, images) for weights in self.weights])
        self.check_finite(logits)
        return logits

    def check_finite(self, logits: np.ndarray) -> None:
        """Finite weights can still overflow."""
        if not np.isfinite(logits).all():
            raise Diverged(self.step, f"the predictions of {self.folder}")
