"""Uses an exported model without mimo_jax: python use_export.py model.zip photo.jpg ...

It needs jax, flatbuffers and Pillow.
"""

import json
import sys
import zipfile

import jax
import numpy as np
from PIL import Image, ImageOps

with zipfile.ZipFile(sys.argv[1]) as archive:
    model = jax.export.deserialize(bytearray(archive.read("model.jax")))
    about = json.loads(archive.read("model.json"))
height, width, channels = about["shape"]


def pixels(path: str) -> np.ndarray:
    """For opaque 8-bit images in sRGB. about["resize"] has the whole rule."""
    image = ImageOps.exif_transpose(Image.open(path)).convert("RGB" if channels == 3 else "L")
    return np.reshape(image.resize((width, height), Image.Resampling.BILINEAR), about["shape"])


probs = model.call(np.stack([pixels(path) for path in sys.argv[2:]]))["probs"]
for path, row in zip(sys.argv[2:], probs, strict=True):
    print(path, about["classes"][row.argmax()], f"{row.max():.6f}")
