"""Winograd's F(4×4, 3×3) (Lavin and Gray, 2016): a 3×3 convolution in a quarter of the products."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

_LEAST_CHANNELS = 64  # Below this, the transforms cost more than they save.


def suits(x: Float[Array, "row height width inputs"], kernel: Float[Array, "3 3 inputs _"]) -> bool:
    """Whether the map fills its tiles well enough, and has the channels to gain."""
    fills = all(4 * (-side % 4) < side for side in x.shape[1:3])
    return min(kernel.shape[2:]) >= _LEAST_CHANNELS and fills


def _in_whole_tiles(x: Array, border: int = 0) -> Array:
    sides = [(border, border + -side % 4) for side in x.shape[1:3]]
    return jnp.pad(x, ((0, 0), *sides, (0, 0)))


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
    padded = _in_whole_tiles(x, border=1)
    _, height, width, channels = padded.shape
    tiles = [padded[:, i : i + height - 5 : 4, j : j + width - 5 : 4] for i, j in np.ndindex(6, 6)]
    return _transform(_TILE, jnp.stack(tiles).reshape(36, -1, channels))


def convolve(
    x: Float[Array, "row height width inputs"],
    kernel: Float[Array, "3 3 inputs outputs"],
) -> Float[Array, "row height width outputs"]:
    """At stride 1, padded by 1."""
    rows, height, width, inputs = x.shape
    products = _transformed_tiles(x) @ _transform(_KERNEL, kernel.reshape(9, inputs, -1))
    down, across = -(-height // 4), -(-width // 4)
    tiles = _transform(_RESULT, products).reshape(4, 4, rows, down, across, -1)
    whole = tiles.transpose(2, 3, 0, 4, 1, 5).reshape(rows, 4 * down, 4 * across, -1)
    return whole[:, :height, :width]


def kernel_gradient(
    x: Float[Array, "row height width inputs"],
    cotangent: Float[Array, "row height width outputs"],
) -> Float[Array, "3 3 inputs outputs"]:
    cotangent = _in_whole_tiles(cotangent)
    rows, height, width, outputs = cotangent.shape
    tiles = cotangent.reshape(rows, height // 4, 4, width // 4, 4, outputs)
    tiles = tiles.transpose(2, 4, 0, 1, 3, 5).reshape(16, -1, outputs)
    products = jnp.einsum("pti,pto->pio", _transformed_tiles(x), _transform(_RESULT.T, tiles))
    return _transform(_KERNEL.T, products).reshape(3, 3, -1, outputs)
