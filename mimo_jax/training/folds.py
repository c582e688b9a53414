"""Out-of-fold predictions: each training image, by networks that did not see it.

Heads on frozen features train in a moment, so every image can serve calibration and training both.
"""

import functools

import jax
import numpy as np
from jaxtyping import Float

from mimo_jax.config.spec import RunSpec
from mimo_jax.core.batch import Feed, epoch_order
from mimo_jax.core.draws import root_key
from mimo_jax.core.sharding import Sharding
from mimo_jax.core.step import State, TrainMetrics
from mimo_jax.data.facts import DataFacts
from mimo_jax.data.splits import Split
from mimo_jax.errors import Diverged
from mimo_jax.io import console
from mimo_jax.store.folder import FOLDS_FILE, RunFolder

FOLDS = 5


def predict_each(spec: RunSpec, train: Split, data: DataFacts, folder: RunFolder) -> None:
    """Saves the predictions. Each fold's networks go as far in their schedule as the run's have."""
    step = min(place.steps()[-1] for place in spec.checkpoint_folders(folder))
    folds = train.folds(FOLDS)
    if len(np.unique(folds)) < 2 or folder.read_arrays(FOLDS_FILE, step, ["member_logits"]):
        return
    logits = np.empty((spec.model.members, train.size, len(data.classes)), np.float32)
    with console.progress("Training across folds", len(np.unique(folds)), "fold") as bar:
        for held in (folds == fold for fold in np.unique(folds)):
            rest, progress = train.take(~held), step / spec.total_steps(data)
            logits[:, held] = _predicted(spec, data, rest, train.images[held], progress)
            bar.update()
    if not np.isfinite(logits).all():
        raise Diverged(step, "the predictions across folds")
    folder.write_arrays(
        FOLDS_FILE, member_logits=logits, labels=train.labels, files=train.names, step=step
    )


def _predicted(
    spec: RunSpec, data: DataFacts, train: Split, held: np.ndarray, progress: float
) -> Float[np.ndarray, "member image classes"]:
    data, singles = data._replace(train_images=train.size), spec.single_networks()
    learner = singles[0].learner(data, Sharding(jax.local_devices()[:1]))
    steps, per_epoch = round(progress * spec.total_steps(data)), spec.steps_per_epoch(data)
    initial = jax.jit(functools.partial(learner.init, image_shape=train.images.shape[1:]))

    @jax.jit
    def advance(state: State, feed: Feed, count: int) -> State:
        def one_step(_: int, state: State) -> State:
            return learner.step(state, TrainMetrics.empty(), feed)[0]

        return jax.lax.fori_loop(0, count, one_step, state)

    predictor, logits = spec.predictor(data), []
    for key in (root_key(single.seed) for single in singles):
        feed = learner.sharding.replicate(Feed.first_epoch(key, train.images, train.labels))
        state = learner.sharding.replicate(initial(key))
        for epoch, start in enumerate(range(0, max(1, steps), per_epoch)):
            feed = feed._replace(order=epoch_order(key, epoch, train.size))
            state = advance(state, feed, np.clip(steps - start, 1, per_epoch))
        logits.append(predictor(learner.evaluated_weights(state), held))
    return np.concatenate(logits)
