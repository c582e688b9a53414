"""Scores of predictions, in `jax.numpy` and usable under `jax.jit`. All are fractions or nats."""

from mimo_jax.metrics.ensemble import (
    disagreement,
    mean_logits,
    mean_probs,
    pairwise_kl,
    ratio_error,
)
from mimo_jax.metrics.scores import accuracy, brier, ece, equal_mass_ece, gap, mce, nll
from mimo_jax.metrics.temperature import fit_temperature

__all__ = [
    "accuracy",
    "brier",
    "disagreement",
    "ece",
    "equal_mass_ece",
    "fit_temperature",
    "gap",
    "mce",
    "mean_logits",
    "mean_probs",
    "nll",
    "pairwise_kl",
    "ratio_error",
]
