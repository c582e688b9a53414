"""Fits a run's `Familiarity`, and keeps it in the run's folder."""

import functools

import jax
import numpy as np

from mimo_jax.data.splits import Dataset
from mimo_jax.evaluation.trained import Trained
from mimo_jax.metrics.familiarity import Familiarity, unit
from mimo_jax.store.folder import FAMILIARITY_FILE

MAX_REFERENCES, MAX_HELD_OUT = 4096, 1024
_NEIGHBOUR = 10
_ROWS_AT_ONCE = 4096


def fit(run: Trained, dataset: Dataset) -> Familiarity:
    """A frozen network has seen no training image, so each is held out from all the others.

    Else `val` is the held-out images, or without one, `test`. No reported score depends on them.
    """
    train = dataset.train
    rows = train.sample(MAX_REFERENCES)
    features = run.features(train.take(rows).images)
    # With few images of each class, the tenth nearest would be of another.
    neighbour = int(np.clip(len(rows) // len(dataset.classes) // 4, 1, _NEIGHBOUR))
    fitted = Familiarity(np.asarray(jax.jit(unit)(features), np.float16), neighbour, np.empty(0))
    if run.spec.model.frozen:
        groups = rows if train.groups is None else train.groups[rows]
        held = train.take(rows).sample(MAX_HELD_OUT)
        found = jax.jit(fitted.distance)(features[held], groups[held, None] == groups)
    else:
        held_out = (dataset.val or dataset.test).limit(MAX_HELD_OUT)
        found = distances(fitted, run.features(held_out.images))
    return fitted._replace(held_out=np.sort(found))


def distances(fitted: Familiarity, features: np.ndarray) -> np.ndarray:
    """For any number of images."""
    starts = range(0, len(features), _ROWS_AT_ONCE)
    return np.concatenate(
        [
            _distance(fitted.reference, fitted.neighbour, features[s : s + _ROWS_AT_ONCE])
            for s in starts
        ]
    )


@functools.partial(jax.jit, static_argnames="neighbour")
def _distance(reference: jax.Array, neighbour: int, features: jax.Array) -> jax.Array:
    """The reference is an argument and not a constant, so that runs share the compilation."""
    return Familiarity(reference, neighbour, np.empty(0)).distance(features)


def save(run: Trained, fitted: Familiarity) -> None:
    run.folder.write_arrays(FAMILIARITY_FILE, **fitted._asdict(), step=run.step)


def load(run: Trained) -> Familiarity | None:
    """None if the run has not been evaluated at this step, or only by the first release."""
    stored = run.folder.read_arrays(FAMILIARITY_FILE, run.step, Familiarity._fields)
    return Familiarity(**stored | {"neighbour": int(stored["neighbour"])}) if stored else None
