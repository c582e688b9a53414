"""The one training step, which every method shares."""

import dataclasses
from typing import Any, NamedTuple

import flax.struct
import jax
import jax.numpy as jnp
import optax
from clu import metrics
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, Int, PRNGKeyArray, PyTree

from mimo_jax.core.batch import Batch, Batching, Feed
from mimo_jax.core.draws import Purpose, keys_for
from mimo_jax.core.objective import Loss
from mimo_jax.core.sharding import BY_ROWS, WHOLE, Sharding
from mimo_jax.nets.network import Network


class State(NamedTuple):
    """All that a step changes."""

    step: Int[Array, ""]
    params: PyTree
    batch_stats: PyTree
    optimizer: PyTree
    augmentation: PyTree
    average: PyTree = ()  # Of `weights`, if one is kept. It starts at 0.

    @property
    def weights(self) -> dict[str, Any]:
        """All that prediction needs."""
        return {"params": self.params, "batch_stats": self.batch_stats}


@flax.struct.dataclass
class TrainMetrics(metrics.Collection):
    """Means since the last log. They stay on the device, so that the host need not wait."""

    loss: metrics.Average.from_output("loss")  # type: ignore[valid-type]
    accuracy: metrics.Average.from_output("accuracy")  # type: ignore[valid-type]
    finite: metrics.Average.from_output("finite")  # type: ignore[valid-type]


@dataclasses.dataclass(frozen=True)
class Learner:
    """The pure functions that start and advance a `State`."""

    network: Network
    batching: Batching
    loss: Loss
    optimizer: optax.GradientTransformation
    ema: float  # The decay of the average of the weights; 0 keeps none.
    sharding: Sharding

    def init(self, key: PRNGKeyArray, image_shape: tuple[int, ...], given: PyTree = ()) -> State:
        """The `given` variables, a pretrained network's, take the place of those that are drawn."""
        images = jnp.zeros((1, *image_shape), jnp.uint8)
        variables = self.network.init(keys_for(key)[Purpose.WEIGHTS], images, method="predict")
        if given:
            variables = unflatten_dict(flatten_dict(variables) | flatten_dict(given))
        params = variables["params"]
        batch_stats = variables.get("batch_stats", {})
        batching = self.batching
        augmentation = batching.augmentation.initial_state(batching.members, batching.classes)
        state = State(jnp.int32(0), params, batch_stats, self.optimizer.init(params), augmentation)
        return state._replace(average=optax.tree.zeros_like(state.weights)) if self.ema else state

    def forward(self, params: PyTree, batch_stats: PyTree, batch: Batch) -> tuple[Array, Any]:
        """The loss, with the new running statistics and the batch's accuracy."""
        logits, updated = self.network.apply(
            {"params": params, "batch_stats": batch_stats},
            batch.pixels,
            batch.masks,
            batch.keys,
            mutable=["batch_stats"],
        )
        accuracy = jnp.mean(logits.argmax(axis=-1) == batch.targets.argmax(axis=-1))
        return self.loss(logits, batch), (updated.get("batch_stats", {}), accuracy)

    def step(self, state: State, totals: TrainMetrics, feed: Feed) -> tuple[State, TrainMetrics]:
        """Builds the step's batch, and learns from it."""
        batch = self.batching(feed, state.step, state.augmentation, self.sharding.split_rows)
        (loss, (batch_stats, accuracy)), gradients = self.sharding.average(
            jax.value_and_grad(self.forward, has_aux=True)(state.params, state.batch_stats, batch)
        )
        updates, optimizer = self.optimizer.update(gradients, state.optimizer, state.params)
        params = optax.apply_updates(state.params, updates)
        state = state._replace(
            step=state.step + 1, params=params, batch_stats=batch_stats, optimizer=optimizer
        )
        if self.ema:
            average = optax.incremental_update(state.weights, state.average, 1 - self.ema)
            state = state._replace(average=average)
        latest = TrainMetrics.single_from_model_output(
            loss=loss, accuracy=accuracy, finite=jnp.isfinite(loss).astype(jnp.float32)
        )
        return state, totals.merge(latest)

    def compiled_step(self) -> Any:
        """`step`, which takes over the buffers of the state that it is given."""
        feed: list[Any] = [BY_ROWS if name == "fetched" else WHOLE for name in Feed._fields]
        return self.sharding.compile(self.step, donate=(0,), layout=(WHOLE, WHOLE, Feed(*feed)))

    def evaluated_weights(self, state: State) -> PyTree:
        """The average, corrected for its start at 0 as Adam's moments are; else the weights.

        They are on the host, since one host may ask for them without the others.
        """
        if not self.ema:
            return jax.device_get(state.weights)
        average, step = jax.device_get((state.average, state.step))
        return jax.tree.map(lambda leaf: leaf / (1 - self.ema ** int(step)), average)
