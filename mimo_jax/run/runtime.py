"""Settings of the whole process, and a record of what it runs on."""

import collections
import contextlib
import datetime
import json
import os
import platform
import subprocess
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import jax

import mimo_jax
from mimo_jax.cpu import cores
from mimo_jax.errors import MimoError

_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")


def configure(deterministic: bool = False) -> None:
    """Call before JAX first touches a device."""
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        caches = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")).expanduser()
        jax.config.update("jax_compilation_cache_dir", str(caches / "mimo_jax" / "compiled"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    flag, flags = "--xla_gpu_deterministic_ops=true", os.environ.get("XLA_FLAGS", "")
    if deterministic and flag not in flags:
        os.environ["XLA_FLAGS"] = f"{flags} {flag}".strip()


def jit_once(function: Callable[..., Any]) -> Any:
    """For a program that runs once, where optimising it would cost far more than it saves."""
    on_cpu = jax.default_backend() == "cpu"
    return jax.jit(
        function, compiler_options={"xla_backend_optimization_level": 0} if on_cpu else None
    )


def describe_devices() -> str:
    kinds = collections.Counter(device.device_kind for device in jax.devices())
    text = ", ".join(f"{count} × {kind}" for kind, count in kinds.items())
    if jax.default_backend() == "cpu":
        text += f" ({cores()} {'core' if cores() == 1 else 'cores'})"
    return text + (f" on {jax.process_count()} hosts" if jax.process_count() > 1 else "")


def provenance() -> dict[str, Any]:
    versions = {"mimo_jax": mimo_jax.__version__, "python": platform.python_version()}
    return {
        "time": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "versions": versions | {name: metadata.version(name) for name in _LIBRARIES},
        "commit": _commit(),
        "devices": describe_devices(),
    }


def _commit() -> str | None:
    """Of the checkout that the package runs from, or that pip installed it from."""
    root = Path(mimo_jax.__file__).parents[1]
    with contextlib.suppress(OSError, subprocess.CalledProcessError, metadata.PackageNotFoundError):
        if (root / ".git").exists():
            command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
            found = subprocess.run(command, cwd=root, capture_output=True, text=True, check=True)
            return found.stdout.strip()
        origin = metadata.distribution("mimo_jax").read_text("direct_url.json") or "{}"
        return json.loads(origin).get("vcs_info", {}).get("commit_id")
    return None


@contextlib.contextmanager
def explaining_memory() -> Iterator[None]:
    try:
        yield
    except (jax.errors.JaxRuntimeError, MemoryError, ValueError) as error:
        text = str(error)
        exhausted = "RESOURCE_EXHAUSTED" in text or "out of memory" in text.lower()
        if not (exhausted or isinstance(error, MemoryError)):
            raise
        raise MimoError(
            "Out of memory. Lower train.batch_size or model.width; if the images themselves do "
            f"not fit, set data.train_limit.\n({text.partition(chr(10))[0][:200]})"
        ) from error
