"""Runs jobs on this machine, each in a fresh process, so that memory stays flat."""

import multiprocessing
import multiprocessing.connection
import os
import sys
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import jax

from mimo_jax.errors import Interrupted
from mimo_jax.io import console
from mimo_jax.study import runner
from mimo_jax.study.runner import Job

_ONE_TPU_CHIP = {
    "TPU_CHIPS_PER_PROCESS_BOUNDS": "1,1,1",
    "TPU_PROCESS_BOUNDS": "1,1,1",
    "ALLOW_MULTIPLE_LIBTPU_LOAD": "true",
}


class Slot(NamedTuple):
    """The part of the machine that one run has; by default, all of it."""

    environment: Mapping[str, str] = {}
    cores: Sequence[int] | None = None


def slots(platform: str, chips: int, runs_per_device: int) -> list[Slot]:
    """Runs may share a GPU, or split a CPU's cores. A TPU's chip admits one process."""
    if platform == "gpu":
        sharing = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"} if runs_per_device > 1 else {}
        return _by_chip("CUDA_VISIBLE_DEVICES", chips, sharing) * runs_per_device
    if platform == "tpu" and chips > 1:
        return _by_chip("TPU_VISIBLE_CHIPS", chips, _ONE_TPU_CHIP)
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
        platform, chips = probe.submit(_chips).result()
    waiting = [job._replace(needs_accelerator=platform != "cpu") for job in jobs]
    free, running = slots(platform, chips, runs_per_device), dict[Any, tuple[Any, Slot]]()
    try:
        while waiting or running:
            while waiting and free:
                job, slot = waiting.pop(0), free.pop(0)
                console.say(f"[{len(jobs) - len(waiting)}/{len(jobs)}] {job.name}")
                process = context.Process(target=_work, args=(job, slot))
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


def _by_chip(variable: str, chips: int, more: Mapping[str, str]) -> list[Slot]:
    visible = os.environ.get(variable)
    names = visible.split(",")[:chips] if visible else map(str, range(chips))
    return [Slot({variable: name, **more}) for name in names]


def _chips() -> tuple[str, int]:
    """On older TPUs, a chip is two devices with the same coordinates."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    if (platform := jax.default_backend()) == "tpu":
        return platform, len({tuple(device.coords) for device in jax.local_devices()})
    return platform, jax.local_device_count()


def _work(job: Job, slot: Slot) -> None:
    os.environ.update(slot.environment)
    if slot.cores is not None:
        os.sched_setaffinity(0, slot.cores)
    job.prepare_process()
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
