"""The Python interface. `mimo_jax` offers these names at its top level."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from mimo_jax import catalog
from mimo_jax.config import files, resolve
from mimo_jax.config.fields import updated
from mimo_jax.core.augment import Augmentation
from mimo_jax.core.augment import Context as Context
from mimo_jax.core.augment import Example as Example
from mimo_jax.data import arrays
from mimo_jax.deploy.classifier import Classifier
from mimo_jax.deploy.classifier import Predictions as Predictions
from mimo_jax.errors import MimoError as MimoError
from mimo_jax.errors import UsageError
from mimo_jax.nets.trunks import Trunk
from mimo_jax.run import training
from mimo_jax.store.folder import RunFolder


def train(
    config: ConfigDict | str | Path,
    workdir: str | Path,
    overrides: Mapping[str, Any] | None = None,
    *,
    images: Any = None,
    labels: Any = None,
    classes: Sequence[str] | None = None,
) -> Classifier:
    """Trains or resumes a run, as the `train` command does.

    Args:
        config: A config, a config file, or the name of a shipped one.
        workdir: The run folder.
        overrides: Values by dotted field, such as `{"train.epochs": 5}`.
        images: uint8 images to use in place of the config's data. The run folder keeps a copy.
        labels: One for each image: names, or positions in `classes`.
        classes: The classes' names.
    """
    config = updated(
        config if isinstance(config, ConfigDict) else files.load(config), overrides or {}
    )
    folder = RunFolder(workdir)
    if (images is None) != (labels is None):
        raise UsageError("images and labels go together.")
    if images is not None:
        longest = max((max(np.shape(image)[:2], default=0) for image in images), default=0)
        size = config.data.size or min(max(longest, 8), 64)
        config = updated(config, {"data.name": "arrays", "data.size": size})
        resolve(config)  # Refuses a bad config before the images are written.
        config.data.dir = str(arrays.save(folder.path, images, labels, classes, size))
    training.train(config, folder)
    return load(folder.path)


def load(workdir: str | Path) -> Classifier:
    """Restores a run from its folder alone. It imports no code that the folder names."""
    return Classifier(workdir)


def register_trunk(name: str, trunk: type[Trunk]) -> None:
    """Makes `model.name=NAME` build this trunk."""
    catalog.TRUNKS.extend(name, trunk)


def register_augmentation(name: str, augmentation: Augmentation) -> None:
    """Makes `augmentation=NAME` apply this to each image, after the crop and flip."""
    catalog.AUGMENTATIONS.extend(name, catalog.AugmentationRow(name, lambda config: augmentation))
