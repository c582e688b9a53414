"""Carries out one run of a study, wherever it was launched."""

import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mimo_jax import console, files
from mimo_jax.config.files import execute
from mimo_jax.errors import Interrupted, MimoError
from mimo_jax.run import evaluation, training
from mimo_jax.run.trained import Trained
from mimo_jax.study.plan import Run

FAILURE_FILE = "failure.txt"


class Job(NamedTuple):
    run: Run
    corruptions: Sequence[str]  # The types that were found, so that no job tries a download.
    code: Sequence[Path] = ()  # Files to run first, which may add to the catalogue.


def work(job: Job) -> None:
    """A failure is left in the run's folder, for the study to name."""
    try:
        _train_and_score(job)
    except Interrupted:
        raise
    except Exception as error:
        text = str(error) if isinstance(error, MimoError) else traceback.format_exc()
        console.say(f"error: {job.run.name}: {text}")
        cause = text if isinstance(error, MimoError) else f"{type(error).__name__}: {error}"
        if job.run.folder.is_dir():
            files.write_text(job.run.folder / FAILURE_FILE, cause)


def _train_and_score(job: Job) -> None:
    for path in job.code:
        execute(path, "get_config")
    folder = job.run.open()
    metrics = training.train(job.run.config, folder)
    assert metrics is not None, "A study's runs each have one host."
    with folder.claimed():
        if job.corruptions:
            run = Trained(folder)
            run.config.data.dir = job.run.config.data.dir
            evaluation.add_corrupted(run, metrics, job.corruptions)
        if metrics["step"] == metrics["total_steps"] and folder.has_checkpoint():
            folder.keep_only_weights()
    test = metrics["test"]
    console.say(f"{job.run.name}: accuracy {test['accuracy']:.2%}, ECE {test['ece']:.4f}\n")
