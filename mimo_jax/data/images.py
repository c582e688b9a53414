"""Image files of any kind, as pixels of one size."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from jaxtyping import UInt8
from PIL import Image, ImageOps

from mimo_jax.errors import UsageError
from mimo_jax.io import console, files

_LITTER = ("__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini")
MAX_PIXELS = 120_000_000
RESIZE_RULE = (
    "Apply the EXIF orientation; scale 16-bit values to 8 bits; put transparency over white; "
    "convert to RGB (or L for one channel); resize the whole image with Pillow's BILINEAR."
)
# Pillow reads these only with a plug-in. Taking them as images gets them named, not passed over.
_NEED_PLUGINS = {".heic", ".heif", ".jxl"}
_NOT_PICTURES = {"EPS", "BUFR", "GRIB", "HDF5", "MPEG", "WMF"}  # EPS would run Ghostscript.


class Unreadable(UsageError):
    """The message names the file and the cause."""


def is_litter(name: str) -> bool:
    """Whether a system or a tool left this, as with `.DS_Store`."""
    return name.startswith(".") or name.lower() in _LITTER


def walk(folder: Path) -> Iterator[Path]:
    """The image files under a folder, in order of name, found as they are needed.

    Other files get one warning at the end.
    """
    formats = _formats()
    known = Image.registered_extensions()
    suffixes = {suffix for suffix in known if known[suffix] in formats} | _NEED_PLUGINS | {".mpo"}
    others, example = 0, ""
    for path in files.walk(folder, skip=is_litter):
        if path.suffix.lower() in suffixes:
            yield path
        else:
            others, example = others + 1, example or path.name
    if others:
        console.warn(f"{others} files in {folder} have no image extension, such as {example}.")


def read(path: Path, shape: tuple[int, ...]) -> UInt8[np.ndarray, "height width channel"]:
    """A file's pixels by `RESIZE_RULE`. Raises `Unreadable`."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of odd metadata, or of a size that is checked below.
            with Image.open(path, formats=_formats()) as image:
                if image.width * image.height > MAX_PIXELS:
                    raise Image.DecompressionBombError
                return fit(image, shape)
    except Image.DecompressionBombError as error:
        raise Unreadable(f"{path}: over {MAX_PIXELS // 10**6} megapixels; shrink it") from error
    except Image.UnidentifiedImageError as error:
        raise Unreadable(f"{path}: not an image that Pillow reads") from error
    except (OSError, ValueError, SyntaxError) as error:
        raise Unreadable(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def fit(image: Image.Image, shape: tuple[int, ...]) -> UInt8[np.ndarray, "height width channel"]:
    """`RESIZE_RULE`."""
    height, width, channels = shape
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip these at 255.
        values, white = np.asarray(image), 1 if image.mode == "F" else 65535
        if not 0 <= values.min() <= values.max() <= white:
            raise ValueError(f"its values are not within 0 to {white}; save it with 8 bits")
        image = Image.fromarray(np.round(values * (255 / white)).astype(np.uint8))
    if image.has_transparency_data:
        backdrop = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(backdrop, image.convert("RGBA"))
    image = image.convert("RGB" if channels == 3 else "L")
    return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR)).reshape(shape)


def from_array(pixels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """One uint8 image, [height, width] or with 1, 3 or 4 channels last."""
    if (
        pixels.dtype != np.uint8
        or pixels.ndim < 2
        or pixels.shape[2:] not in ((), (1,), (3,), (4,))
    ):
        raise Unreadable(
            "Each image must be uint8 from 0 to 255, shaped [height, width] or [height, width, "
            f"channel], not {pixels.dtype} {pixels.shape}."
        )
    return fit(Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels), shape)


def _formats() -> list[str]:
    Image.init()
    return [name for name in Image.ID if name not in _NOT_PICTURES]
