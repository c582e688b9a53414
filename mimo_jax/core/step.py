"""The one training step, which every method shares."""

import dataclasses
from typing import Any, NamedTuple

import flax.linen as nn
import flax.struct
import jax
import jax.numpy as jnp
import optax
from clu import metrics
from jaxtyping import Array, Int, PRNGKeyArray, PyTree

from mimo_jax.core.batch import Batch, Batching, Feed
from mimo_jax.core.draws import Purpose, keys_for
from mimo_jax.core.objective import member_losses
from mimo_jax.core.spread import Spread


class State(NamedTuple):
    step: Int[Array, ""]
    params: PyTree
    batch_stats: PyTree
    optimizer: PyTree
    augmentation: PyTree

    @property
    def weights(self) -> dict[str, Any]:
        """All that prediction needs."""
        return {"params": self.params, "batch_stats": self.batch_stats}


@flax.struct.dataclass
class Tally(metrics.Collection):
    """Means since the last log. They stay on the device, so that the host need not wait."""

    loss: metrics.Average.from_output("loss")  # type: ignore[valid-type]
    accuracy: metrics.Average.from_output("accuracy")  # type: ignore[valid-type]
    finite: metrics.Average.from_output("finite")  # type: ignore[valid-type]


@dataclasses.dataclass(frozen=True)
class Learner:
    network: nn.Module
    batching: Batching
    optimizer: optax.GradientTransformation
    weight_root: float
    loss_scale: float
    spread: Spread

    def init(self, key: PRNGKeyArray, image_shape: tuple[int, ...]) -> State:
        images = jnp.zeros((1, *image_shape), jnp.uint8)
        variables = self.network.init(keys_for(key)[Purpose.WEIGHTS], images, method="predict")
        params = variables["params"]
        batch_stats = variables.get("batch_stats", {})
        batching = self.batching
        augmentation = batching.augmentation.initial_state(batching.members, batching.classes)
        return State(jnp.int32(0), params, batch_stats, self.optimizer.init(params), augmentation)

    def loss(self, params: PyTree, batch_stats: PyTree, batch: Batch) -> tuple[Array, Any]:
        """The sum over members, with the new running statistics and the batch's accuracy."""
        logits, updated = self.network.apply(
            {"params": params, "batch_stats": batch_stats},
            batch.pixels,
            batch.masks,
            batch.keys,
            mutable=["batch_stats"],
        )
        losses = member_losses(logits, batch.targets, batch.masks, self.weight_root)
        accuracy = jnp.mean(logits.argmax(axis=-1) == batch.targets.argmax(axis=-1))
        return self.loss_scale * losses.sum(), (updated.get("batch_stats", {}), accuracy)

    def step(self, state: State, tally: Tally, feed: Feed) -> tuple[State, Tally]:
        batch = self.batching(feed, state.step, state.augmentation, self.spread.split_rows)
        (loss, (batch_stats, accuracy)), gradients = self.spread.average(
            jax.value_and_grad(self.loss, has_aux=True)(state.params, state.batch_stats, batch)
        )
        updates, optimizer = self.optimizer.update(gradients, state.optimizer, state.params)
        params = optax.apply_updates(state.params, updates)
        latest = Tally.single_from_model_output(
            loss=loss, accuracy=accuracy, finite=jnp.isfinite(loss).astype(jnp.float32)
        )
        state = State(state.step + 1, params, batch_stats, optimizer, state.augmentation)
        return state, tally.merge(latest)

    def compiled_step(self) -> Any:
        """`step`, which takes over the buffers of the state that it is given."""
        return self.spread.compile(self.step, donate=(0,))
