"""Many runs: planning them, launching them, and what their results say."""

from mimo_jax.config.studies import factorial

__all__ = ["factorial"]
