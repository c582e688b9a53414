"""Your own images: `mimo-jax --config=folder --config.data.dir=FOLDER`."""

from ml_collections import ConfigDict

from mimo_jax.config import cell


def get_config() -> ConfigDict:
    return cell("folder", method="mimo")
