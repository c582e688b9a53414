"""The cores and devices that this process has."""

import collections
import contextlib
import os
from collections.abc import Iterator

import jax

from mimo_jax.errors import MimoError


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def host_memory() -> int:
    """In bytes."""
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def device_memory() -> int | None:
    """In bytes, of one device, if it says."""
    if on_cpu():
        return host_memory()
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")


def describe_devices() -> str:
    """As in "8 × TPU v5 lite on 2 hosts"."""
    kinds = collections.Counter(device.device_kind for device in jax.devices())
    text = ", ".join(f"{count} × {kind}" for kind, count in kinds.items())
    if on_cpu():
        text += f" ({cores()} {'core' if cores() == 1 else 'cores'})"
    return text + (f" on {jax.process_count()} hosts" if jax.process_count() > 1 else "")


@contextlib.contextmanager
def explaining_memory() -> Iterator[None]:
    """Turns running out of memory into an error that names the fields to lower."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, MemoryError, ValueError) as error:
        text = str(error)
        exhausted = "RESOURCE_EXHAUSTED" in text or "out of memory" in text.lower()
        if not (exhausted or isinstance(error, MemoryError)):
            raise
        raise MimoError(
            "Out of memory. Lower train.batch_size or model.width; if the images themselves do "
            f"not fit, set data.stream=true.\n({text.partition(chr(10))[0][:200]})"
        ) from error
