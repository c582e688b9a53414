"""Runs jobs as a Slurm array, through submitit."""

import getpass
import json
import shlex
import shutil
import signal
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import submitit

from mimo_jax.errors import Interrupted, MimoError, UsageError
from mimo_jax.io import console, files
from mimo_jax.study import runner
from mimo_jax.study.runner import Job

_POLL_SECONDS = 10
_DEFAULT_MINUTES = 240  # submitit cannot requeue without one. The user's --time replaces it.
_MOST_TIMEOUTS = 1000  # submitit's three would give up on a long run in a short queue.


class _Task(submitit.helpers.Checkpointable):
    """submitit requeues only a callable that has `checkpoint`. The run resumes by itself."""

    def __call__(self, job: Job) -> None:
        job.prepare_process()
        try:
            runner.work(job)
        except Interrupted as stop:
            if stop.signal_number == signal.SIGUSR2:
                signal.raise_signal(signal.SIGUSR2)  # Saved, so submitit's handler may requeue.
            # SIGTERM is pre-emption or scancel. Slurm knows which, if the job is still alive.
            while True:
                signal.pause()


def options(text: str) -> dict[str, Any]:
    """sbatch's long options, as submitit takes them."""
    if shutil.which("sbatch") is None:
        raise UsageError("--slurm needs sbatch, which is not on this machine's PATH.")
    parameters: dict[str, Any] = {}
    for word in shlex.split(text):
        name, _, value = word.removeprefix("--").partition("=")
        if not word.startswith("--") or "\n" in word:
            raise UsageError(f"Write Slurm options as --name=value, not {word!r}.")
        if name in ("array", "signal", "output", "error"):
            raise UsageError(f"The study sets Slurm's --{name} itself; leave it out.")
        parameters[name.replace("-", "_")] = value or True
    return parameters


def run(jobs: Sequence[Job], folder: Path, parameters: dict[str, Any]) -> None:
    """Waits for the jobs. Those that an earlier call left in the queue are not submitted again."""
    ledger = folder / "jobs.json"
    ids = json.loads(ledger.read_text()) if ledger.exists() else {}
    queued = _queued()
    if new := [job for job in jobs if queued is not None and ids.get(job.name) not in queued]:
        executor = submitit.SlurmExecutor(folder, max_num_timeout=_MOST_TIMEOUTS)
        executor.update_parameters(
            job_name="mimo_jax", time=_DEFAULT_MINUTES, additional_parameters=parameters
        )
        try:
            submitted = executor.map_array(_Task(), new)
        except submitit.core.utils.FailedJobError as error:
            raise UsageError(f"Slurm refused the jobs: {error}") from error
        ids |= {job.name: task.job_id for job, task in zip(new, submitted, strict=True)}
        files.write_json(ledger, ids)
    elif queued is None:
        raise MimoError("squeue does not answer. Try again when Slurm is back.")
    console.say(f"Slurm's logs are in {folder}. The jobs go on if you stop this command.")
    ours = {ids[job.name] for job in jobs}
    with console.progress("Slurm", len(ours), "run") as bar:
        while bar.n < len(ours):
            time.sleep(_POLL_SECONDS)
            if (queued := _queued()) is not None:
                bar.update(len(ours - queued) - bar.n)


def _queued() -> set[str] | None:
    """From squeue: submitit's own view needs accounting, which not every cluster keeps."""
    command = ["squeue", "--noheader", "--array", "--format=%i", f"--user={getpass.getuser()}"]
    answer = subprocess.run(command, capture_output=True, text=True, check=False)
    return None if answer.returncode else set(answer.stdout.split())
