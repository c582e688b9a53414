"""A run's config: its fields, how the unset ones are filled, and how files and flags set them."""

from mimo_jax.config.fields import cell
from mimo_jax.config.resolution import resolve

__all__ = ["cell", "resolve"]
