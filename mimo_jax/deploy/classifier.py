"""A run's calibrated predictions."""

import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PyTree, UInt8
from PIL import Image

from mimo_jax.data import images as image_files
from mimo_jax.errors import UsageError
from mimo_jax.evaluation.trained import Trained
from mimo_jax.io import console, files, outputs
from mimo_jax.metrics import conformal
from mimo_jax.metrics.calibration import Calibration
from mimo_jax.store.folder import RunFolder

BATCH = 64


class _ByImage(NamedTuple):
    labels: list[str]
    confidence: Float[np.ndarray, " image"]
    probs: Float[np.ndarray, "image classes"]
    in_set: Bool[np.ndarray, "image classes"]
    entropy: Float[np.ndarray, " image"]  # In nats.
    disagreement: Float[np.ndarray, " image"]  # The share of pairs of members that differ.


class Predictions(_ByImage):
    """`member_logits` is an attribute beside the tuple, so that this still unpacks into six."""

    member_logits: Float[np.ndarray, "member image classes"]  # Before the temperature.


class Classifier:
    """Needs only the run folder. Computes in full float32 on any device, as an export does."""

    def __init__(self, workdir: str | Path) -> None:
        with console.leaving_logging_unconfigured():
            self._run = Trained(RunFolder(workdir))
        self._network = self._run.predictor.network.clone(dtype=jnp.float32)
        self._compiled = jax.jit(self._outputs)
        self.classes: tuple[str, ...] = self._run.data.classes
        self.shape: tuple[int, ...] = self._run.data.shape
        self.metrics: dict[str, Any] = self._run.folder.metrics() or {}

    @functools.cached_property
    def calibration(self) -> Calibration:
        """Without held-out images: a temperature of 1, and sets of every class."""
        folder, classes = self._run.folder, len(self.classes)
        if not self._run.data.val_images:
            console.warn(
                f"{folder} held out no images, so its confidence is not rescaled and it has no "
                "prediction sets. For both, train with --config.data.val_fraction=0.1."
            )
            return Calibration(0, 1.0, 1.0, 0.0, [0.0] * classes, list(range(classes)))
        if self.metrics.get("step") != self._run.step:
            raise UsageError(
                f"{folder} has not been calibrated at step {self._run.step:,}. Let it finish, or "
                f"run: mimo-jax evaluate --workdir={folder}"
            )
        return Calibration(**self.metrics["calibration"])

    def predict(self, images: Iterable[Any], per_class: bool = False) -> Predictions:
        """For one or several files, Pillow images or uint8 arrays, of any size.

        With `per_class`, sets reach the coverage within each class, not just on average.
        """
        pixels = [image_files.pixels(image, self.shape) for image in _several(images)]
        if not pixels:
            raise UsageError("There are no images to predict.")
        batches = [pixels[start : start + BATCH] for start in range(0, len(pixels), BATCH)]
        answers = [self._predict_batch(np.stack(batch)) for batch in batches]
        found = {name: np.concatenate([batch[name] for batch in answers]) for name in answers[0]}
        probs = found["probs"]
        predictions = Predictions(
            labels=[self.classes[k] for k in probs.argmax(axis=1)],
            confidence=probs.max(axis=1),
            probs=probs,
            in_set=found["in_class_set" if per_class else "in_set"],
            entropy=found["entropy"],
            disagreement=found["disagreement"],
        )
        predictions.member_logits = found["logits"].swapaxes(0, 1)
        return predictions

    def export(self, path: str | Path) -> None:
        """Writes one file that runs without this package."""
        from mimo_jax.deploy import export

        target = files.local_path(path)
        outputs.check(target, export.is_export)
        calibration = self.calibration._asdict()
        self.predict(np.zeros(self.shape, np.uint8))  # Raises if the weights overflow.
        weights = jax.device_get(self._run.weights)

        def function(pixels: Array) -> dict[str, Array]:
            return {k: v for k, v in self._outputs(weights, pixels).items() if k != "logits"}

        export.write(target, function, self.shape, self.classes, calibration)

    def _predict_batch(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        padded = np.pad(pixels, ((0, BATCH - len(pixels)), (0, 0), (0, 0), (0, 0)))
        found = jax.device_get(self._compiled(self._run.weights, padded))
        self._run.check_finite(found["logits"][: len(pixels)])
        return {name: values[: len(pixels)] for name, values in found.items()}

    def _outputs(
        self, weights: list[PyTree], pixels: UInt8[Array, "image height width channel"]
    ) -> dict[str, Array]:
        predict = functools.partial(self._network.apply, method="predict")
        logits = jnp.concatenate([predict(part, pixels) for part in weights])  # type: ignore[misc]
        log_probs, members = self.calibration.log_probs(logits), len(logits)
        probs, choices = jnp.exp(log_probs), logits.argmax(axis=-1)
        differing = (choices[:, None] != choices).sum(axis=(0, 1))
        return {
            "logits": logits.swapaxes(0, 1),
            "probs": probs,
            "in_set": conformal.sets(probs, self.calibration.thresholds(per_class=False)),
            "in_class_set": conformal.sets(probs, self.calibration.thresholds(per_class=True)),
            "entropy": -(probs * log_probs).sum(axis=1),
            "disagreement": differing / max(1, members * (members - 1)),
        }


def _several(images: Any) -> Iterable[Any]:
    """An array that ends in a channel axis, or has only two, is one image and not a batch."""
    shape = tuple(getattr(images, "shape", ()))
    is_one_array = len(shape) == 2 or shape[2:] in ((1,), (3,), (4,))
    return [images] if is_one_array or isinstance(images, str | Path | Image.Image) else images
