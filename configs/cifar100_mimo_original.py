"""The recipe of the MIMO paper (Havasi et al., 2021), from uncertainty-baselines."""

from ml_collections import ConfigDict

from mimo_jax.config import cell
from mimo_jax.config.recipes import original_mimo


def get_config() -> ConfigDict:
    return original_mimo(cell("cifar100", method="mimo"))
