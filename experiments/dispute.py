"""Both sides of the dispute with Wen et al. (2021): every ensemble, with every augmentation."""

from ml_collections import ConfigDict

from mimo_jax.study import factorial


def get_config() -> ConfigDict:
    subnetworks = ["mimo", "linear_mixmo", "cut_mixmo"]
    factors = {
        "data.name": ["cifar10", "cifar100"],
        "method": ["base", *subnetworks, "batch_ensemble", "mc_dropout", "deep_ensemble"],
        "augmentation": ["none", "mixup", "cutmix", "augmix", "camixup"],
    }
    config = factorial(factors, seeds=[0, 1, 2], corrupted=True)
    config.data.unfamiliar = ("cifar10", "cifar100")  # Each run passes over its own dataset.
    return config
