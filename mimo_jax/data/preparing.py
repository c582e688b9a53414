"""Decodes images into a file, on every core. A process that is killed loses little.

The file has the images' pixels, and then a byte for each that is 1 once it is safely written. Any
process would write the same bytes to the same places, so several need no lock.
"""

import contextlib
import hashlib
import math
import os
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from mimo_jax.data import archives, images
from mimo_jax.data.on_disk import OnDisk, OpenFile
from mimo_jax.errors import UsageError
from mimo_jax.io import console, files, machine

IN_MEMORY_BYTES = 500 * 10**6  # A larger split stays on disk.
_SAVE_EVERY = 256  # Images.

Read = Callable[[int], images.Pixels]


def prepare(
    title: str, shape: tuple[int, ...], read: Read, source: object = None, version: object = None
) -> tuple[OnDisk, dict[int, images.Unreadable]]:
    """The images of `shape` that `read` gives by their number, and why it did not give some.

    Those of a `source` are kept for later runs, until it has another `version`.
    """
    folder, (count, *_) = archives.prepared_data_dir() / "mimo_jax" / "images", shape
    file = _open(folder, source and _digest(source, shape[1:]), _digest(version, shape))
    with files.writing_to(folder):
        marks = os.pread(file.descriptor, count, math.prod(shape)).ljust(count, b"\0")
        missing = [row for row, is_done in enumerate(marks) if not is_done]
        _check_room(file, folder, len(missing), shape[1:])
        failures = _decode(title, file, missing, shape, read) if missing else {}
    return OnDisk(file, np.arange(count), shape[1:]), failures


def complete(
    title: str, shape: tuple[int, ...], read: Read, source: object = None
) -> np.ndarray | OnDisk:
    """`prepare`, where every image must be readable."""
    prepared, failures = prepare(title, shape, read, source)
    for failure in failures.values():
        raise failure
    return loaded_if_small(prepared)


def loaded_if_small(prepared: OnDisk) -> np.ndarray | OnDisk:
    return prepared[:] if prepared.nbytes <= IN_MEMORY_BYTES else prepared


def _decode(
    title: str, file: OpenFile, rows: Sequence[int], shape: tuple[int, ...], read: Read
) -> dict[int, images.Unreadable]:
    failures = {}

    def decode_one(row: int) -> None:
        try:
            pixels = read(row).tobytes()
        except images.Unreadable as error:
            failures[row] = images.Unreadable(str(error))  # Its traceback would keep the image.
        else:
            _write(file, pixels, row * len(pixels))

    with (
        images.decoding(),
        ThreadPoolExecutor(machine.cores()) as threads,
        console.progress(title, shape[0], "image", initial=shape[0] - len(rows)) as bar,
    ):
        for start in range(0, len(rows), _SAVE_EVERY):
            part = rows[start : start + _SAVE_EVERY]
            for _ in threads.map(decode_one, part):
                bar.update()
            os.fsync(file.descriptor)
            for row in (row for row in part if row not in failures):
                _write(file, b"\1", math.prod(shape) + row)
    return dict(sorted(failures.items()))


def _write(file: OpenFile, content: bytes, offset: int) -> None:
    while content:  # A disk that is filling up takes a part, and raises only for the rest.
        written = os.pwrite(file.descriptor, content, offset)
        content, offset = content[written:], offset + written


def _open(folder: Path, source: object, version: str) -> OpenFile:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not source:
            return _nameless(folder)
        path = folder / f"{source}-{version}.pixels"
        for outdated in set(folder.glob(f"{source}-*.pixels")) - {path}:
            with contextlib.suppress(OSError):
                outdated.unlink()
        return OpenFile(os.open(path, os.O_RDWR | os.O_CREAT, 0o666))
    except OSError as error:
        console.warn(f"the prepared images are not kept in {folder}: {error.strerror}.")
        return _nameless(None)


def _nameless(folder: Path | None) -> OpenFile:
    with tempfile.TemporaryFile(dir=folder) as file:
        return OpenFile(os.dup(file.fileno()))


def _check_room(file: OpenFile, folder: Path, count: int, image_shape: tuple[int, ...]) -> None:
    disk, needed = os.fstatvfs(file.descriptor), count * math.prod(image_shape)
    if needed > (free := disk.f_bavail * disk.f_frsize):
        raise UsageError(
            f"{count:,} images at data.size={image_shape[0]} take {needed / 1e9:,.2f} GB, and "
            f"{folder} has {free / 1e9:,.2f} GB free. Make room, set TFDS_DATA_DIR to a larger "
            "disk, or lower data.size."
        )


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
