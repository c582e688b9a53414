import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage

from mimo_jax.core import lookups

IMAGE = np.random.default_rng(0).integers(0, 256, (6, 9, 3), np.uint8)


@pytest.fixture(params=["tpu", "default"], autouse=True)
def form(request, monkeypatch):
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *a, **forms: forms[request.param](*a))


@pytest.mark.parametrize(("top", "left"), [(0, 4), (3, 1)])
def test_a_window_is_a_slice_of_the_padded_image(top, left):
    found = lookups.window(jnp.array(IMAGE), jnp.array(top), jnp.array(left), 2)
    padded = np.pad(IMAGE, ((2, 2), (2, 2), (0, 0)))
    np.testing.assert_array_equal(found, padded[top : top + 6, left : left + 9], strict=True)


def test_darker_pixels_are_counted():
    channel = IMAGE[..., 0] // 8 * 8  # With ties.
    expected = np.searchsorted(np.sort(channel, axis=None), channel)
    np.testing.assert_array_equal(lookups.darker_counts(jnp.int32(channel)), expected)


def test_bilinear_is_scipys():
    y, x = np.random.default_rng(1).uniform(-2, 10, (2, 6, 9)).astype(np.float32)
    found = lookups.bilinear(jnp.float32(IMAGE), jnp.array(y), jnp.array(x))
    expected = ndimage.map_coordinates(np.float64(IMAGE[..., 1]), [y, x], order=1, mode="nearest")
    np.testing.assert_allclose(found[..., 1], expected, atol=1e-3)
