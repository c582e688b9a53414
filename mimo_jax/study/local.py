"""Runs jobs on this machine, each in a fresh process, so that memory stays flat."""

import multiprocessing
import multiprocessing.connection
import os
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import jax

from mimo_jax.errors import Interrupted
from mimo_jax.io import console
from mimo_jax.study import runner
from mimo_jax.study.runner import Job


class Slot(NamedTuple):
    """The part of the machine that one run has. None means all that there is."""

    gpu: str | None = None
    cores: Sequence[int] | None = None


def slots(platform: str, devices: int, runs_per_device: int) -> list[Slot]:
    """A TPU's chips belong to one process. Runs that share a CPU split its cores."""
    if platform == "gpu":
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        names = visible.split(",")[:devices] if visible else map(str, range(devices))
        return [Slot(gpu=name) for name in names] * runs_per_device
    if platform == "cpu" and runs_per_device > 1 and hasattr(os, "sched_getaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        count = min(runs_per_device, len(cores))
        share = len(cores) // count
        return [Slot(cores=cores[n * share : (n + 1) * share]) for n in range(count)]
    return [Slot()]


def run(jobs: Sequence[Job], runs_per_device: int) -> None:
    """Waits for the jobs. If this is interrupted, those that are running save and stop."""
    # Forks of a server that has imported everything, but touched no device, start in an instant.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "sklearn.datasets"])
    with ProcessPoolExecutor(1, context) as probe:
        free = slots(*probe.submit(_devices).result(), runs_per_device)
    waiting, running = list(jobs), dict[Any, tuple[Any, Slot]]()
    try:
        while waiting or running:
            while waiting and free:
                job, slot = waiting.pop(0), free.pop(0)
                console.say(f"[{len(jobs) - len(waiting)}/{len(jobs)}] {job.name}")
                process = context.Process(target=_work, args=(job, slot, runs_per_device > 1))
                process.start()
                running[process.sentinel] = process, slot
            for sentinel in multiprocessing.connection.wait(list(running)):
                process, slot = running.pop(sentinel)
                process.join()
                free.append(slot)
    finally:
        for process, _ in running.values():
            process.terminate()  # It saves, then exits.
        for process, _ in running.values():
            process.join()


def _devices() -> tuple[str, int]:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    return jax.default_backend(), jax.local_device_count()


def _work(job: Job, slot: Slot, sharing: bool) -> None:
    job.prepare_process()
    if slot.gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = slot.gpu
    if slot.cores is not None:
        os.sched_setaffinity(0, slot.cores)
    if sharing:
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        runner.work(job)
    except (Interrupted, KeyboardInterrupt):
        sys.exit(1)


def _exit_with_parent() -> None:
    """A killed study must leave no run behind that would hold its folder against a restart."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
