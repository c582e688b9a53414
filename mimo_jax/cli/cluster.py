"""Joins this process to the other hosts of a run."""

import contextlib
from collections.abc import Iterator

import jax

from mimo_jax.errors import MimoError

LOST_AFTER_SECONDS = 30


@contextlib.contextmanager
def connected(
    coordinator: str | None, count: int | None, index: int | None, detect: bool
) -> Iterator[None]:
    """Joins the hosts at `coordinator` or, with `detect`, those of a TPU pod or a Slurm job."""
    if coordinator is None and not detect:
        yield
        return
    try:
        _connect(coordinator, count, index)
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if isinstance(error, MimoError):
            raise
        raise MimoError(
            f"The hosts cannot work together: {str(error).partition(chr(10))[0][:300]}\n"
            "If one was lost, run the same command on all of them to resume."
        ) from error


def _connect(coordinator: str | None, count: int | None, index: int | None) -> None:
    # JAX would otherwise take SIGTERM for itself; the training loop shares signals instead.
    jax.config.update("jax_enable_preemption_service", False)
    loopback = coordinator is not None and coordinator.startswith(("127.", "localhost:"))
    jax.distributed.initialize(
        coordinator,
        count,
        index,
        cluster_detection_method=None if coordinator is None else "deactivate",
        coordinator_bind_address=coordinator if loopback else None,
        heartbeat_timeout_seconds=LOST_AFTER_SECONDS,
        shutdown_timeout_seconds=4 * 3600,  # The others wait here while the lead evaluates.
    )
    if jax.default_backend() == "gpu" and jax.process_count() > 1:
        # Only host 0 writes the cache. If it alone found a program there, the others would wait
        # for ever for its share of the autotuning.
        jax.config.update("jax_enable_compilation_cache", False)
