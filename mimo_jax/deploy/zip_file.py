"""The export for JAX: a zip of the function and its description."""

import contextlib
import json
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax

from mimo_jax.io import files


def is_ours(path: Path) -> bool:
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return sorted(archive.namelist()) == ["model.jax", "model.json"]
    return False


def write(
    path: Path,
    function: Callable[..., Any],
    pixels: jax.ShapeDtypeStruct,
    description: Mapping[str, Any],
) -> None:
    exported = jax.export.export(jax.jit(function), platforms=("cpu", "cuda", "tpu"))(pixels)
    with files.replacing(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model.jax", bytes(exported.serialize()))
        archive.writestr("model.json", json.dumps(description, indent=1))
