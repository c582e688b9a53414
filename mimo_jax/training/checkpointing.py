"""What of the training state a checkpoint holds, and when one is due."""

import functools
import time
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from mimo_jax.config.schema import CheckpointSection
from mimo_jax.config.spec import RunSpec
from mimo_jax.core.sharding import jit_once
from mimo_jax.core.step import Learner, State
from mimo_jax.data.facts import DataFacts
from mimo_jax.errors import Diverged
from mimo_jax.io import console
from mimo_jax.store import checkpoints
from mimo_jax.store.folder import RunFolder
from mimo_jax.training import hosts


def starting_state(
    spec: RunSpec, data: DataFacts, learner: Learner, key: PRNGKeyArray, folder: RunFolder
) -> State:
    """The newest checkpoint's, or a fresh one. On a host other than the lead, zeros."""
    init = functools.partial(learner.init, image_shape=spec.input_shape(data))
    shapes = jax.eval_shape(init, key)
    if not hosts.is_lead():
        return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
    if not folder.steps():
        return jit_once(init)(key, given=spec.starting_variables(data))
    step, items = checkpoints.restore(folder, _items(shapes, shapes.weights))
    checkpoints.discard_after(folder, step)
    console.say(f"Resuming from step {step:,}")
    training = items["weights"] | items["training"]
    optimizer = jax.tree.unflatten(jax.tree.structure(shapes.optimizer), training.pop("optimizer"))
    return State(step=np.int32(step), optimizer=optimizer, **training)  # type: ignore[arg-type]


class Checkpointer:
    """Saves at the config's intervals, and at the end."""

    def __init__(
        self, every: CheckpointSection, learner: Learner, store: checkpoints.Checkpoints
    ) -> None:
        self._every, self._learner, self._store = every, learner, store
        self._saved_at = time.monotonic()

    def save_if_due(self, step: int, state: State, finishing: bool) -> None:
        """Weights that are not finite are never saved."""
        self._store.check()
        on_step = self._every.every_steps and step % self._every.every_steps == 0
        if finishing or on_step or time.monotonic() - self._saved_at >= self._every.every_seconds:
            items = jax.device_get(_items(state, self._learner.evaluated_weights(state)))
            if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(items)):
                raise Diverged(step)
            self._store.save(step, items)
            self._saved_at = time.monotonic()


def _items(state: State, evaluated: Any) -> dict[str, Any]:
    """Apart, so that evaluation reads only the weights. Optax's class names are not stored."""
    training = {"optimizer": jax.tree.leaves(state.optimizer), "augmentation": state.augmentation}
    if state.average:  # Then the weights that are trained are not those that are evaluated.
        training |= {"average": state.average, **state.weights}
    return {"weights": evaluated, "training": training}
