"""Image files of any kind, as pixels of one size."""

import contextlib
import functools
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pillow_heif
from jaxtyping import UInt8
from PIL import Image, ImageOps, PngImagePlugin

from mimo_jax.data import viewing
from mimo_jax.data.splits import Images
from mimo_jax.errors import UsageError
from mimo_jax.io import console, files

_LITTER = ("__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini")
# What marks a folder of ours, whose figures are nobody's photos: a run, a study and a report.
_OUR_FOLDERS = (("run.json", "config.json"), ("study.json",), ("report.html", "verdicts.csv"))
MAX_PIXELS = 120_000_000
RESIZE_RULE = (
    "Apply the EXIF orientation; scale deeper values to 8 bits; convert a colour profile to sRGB; "
    "put transparency over white; convert to RGB (or L for one channel); resize the whole image "
    "with Pillow's BILINEAR."
)
_MORE_SUFFIXES = {".mpo", ".jxl"}  # Pillow cannot read the second, but it should be named.
_NOT_PICTURES = {"EPS", "BUFR", "GRIB", "HDF5", "MPEG", "WMF"}  # EPS would run Ghostscript.

Pixels = UInt8[np.ndarray, "height width channel"]


class Unreadable(UsageError):
    """The message names the file and the cause."""


def is_litter(path: Path) -> bool:
    """Whether a system or a tool left this, as with `.DS_Store` or a run's own folder."""
    if path.name.startswith(".") or path.name.lower() in _LITTER:
        return True
    return path.is_dir() and any(
        all((path / name).exists() for name in marks) for marks in _OUR_FOLDERS
    )


def has_image_suffix(path: Path) -> bool:
    formats, suffix = _formats(), path.suffix.lower()
    return suffix in _MORE_SUFFIXES or Image.EXTENSION.get(suffix) in formats


def walk(folder: Path) -> Iterator[Path]:
    """The image files under a folder, in order of name, found as they are needed.

    Other files get one warning at the end.
    """
    others, example = 0, ""
    for path in files.walk(folder, skip=is_litter):
        if has_image_suffix(path):
            yield path
        else:
            refuse_dangling(path)
            others, example = others + 1, example or path.name
    if others:
        console.warn(f"{others} files in {folder} have no image extension, such as {example}.")


def refuse_dangling(path: Path) -> None:
    """A link may stand for a whole folder of images."""
    if path.is_symlink() and not path.exists():
        raise UsageError(
            f"{path} links to {path.readlink()}, which is not there. Mount it, or remove the link."
        )


def pixels(image: Any, shape: tuple[int, ...]) -> Pixels:
    """Of a path, a Pillow image or a uint8 array, by `RESIZE_RULE`. Raises `Unreadable`."""
    if isinstance(image, str | Path):
        return read(Path(image).expanduser(), shape)
    if not isinstance(image, Image.Image):
        image = _from_array(np.asarray(image))
    with _naming(getattr(image, "filename", "") or "An image"):
        return _fit(image, shape)


def read(path: Path, shape: tuple[int, ...], use_profile: bool = True) -> Pixels:
    """A file's `pixels`."""
    if not path.is_file():  # Opening a pipe would wait for ever.
        raise Unreadable(f"{path}: no such file")
    with _naming(path), Image.open(path, formats=_formats()) as image:
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        return _fit(image, shape, use_profile)


def resized(images: Images, shape: tuple[int, ...]) -> Images:
    """Each image's `pixels`. Those that have the shape already are not copied."""
    if images.shape[1:] == shape:
        return images
    result = np.empty((len(images), *shape), np.uint8)
    for index, image in enumerate(images):
        result[index] = pixels(image, shape)
    return result


def thumbnail(path: Path, side: int) -> Image.Image:
    """As a viewer shows it, in its own proportions. Raises `Unreadable`."""
    with _naming(path), Image.open(path, formats=_formats()) as image:
        image.draft("RGB", (side, side))
        return ImageOps.contain(viewing.as_shown(image).convert("RGB"), (side, side))


def _fit(image: Image.Image, shape: tuple[int, ...], use_profile: bool = True) -> Pixels:
    height, width, channels = shape
    image = viewing.as_shown(image, use_profile).convert("RGB" if channels == 3 else "L")
    return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR)).reshape(shape)


def _from_array(array: np.ndarray) -> Image.Image:
    has_image_shape = array.size and array.ndim >= 2 and array.shape[2:] in ((), (1,), (3,), (4,))
    if array.dtype != np.uint8 or not has_image_shape:
        raise Unreadable(
            "Each image must be uint8 from 0 to 255, shaped [height, width] or [height, width, "
            f"channel], not {array.dtype} {array.shape}."
        )
    return Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)


@contextlib.contextmanager
def decoding() -> Iterator[None]:
    """Allows a PNG large metadata, and silences Pillow's warnings of that or of the size.

    Both are settings of the process, so threads that decode must all be within one such block.
    """
    _formats()
    usual = PngImagePlugin.MAX_TEXT_CHUNK
    PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        PngImagePlugin.MAX_TEXT_CHUNK = usual


@contextlib.contextmanager
def _naming(name: object) -> Iterator[None]:
    """Any failure in decoding becomes `Unreadable`."""
    try:
        with decoding():
            yield
    except Image.DecompressionBombError as error:
        raise Unreadable(f"{name}: over {MAX_PIXELS // 10**6} megapixels; shrink it") from error
    except Image.UnidentifiedImageError as error:
        raise Unreadable(f"{name}: not an image that Pillow reads") from error
    except Exception as error:  # A damaged file can make a decoder raise nearly anything.
        raise Unreadable(f"{name}: {getattr(error, 'strerror', None) or error}") from error


@functools.cache
def _formats() -> list[str]:
    Image.init()
    pillow_heif.register_heif_opener()
    return [name for name in Image.ID if name not in _NOT_PICTURES]
