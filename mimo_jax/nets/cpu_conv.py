"""Convolutions recast as matrix products, which XLA runs far better on a CPU.

XLA's forward convolution is quick, but its gradients are several times slower. Wide layers also
gain from Winograd's F(4×4, 3×3) (Lavin and Gray, 2016), which needs a quarter of the products.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Maps = Float[Array, "row _ _ _"]
Kernel = Float[Array, "size size inputs outputs"]

WINOGRAD_CHANNELS = 64  # Below this, the transforms cost more than they save.


def plain(x: Maps, kernel: Kernel, stride: int = 1) -> Maps:
    padding = [(len(kernel) // 2,) * 2] * 2
    return jax.lax.conv_general_dilated(
        x, kernel, (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def convolve(x: Maps, kernel: Kernel, stride: int = 1) -> Maps:
    """The same function as `plain`."""
    if x.dtype != jnp.float32:  # Winograd's transforms need the precision.
        return plain(x, kernel, stride)
    if len(kernel) == 3 and stride == 1 and min(x.shape[1:3]) > 3:  # XLA crawls on tinier maps.
        return _dense3x3(x, kernel)
    return _patches(x, len(kernel), stride) @ kernel.reshape(-1, kernel.shape[-1])


def _patches(x: Array, size: int, stride: int) -> Array:
    _, height, width, _ = x.shape
    padded = _pad(x, size // 2, size // 2)
    return jnp.concatenate(
        [
            padded[:, i : i + height : stride, j : j + width : stride]
            for i, j in np.ndindex(size, size)
        ],
        axis=-1,
    )


def _pad(x: Array, rows: int, columns: int) -> Array:
    return jnp.pad(x, ((0, 0), (rows, rows), (columns, columns), (0, 0)))


def _suits_winograd(x: Array, kernel: Array) -> bool:
    return min(kernel.shape[2:]) >= WINOGRAD_CHANNELS and x.shape[1] % 4 == x.shape[2] % 4 == 0


def _forward(x: Array, kernel: Array) -> Array:
    return _winograd(x, kernel) if _suits_winograd(x, kernel) else plain(x, kernel)


def _backward(saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    x, kernel = saved
    gradient = _winograd_gradient if _suits_winograd(x, kernel) else _shifted_gradient
    return _forward(cotangent, kernel[::-1, ::-1].swapaxes(2, 3)), gradient(x, cotangent)


_dense3x3 = jax.custom_vjp(_forward)
_dense3x3.defvjp(lambda x, kernel: (_forward(x, kernel), (x, kernel)), _backward)


def _shifted_gradient(x: Array, cotangent: Array) -> Array:
    """Three column shifts of one side against three row shifts of the other give all nine taps."""
    _, height, width, inputs = x.shape
    wide, tall = _pad(x, 0, 1), _pad(cotangent, 1, 0)
    columns = jnp.concatenate([wide[:, :, j : j + width] for j in (0, 1, 2)], axis=-1)
    rows = jnp.concatenate([tall[:, i : i + height] for i in (2, 1, 0)], axis=-1)
    taps = columns.reshape(-1, columns.shape[-1]).T @ rows.reshape(-1, rows.shape[-1])
    return taps.reshape(3, inputs, 3, -1).transpose(2, 0, 1, 3)


def _toom_cook() -> list[np.ndarray]:
    """The transforms of a tile, a kernel and a result, from evaluation at 0, ±1, ±2 and ∞."""

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander([0, 1, -1, 2, -2], terms, increasing=True), np.eye(terms)[-1]])

    one_axis = np.linalg.inv(evaluation(6)).T, evaluation(3), evaluation(4).T
    return [np.kron(matrix, matrix).astype(np.float32) for matrix in one_axis]


_TILE, _KERNEL, _RESULT = _toom_cook()


def _transform(matrix: np.ndarray, x: Array) -> Array:
    return (matrix @ x.reshape(x.shape[0], -1)).reshape(len(matrix), *x.shape[1:])


def _transformed_tiles(x: Array) -> Float[Array, "36 tile channel"]:
    _, height, width, channels = x.shape
    padded = _pad(x, 1, 1)
    tiles = [padded[:, i : i + height - 3 : 4, j : j + width - 3 : 4] for i, j in np.ndindex(6, 6)]
    return _transform(_TILE, jnp.stack(tiles).reshape(36, -1, channels))


def _winograd(x: Array, kernel: Array) -> Array:
    rows, height, width, inputs = x.shape
    products = _transformed_tiles(x) @ _transform(_KERNEL, kernel.reshape(9, inputs, -1))
    tiles = _transform(_RESULT, products).reshape(4, 4, rows, height // 4, width // 4, -1)
    return tiles.transpose(2, 3, 0, 4, 1, 5).reshape(rows, height, width, -1)


def _winograd_gradient(x: Array, cotangent: Array) -> Array:
    rows, height, width, outputs = cotangent.shape
    tiles = cotangent.reshape(rows, height // 4, 4, width // 4, 4, outputs)
    tiles = tiles.transpose(2, 4, 0, 1, 3, 5).reshape(16, -1, outputs)
    products = jnp.einsum("pti,pto->pio", _transformed_tiles(x), _transform(_RESULT.T, tiles))
    return _transform(_KERNEL.T, products).reshape(3, 3, -1, outputs)
