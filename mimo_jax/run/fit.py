"""Brings one network up to its last step: restores it, trains it, logs and saves."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from mimo_jax import console
from mimo_jax.core.batch import Batch, Feed
from mimo_jax.core.step import Learner, State
from mimo_jax.data.splits import Dataset, Split
from mimo_jax.errors import Interrupted
from mimo_jax.run import build, figures, hosts, runtime
from mimo_jax.run.build import DataFacts
from mimo_jax.run.loop import Stretch, stretches
from mimo_jax.run.predictor import Predictor
from mimo_jax.run.scribe import Scribe, checkpoint_items
from mimo_jax.run.signals import Signals
from mimo_jax.store import checkpoints
from mimo_jax.store.folder import RunFolder

_PROFILED_STRETCHES = 3


def fit(config: ConfigDict, dataset: Dataset, data: DataFacts, folder: RunFolder) -> None:
    """Every host calls this. On return, the folder has a checkpoint at or past the last step."""
    learner, key = build.learner(config, data), build.root_key(config.seed)
    state = hosts.from_lead(_starting_state(learner, key, data, folder))
    first, last = int(state.step), build.last_step(config, data)
    if first >= last:
        return
    train, held = build.training_splits(config, dataset)
    evaluation_interval = build.evaluation_interval(config, data)
    with contextlib.ExitStack() as stack:
        signals = stack.enter_context(Signals())
        scribe = None
        if hosts.is_lead():
            if not (picture := folder.path / "inputs.png").exists():
                figures.inputs(picture, _first_batch(learner, state, key, train), data.classes)
            scribe = Scribe(config, dataset, data, folder, first, signals, stack)
        run = stretches(
            learner,
            state,
            train,
            key,
            last_step=last,
            pause_every=[config.checkpoint.every_steps or last, evaluation_interval],
            seconds=config.log.every_seconds,
            signals=signals,
            after_epoch=held and _adapter(config, data, learner, held),
        )
        del state  # The loop's first step takes over its buffers.
        for stretch in _profiled(run, folder) if config.log.profile and scribe else run:
            if scribe:
                scribe.note(stretch)
            if stretch.signal:
                break
    if number := stretch.signal or signals.received:  # It may have come during the last save.
        message = f"Stopped and saved at step {stretch.step:,}. The same command resumes."
        raise Interrupted(message, number)


def _starting_state(learner: Learner, key: Any, data: DataFacts, folder: RunFolder) -> State:
    init = functools.partial(learner.init, image_shape=data.shape)
    shapes = jax.eval_shape(init, key)
    if not hosts.is_lead():
        return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
    if not folder.steps():
        return runtime.jit_once(init)(key)
    step, items = checkpoints.restore(folder, checkpoint_items(shapes))
    checkpoints.discard_after(folder, step)
    console.say(f"Resuming from step {step:,}")
    structure = jax.tree.structure(shapes.optimizer)
    optimizer = jax.tree.unflatten(structure, items["training"]["optimizer"])
    training = items["training"] | {"optimizer": optimizer}
    return shapes._replace(step=np.int32(step), **items["weights"], **training)


def _first_batch(learner: Learner, state: State, key: Any, train: Split) -> Batch:
    feed = Feed.first_epoch(key, *train)
    return jax.device_get(runtime.jit_once(learner.batching)(feed, 0, state.augmentation))


def _adapter(
    config: ConfigDict, data: DataFacts, learner: Learner, held: Split
) -> Callable[[State], State]:
    """Lets the augmentation set its state from predictions on its hold-out."""
    predictor = Predictor(build.network(config, data), config.train.batch_size)

    @jax.jit
    def next_state(logits: Any, labels: Any) -> Any:
        by_input = jax.nn.softmax(logits).reshape(learner.batching.members, -1, *logits.shape[1:])
        return learner.batching.augmentation.next_state(by_input.mean(axis=1), labels)

    def adapt(state: State) -> State:
        logits = predictor(jax.device_get(state.weights), held.images)
        found = hosts.from_lead(jax.device_get(next_state(logits, held.labels)))
        return state._replace(augmentation=learner.spread.replicate(found))

    return adapt


def _profiled(run: Iterator[Stretch], folder: RunFolder) -> Iterator[Stretch]:
    """Traces a few stretches after the first, which compiles."""
    yield next(run)
    with jax.profiler.trace(folder.path / "tensorboard", create_perfetto_trace=True):
        yield from (stretch for _, stretch in zip(range(_PROFILED_STRETCHES), run, strict=False))
    console.say(f"Profile: {folder}/tensorboard/plugins/profile (open in Perfetto or XProf)")
    yield from run
