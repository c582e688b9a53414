"""Several hosts on one run. All of them train; only the lead reads and writes the folder."""

import jax
import numpy as np
from jax.experimental import multihost_utils
from jaxtyping import PyTree


def is_lead() -> bool:
    return jax.process_index() == 0


def from_lead(tree: PyTree) -> PyTree:
    """The lead's values, on every host. The others pass arrays of the same shapes."""
    return tree if jax.process_count() == 1 else multihost_utils.broadcast_one_to_all(tree)


def gather(*values: int) -> np.ndarray:
    """Every host's values, as [value, host]."""
    mine = np.array(values, np.int32)
    return mine[:, None] if jax.process_count() == 1 else multihost_utils.process_allgather(mine).T
