"""Paths as users give them, and files written whole or not at all."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from mimo_jax.errors import MimoError, UsageError


class DiskError(MimoError):
    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(
            f"Cannot write {path}: {getattr(cause, 'strerror', None) or cause}. Check that the "
            "disk has room and is writable, then run the same command again. What was already "
            "saved is intact."
        )


def local_path(path: str | Path) -> Path:
    if "://" in str(path) or str(path).startswith("gs:/"):
        raise UsageError(
            f"{path} is not a local folder. Mount the bucket (for example with gcsfuse) and give "
            "the path of the mount."
        )
    return Path(path).expanduser().resolve()


@contextlib.contextmanager
def writing_to(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DiskError(path, error) from error


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    draft = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with writing_to(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1, allow_nan=False) + "\n")
