"""Scores a trained run, and keeps the results in its folder."""

import contextlib
from collections.abc import Sequence
from typing import Any

from mimo_jax.data.corrupted import TYPES
from mimo_jax.data.splits import Dataset
from mimo_jax.errors import MimoError, UsageError
from mimo_jax.evaluation import figures, robustness
from mimo_jax.evaluation.sets import CLEAN, CORRUPTED
from mimo_jax.evaluation.trained import Trained
from mimo_jax.io import console, machine
from mimo_jax.metrics import summary
from mimo_jax.metrics.calibration import Calibration
from mimo_jax.store.curves import Curves
from mimo_jax.store.folder import FORMAT, RunFolder
from mimo_jax.store.status import edited_plugins

Metrics = dict[str, Any]  # What metrics.json holds.


def evaluate(folder: RunFolder, data_dir: str | None = None, corrupted: bool = False) -> Metrics:
    """Works on a folder that is read-only or still training too, but then saves nothing."""
    with machine.explaining_memory(), contextlib.ExitStack() as stack:
        run, obstacle = Trained(folder, {"data.dir": data_dir} if data_dir else None), None
        if corrupted and run.spec.source.corruptions() is None:
            raise UsageError(f"--corrupted is for CIFAR; {run.spec.data.name} has no such set.")
        dataset, data = run.spec.load_data(run.data.first_release)
        if (data.classes, data.shape) != (run.data.classes, run.data.shape):
            raise UsageError(f"These are not the classes or the size that {folder} was trained on.")
        if not data.scores_like(run.data):
            obstacle = "these are not the run's own images"
        elif edited_plugins(folder, run.spec.plugins):
            obstacle = "this is not the run's own code"
        else:
            try:
                stack.enter_context(folder.claimed())
            except MimoError:
                obstacle = f"{folder} is in use or read-only"
        if obstacle:
            console.warn(f"{obstacle}, so the scores are not saved.")
        metrics = score(run, dataset, keep=not obstacle)
        if corrupted:
            metrics = add_corrupted(run, metrics, keep=not obstacle)
            if CORRUPTED.key not in metrics:
                raise UsageError("No corrupted set could be read; the warning above says why.")
        return metrics


def score(run: Trained, dataset: Dataset, keep: bool = True) -> Metrics:
    """To `keep` the results, the caller must hold the folder's claim."""
    logits, labels = run.member_logits(dataset.test.images), dataset.test.labels
    scores = summary.of_members(logits, labels)
    metrics: Metrics = {
        "format": FORMAT,
        "step": run.step,
        "total_steps": run.spec.total_steps(run.data),
        "cost": run.spec.cost(run.data)._asdict(),
        CLEAN.key: scores,
    }
    if dataset.test.size > 1:
        metrics["temperature_scaled"] = summary.temperature_scaled(logits, labels)
    if val := dataset.val:
        coverage = run.spec.calibration.coverage
        calibration = Calibration.fit(run.member_logits(val.images), val.labels, coverage)
        metrics["classes"] = list(run.data.classes)
        metrics["calibration"] = calibration._asdict()
        metrics["calibrated"] = calibration.assess(logits, labels)
    if keep:
        folder = run.folder
        if (stored := folder.metrics() or {}).get("step") == run.step and CORRUPTED.key in stored:
            metrics[CORRUPTED.key] = stored[CORRUPTED.key]
        folder.write_predictions(CLEAN.key, logits, labels)
        figures.reliability(folder.path / "reliability.png", scores, run.spec.title)
        if val:
            figures.calibration(folder.path / "calibration.png", metrics)
        with contextlib.closing(Curves(folder.path / "tensorboard")) as curves:
            curves.add_scores(run.step, scores)
        folder.write("metrics.json", metrics)  # Last, since it marks the results as complete.
    return metrics


def add_corrupted(
    run: Trained, metrics: Metrics, kinds: Sequence[str] = TYPES, keep: bool = True
) -> Metrics:
    """Saves after each type, so that a later call fills in only the rest."""
    if source := run.spec.source.corruptions():
        for scores in robustness.score(run, source, robustness.scored_sets(metrics), kinds):
            metrics = metrics | {CORRUPTED.key: scores}
            if keep:
                run.folder.write("metrics.json", metrics)
    return metrics
