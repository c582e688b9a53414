"""One file that holds a model and all that is needed to use it: a zip, readable without us."""

import contextlib
import json
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from mimo_jax import __version__
from mimo_jax.data.images import RESIZE_RULE
from mimo_jax.io import files


def is_export(path: Path) -> bool:
    """Whether `write` made this file, and nothing has been added to it."""
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return sorted(archive.namelist()) == ["model.jax", "model.json"]
    return False


def write(
    path: Path,
    function: Callable[..., Any],
    shape: Sequence[int],
    classes: Sequence[str],
    calibration: Mapping[str, Any],
) -> None:
    """`function` takes any number of uint8 images of `shape`."""
    pixels = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("image"), *shape), jnp.uint8)
    exported = jax.export.export(jax.jit(function), platforms=("cpu", "cuda", "tpu"))(pixels)
    description = {
        "format": 1,
        "classes": list(classes),
        "shape": list(shape),
        "resize": RESIZE_RULE,
        **calibration,
        "versions": {"mimo_jax": __version__, "jax": jax.__version__},
    }
    with files.replacing(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model.jax", bytes(exported.serialize()))
        archive.writestr("model.json", json.dumps(description, indent=1))
