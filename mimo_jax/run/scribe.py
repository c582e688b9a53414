"""The lead host's work after each stretch of steps: the bar, the curves and the checkpoints."""

import contextlib
import time
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from mimo_jax import console
from mimo_jax.core.step import State
from mimo_jax.data.splits import Dataset
from mimo_jax.errors import Diverged
from mimo_jax.metrics import summary
from mimo_jax.run import build
from mimo_jax.run.build import DataFacts
from mimo_jax.run.loop import Stretch
from mimo_jax.run.predictor import Predictor
from mimo_jax.run.signals import Signals
from mimo_jax.store import checkpoints
from mimo_jax.store.curves import Curves
from mimo_jax.store.folder import RunFolder


def checkpoint_items(state: State) -> dict[str, Any]:
    """Apart, so that evaluation reads only the weights. Optax's class names are not stored."""
    training = {"optimizer": jax.tree.leaves(state.optimizer), "augmentation": state.augmentation}
    return {"weights": state.weights, "training": training}


class Scribe:
    """What it opens is closed with `stack`."""

    def __init__(
        self,
        config: ConfigDict,
        dataset: Dataset,
        data: DataFacts,
        folder: RunFolder,
        first_step: int,
        signals: Signals,
        stack: contextlib.ExitStack,
    ) -> None:
        self.saving, self.test, self.signals = config.checkpoint, dataset.test, signals
        self.last_step = build.last_step(config, data)
        self.evaluation_interval = build.evaluation_interval(config, data)
        self.schedule = jax.jit(build.schedule(config, data))
        self.predictor = Predictor(build.network(config, data), config.train.batch_size)
        self.checkpoints = stack.enter_context(checkpoints.Checkpoints(folder))
        curves = Curves(folder.path / "tensorboard", first_step + 1)
        self.curves = stack.enter_context(contextlib.closing(curves))
        name = f"{folder.path.parent.name}/{folder.path.name}"
        self.bar = stack.enter_context(console.progress(name, self.last_step, "step", first_step))
        self.first_step, self.saved_at = first_step, time.monotonic()

    def note(self, stretch: Stretch) -> None:
        self._log(stretch)
        self.checkpoints.check()
        finishing = stretch.signal or stretch.step == self.last_step
        on_step = self.saving.every_steps and stretch.step % self.saving.every_steps == 0
        if finishing or on_step or time.monotonic() - self.saved_at >= self.saving.every_seconds:
            self._save(stretch)
        if not finishing and stretch.step % self.evaluation_interval == 0:
            with self.signals.abandoning():
                self._evaluate(stretch)

    def _log(self, stretch: Stretch) -> None:
        if self.bar.n == self.first_step:
            self.bar.unpause()  # The time left should not count compilation.
        self.bar.set_postfix(loss=f"{stretch.loss:.3f}", refresh=False)
        self.bar.update(stretch.step - self.bar.n)
        values = {name: getattr(stretch, name) for name in ("loss", "accuracy", "rows_per_second")}
        values["learning_rate"] = float(self.schedule(stretch.step - 1))
        self.curves.add(stretch.step, "train", values)

    def _save(self, stretch: Stretch) -> None:
        items = jax.device_get(checkpoint_items(stretch.state))
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(items)):
            raise Diverged(stretch.step)
        self.checkpoints.save(stretch.step, items)
        self.saved_at = time.monotonic()

    def _evaluate(self, stretch: Stretch) -> None:
        logits = self.predictor(jax.device_get(stretch.state.weights), self.test.images)
        self.curves.add_scores(stretch.step, summary.of_members(logits, self.test.labels))
