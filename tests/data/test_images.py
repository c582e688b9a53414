import struct

import numpy as np
import pillow_heif
import pytest
from PIL import Image, PngImagePlugin

from mimo_jax.data import images
from mimo_jax.errors import UsageError
from tests.support import SRGB, SWAPPED_SRGB

GREYS = np.uint8([[10, 20, 30], [40, 50, 60]])
TURNED = [[40, 10], [50, 20], [60, 30]]


def test_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.uint8([[1, 2, 3], [4, 5, 6]])).save(tmp_path / "a.png", exif=exif)
    assert images.read(tmp_path / "a.png", (3, 2, 1))[..., 0].tolist() == [[4, 1], [5, 2], [6, 3]]


@pytest.mark.parametrize(
    ("mode", "value", "expected"),
    [
        ("CMYK", (0, 255, 255, 0), [255, 0, 0]),
        ("L", 128, [128] * 3),
        ("1", 1, [255] * 3),
        ("RGBA", (0, 0, 255, 0), [255] * 3),
        ("F", 0.2, [51] * 3),
    ],
)
def test_every_mode_becomes_rgb(tmp_path, mode, value, expected):
    Image.new(mode, (5, 3), value).save(tmp_path / "a.tiff")
    assert images.read(tmp_path / "a.tiff", (2, 2, 3))[0, 0].tolist() == expected


def test_sixteen_bits_are_scaled_not_clipped(tmp_path):
    Image.fromarray(np.uint16([[0, 257, 32896, 65535]])).save(tmp_path / "a.png")
    assert images.read(tmp_path / "a.png", (1, 4, 3))[0, :, 0].tolist() == [0, 1, 128, 255]


def test_a_huge_image_is_refused_before_it_is_decoded(tmp_path):
    Image.new("1", (13_000, 10_000)).save(tmp_path / "huge.png")
    with pytest.raises(UsageError, match="huge.png: over 120 megapixels"):
        images.read(tmp_path / "huge.png", (8, 8, 3))


def grey_tiff(width, height, bits, data, photometric=1):
    """Uncompressed, as Pillow cannot write it."""
    tags = {
        256: width,
        257: height,
        258: bits,
        259: 1,
        262: photometric,
        273: 8,
        278: height,
        279: len(data),
    }
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    return (
        b"II*\0"
        + struct.pack("<I", 8 + len(data))
        + data
        + struct.pack("<H", len(tags))
        + entries
        + bytes(4)
    )


def test_a_turned_tiff_is_upright_from_a_path_or_from_pillow(tmp_path):
    Image.fromarray(GREYS).save(path := tmp_path / "a.tif", tiffinfo={0x0112: 6})
    with Image.open(path) as opened:
        assert [images.pixels(one, (3, 2, 1))[..., 0].tolist() for one in (path, opened)] == [
            TURNED
        ] * 2


@pytest.mark.parametrize(
    "content",
    [grey_tiff(2, 1, 12, b"\x00\x0f\xff"), grey_tiff(2, 1, 16, b"\xff\xff\0\0", 0)],
    ids=["12 bits", "0 is white"],
)
def test_a_deep_tiff_runs_from_black_to_white(tmp_path, content):
    (tmp_path / "a.tif").write_bytes(content)
    assert images.read(tmp_path / "a.tif", (1, 2, 1)).ravel().tolist() == [0, 255]


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_a_colour_profile_is_applied(tmp_path, mode):
    Image.new("RGB", (2, 2), "blue").convert(mode).save(
        tmp_path / "a.png", icc_profile=SWAPPED_SRGB
    )
    np.testing.assert_allclose(
        images.read(tmp_path / "a.png", (1, 1, 3))[0, 0], [255, 0, 0], atol=1
    )


@pytest.mark.parametrize("profile", [SRGB, b"not a profile"], ids=["sRGB", "broken"])
def test_srgb_and_a_broken_profile_change_no_bit(tmp_path, profile):
    pixels = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "a.png", icc_profile=profile)
    np.testing.assert_array_equal(images.read(tmp_path / "a.png", pixels.shape), pixels)


def test_an_odd_exif_value_does_not_keep_an_image_from_turning(tmp_path):
    main = struct.pack("<HHHIIHHIII", 2, 0x0112, 3, 1, 6, 0x8825, 4, 1, 38, 0)
    altitude = struct.pack("<HHHIIIii", 1, 6, 10, 1, 56, 0, -12, 1)  # Signed, against the standard.
    exif = b"Exif\0\0II*\0" + struct.pack("<I", 8) + main + altitude
    Image.fromarray(GREYS).save(tmp_path / "a.png", exif=exif)
    assert images.read(tmp_path / "a.png", (3, 2, 1))[..., 0].tolist() == TURNED


def test_a_png_with_large_metadata_is_read(tmp_path):
    info, limit = PngImagePlugin.PngInfo(), PngImagePlugin.MAX_TEXT_CHUNK
    info.add_itxt("XML:com.adobe.xmp", "x" * 1_200_000, zip=True)
    Image.fromarray(GREYS).save(tmp_path / "a.png", pnginfo=info)
    np.testing.assert_array_equal(images.read(tmp_path / "a.png", (2, 3, 1))[..., 0], GREYS)
    assert limit == PngImagePlugin.MAX_TEXT_CHUNK


def test_a_phones_photo_is_found_and_read(tmp_path):
    pillow_heif.from_pillow(Image.new("RGB", (64, 64), (200, 30, 90))).save(tmp_path / "a.HEIC")
    (path,) = images.walk(tmp_path)
    np.testing.assert_allclose(images.read(path, (1, 1, 3))[0, 0], [200, 30, 90], atol=4)
