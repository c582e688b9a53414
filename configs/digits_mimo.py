from ml_collections import ConfigDict

from mimo_jax.config import cell


def get_config() -> ConfigDict:
    return cell("digits", method="mimo")
