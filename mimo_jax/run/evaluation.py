"""Scores a trained run, and keeps the results in its folder."""

import contextlib
from typing import Any

from mimo_jax import console
from mimo_jax.config import resolve
from mimo_jax.config.fields import updated
from mimo_jax.data.splits import Dataset
from mimo_jax.errors import MimoError, UsageError
from mimo_jax.metrics import summary
from mimo_jax.run import build, figures, messages, runtime
from mimo_jax.run.trained import Trained
from mimo_jax.store.curves import Curves
from mimo_jax.store.folder import FORMAT, RunFolder

Metrics = dict[str, Any]


def evaluate(folder: RunFolder, data_dir: str | None = None) -> Metrics:
    """Works on a folder that is read-only or still training too, but then saves nothing."""
    runtime.configure()
    with runtime.explaining_memory(), contextlib.ExitStack() as stack:
        run = Trained(folder)
        if data_dir is not None:
            run.config = resolve(updated(run.config, {"data.dir": data_dir}))
        dataset = build.dataset(run.config)
        if (len(dataset.classes), dataset.test.images.shape[1:]) != (
            len(run.data.classes),
            run.data.shape,
        ):
            raise UsageError(f"This is not the kind of data that {folder} was trained on.")
        if not (keep := dataset.test.digest() == run.data.test_digest):
            console.warn("these are not the run's own test images, so the scores are not saved.")
        else:
            try:
                stack.enter_context(folder.claimed())
            except MimoError:
                console.warn(f"{folder} is in use or read-only, so the scores are not saved.")
                keep = False
        return score(run, dataset, keep)


def score(run: Trained, dataset: Dataset, keep: bool = True) -> Metrics:
    """To `keep` the results, the caller must hold the folder's claim."""
    logits = run.member_logits(dataset.test.images)
    metrics = {
        "format": FORMAT,
        "step": run.step,
        "total_steps": build.total_steps(run.config, run.data),
        "test": summary.of_members(logits, dataset.test.labels),
    }
    if keep:
        folder = run.folder
        folder.write_predictions("test", logits, dataset.test.labels)
        figures.reliability(
            folder.path / "reliability.png", metrics["test"], messages.title(run.config)
        )
        with contextlib.closing(Curves(folder.path / "tensorboard")) as curves:
            curves.add_scores(run.step, metrics["test"])
        folder.write("metrics.json", metrics)  # Last, since it marks the results as complete.
    return metrics
