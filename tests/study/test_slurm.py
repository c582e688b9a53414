"""With stand-ins for Slurm's commands. docs/development.md says how to try the real one."""

import os
import pickle
import signal

import pytest

from mimo_jax.training.signals import Signals
from tests.support import TINY

STUDY = "study", "--config=digits", *TINY[1:], "--config.method=base,mimo", "--only=*_mixup/seed0"
OPTIONS = "--partition=gpu --gres=gpu:1 --mem-per-cpu=3G --exclusive --time=1:30:00"
SLURM = f"--slurm={OPTIONS}", "--slurm_jobs=1", "--slurm_setup=module load cuda"


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    monkeypatch.setenv("SUBMITIT_LOG_LEVEL", "NOCONFIG")  # Its logging would close pytest's.
    from mimo_jax.study import slurm

    commands = {
        "sbatch": f'cp "$1" {tmp_path}/script; echo Submitted batch job 41',
        "srun": "",
        "squeue": "",
    }
    for name, body in commands.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(slurm, "_POLL_SECONDS", 0)
    return slurm


def test_slurm_gets_the_dry_runs_script_and_no_job_twice(cli, slurm, tmp_path, monkeypatch):
    command = *STUDY, *SLURM, f"--workdir={tmp_path}/s"
    shown = cli(*command, "--dry_run")[1]
    assert not (tmp_path / "s").exists()
    status, _, err = cli(*command)
    assert status == 1 and f"mixup/seed0 (job 41_1, log {tmp_path}/s/slurm/41_1_0_log.err)" in err
    script = (tmp_path / "script").read_text()
    for option in ("array=0-1%1", "partition=gpu", "cpus-per-task=2", "exclusive", "signal=USR2"):
        assert f"#SBATCH --{option}" in script
    assert script.count("--time") == script.count("--mem") == 1 and "--time=1:30:00" in script
    assert script in shown and script.index("module load cuda") < script.index("srun")

    (tmp_path / "script").unlink()
    queue = iter([{"41_0", "41_1"}, set()])
    monkeypatch.setattr(slurm, "_queued", lambda: next(queue))
    cli(*command)
    assert not (tmp_path / "script").exists()


def test_memory_is_asked_for_by_the_size_of_the_data(slurm, tmp_path):
    assert "--mem=11G" in slurm.Array.parse(tmp_path, "", (), 5).script(9, data_bytes=10**9)


def test_a_job_that_asked_for_a_gpu_and_finds_none_fails(cli, slurm, tmp_path):
    cli(*STUDY, *SLURM, f"--workdir={tmp_path}/s")
    submission = pickle.loads((tmp_path / "s/slurm/41_0_submitted.pkl").read_bytes())
    (job,) = submission.args
    with pytest.raises(SystemExit, match="1"):
        submission.function(job._replace(prepare_process=lambda: None))
    assert "JAX finds none" in (job.folder / "failure.txt").read_text()
    assert not (job.folder / "checkpoints").exists()


@pytest.mark.parametrize(
    "numbers", [(signal.SIGTERM, signal.SIGUSR2), (signal.SIGUSR2, signal.SIGTERM)]
)
def test_the_request_to_requeue_outlasts_a_sigterm(numbers):
    with Signals() as signals:
        signals.listen()
        for number in numbers:
            signal.raise_signal(number)
    assert signals.received == signal.SIGUSR2
