"""A run restored from its folder alone."""

from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from mimo_jax.config.spec import RunSpec
from mimo_jax.data import images as image_files
from mimo_jax.data.splits import Images
from mimo_jax.errors import Diverged
from mimo_jax.io import console
from mimo_jax.nets.network import Outputs
from mimo_jax.store import checkpoints
from mimo_jax.store.folder import RunFolder
from mimo_jax.store.status import edited_plugins


class Trained:
    """The newest weights of each of a run's networks. `changes` replace stored fields."""

    def __init__(self, folder: RunFolder, changes: Mapping[str, Any] | None = None) -> None:
        self.folder, self.data = folder, folder.data()
        self.spec = RunSpec.stored(folder, changes)
        if edited := edited_plugins(folder, self.spec.plugins):
            console.warn(f"the plug-in for {' and '.join(edited)} has been edited since training.")
        places, diverged_at = (
            self.spec.checkpoint_folders(folder),
            folder.record().get("diverged_at"),
        )
        if diverged_at and not all(0 < max(f.steps(), default=0) < diverged_at for f in places):
            raise Diverged(diverged_at)
        self.predictor = self.spec.predictor(self.data)
        shapes = {
            "weights": self.spec.network(self.data).weight_shapes(self.spec.input_shape(self.data))
        }
        restored = [checkpoints.restore(place, shapes) for place in places]
        self.step = min(step for step, _ in restored)
        if diverged_at:
            console.warn(f"{folder} diverged at step {diverged_at}; this is step {self.step}.")
        self.weights = [
            self.predictor.sharding.replicate(items["weights"]) for _, items in restored
        ]

    @property
    def class_shares(self) -> list[float]:
        """Of the training images, if training was balanced."""
        return np.exp(self.predictor.network.log_prior).tolist()

    def outputs(self, images: Images) -> Outputs:
        """Of all the run's networks, for images of any size. Raises unless they are finite."""
        inputs = self.spec.inputs(image_files.resized(images, self.data.shape))
        found = self.joined(inputs, [self.predictor.outputs(w, inputs) for w in self.weights], np)
        self.check_finite(np.asarray(found.logits))
        return found

    def features(self, images: Images) -> np.ndarray:
        if self.spec.extractor:
            return self.spec.extractor(images).squeeze((1, 2))
        return np.asarray(self.outputs(images).features)

    def joined(self, inputs: Any, parts: Sequence[Outputs], numpy: ModuleType) -> Outputs:
        """A frozen run's features are its inputs, which know of more than its classes."""
        logits, features = zip(*parts, strict=True)
        features = (inputs.squeeze((1, 2)),) if self.spec.model.frozen else features
        return Outputs(numpy.concatenate(logits), numpy.concatenate(features, axis=1))

    def check_finite(self, logits: np.ndarray) -> None:
        """Finite weights can still overflow."""
        if not np.isfinite(logits).all():
            raise Diverged(self.step, f"the predictions of {self.folder}")
