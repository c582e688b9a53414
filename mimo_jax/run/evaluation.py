"""Scores a trained run, and keeps the results in its folder."""

import contextlib
from collections.abc import Sequence
from typing import Any

from mimo_jax import console
from mimo_jax.config import resolve
from mimo_jax.config.fields import updated
from mimo_jax.data.corrupted import TYPES
from mimo_jax.data.splits import Dataset
from mimo_jax.errors import MimoError, UsageError
from mimo_jax.metrics import summary
from mimo_jax.metrics.calibration import Calibration
from mimo_jax.run import build, cost, figures, messages, robustness, runtime
from mimo_jax.run.trained import Trained
from mimo_jax.store.curves import Curves
from mimo_jax.store.folder import FORMAT, RunFolder

Metrics = dict[str, Any]


def evaluate(folder: RunFolder, data_dir: str | None = None, corrupted: bool = False) -> Metrics:
    """Works on a folder that is read-only or still training too, but then saves nothing."""
    runtime.configure()
    with runtime.explaining_memory(), contextlib.ExitStack() as stack:
        run = Trained(folder)
        if data_dir is not None:
            run.config = resolve(updated(run.config, {"data.dir": data_dir}))
        if corrupted and build.corruptions(run.config) is None:
            raise UsageError(f"--corrupted is for CIFAR; {run.config.data.name} has no such set.")
        dataset = build.dataset(run.config)
        if (dataset.classes, dataset.test.images.shape[1:]) != (run.data.classes, run.data.shape):
            raise UsageError(f"These are not the classes or the size that {folder} was trained on.")
        digests = dataset.test.digest(), dataset.val.digest() if dataset.val else ""
        if not (keep := digests == (run.data.test_digest, run.data.val_digest)):
            console.warn("these are not the run's own images, so the scores are not saved.")
        else:
            try:
                stack.enter_context(folder.claimed())
            except MimoError:
                console.warn(f"{folder} is in use or read-only, so the scores are not saved.")
                keep = False
        metrics = score(run, dataset, keep)
        if corrupted and "corrupted" not in (metrics := add_corrupted(run, metrics, keep=keep)):
            raise UsageError("No corrupted set could be read; the warning above says why.")
        return metrics


def score(run: Trained, dataset: Dataset, keep: bool = True) -> Metrics:
    """To `keep` the results, the caller must hold the folder's claim."""
    logits = run.member_logits(dataset.test.images)
    metrics: Metrics = {
        "format": FORMAT,
        "step": run.step,
        "total_steps": build.total_steps(run.config, run.data),
        "cost": cost.of(run.config, run.data)._asdict(),
        "test": summary.of_members(logits, dataset.test.labels),
    }
    if dataset.test.size > 1:
        metrics["temperature_scaled"] = summary.temperature_scaled(logits, dataset.test.labels)
    if val := dataset.val:
        coverage = run.config.calibration.coverage
        calibration = Calibration.fit(run.member_logits(val.images), val.labels, coverage)
        metrics["classes"] = list(run.data.classes)
        metrics["calibration"] = calibration._asdict()
        metrics["calibrated"] = calibration.assess(logits, dataset.test.labels)
    if keep:
        folder = run.folder
        if (stored := folder.metrics() or {}).get("step") == run.step and "corrupted" in stored:
            metrics["corrupted"] = stored["corrupted"]
        folder.write_predictions("test", logits, dataset.test.labels)
        figures.reliability(
            folder.path / "reliability.png", metrics["test"], messages.title(run.config)
        )
        if val:
            figures.calibration(folder.path / "calibration.png", metrics)
        with contextlib.closing(Curves(folder.path / "tensorboard")) as curves:
            curves.add_scores(run.step, metrics["test"])
        folder.write("metrics.json", metrics)  # Last, since it marks the results as complete.
    return metrics


def add_corrupted(
    run: Trained, metrics: Metrics, kinds: Sequence[str] = TYPES, keep: bool = True
) -> Metrics:
    """Saves after each type, so that a later call fills in only the rest."""
    known = metrics.get("corrupted", {}).get("sets", {})
    if source := build.corruptions(run.config):
        for scores in robustness.score(run, source, known, kinds):
            metrics = metrics | {"corrupted": scores}
            if keep:
                run.folder.write("metrics.json", metrics)
    return metrics
