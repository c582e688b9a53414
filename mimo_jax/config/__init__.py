"""From a config, which is text, to a `RunSpec`, which is typed values."""

from mimo_jax.config.resolution import resolve
from mimo_jax.config.schema import cell

__all__ = ["cell", "resolve"]
