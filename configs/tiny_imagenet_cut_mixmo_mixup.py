from ml_collections import ConfigDict

from mimo_jax.config import cell


def get_config() -> ConfigDict:
    return cell("tiny_imagenet", method="cut_mixmo", augmentation="mixup")
