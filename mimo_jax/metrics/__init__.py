"""Scores of predictions, in `jax.numpy` and usable under `jax.jit`. All are fractions or nats."""

from mimo_jax.metrics.ensemble import (
    disagreement,
    mean_logits,
    mean_probs,
    pairwise_kl,
    ratio_error,
)
from mimo_jax.metrics.scores import (
    accuracy,
    aurc,
    brier,
    classwise_ece,
    ece,
    equal_mass_ece,
    gap,
    mce,
    nll,
    smooth_ece,
)
from mimo_jax.metrics.temperature import fit_temperature
from mimo_jax.metrics.unfamiliar import auroc, fpr95

__all__ = [
    "accuracy",
    "aurc",
    "auroc",
    "brier",
    "classwise_ece",
    "disagreement",
    "ece",
    "equal_mass_ece",
    "fit_temperature",
    "fpr95",
    "gap",
    "mce",
    "mean_logits",
    "mean_probs",
    "nll",
    "pairwise_kl",
    "ratio_error",
    "smooth_ece",
]
