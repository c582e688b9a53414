"""The paper's study: 3 datasets × 4 methods × 3 augmentations × 3 seeds, and CIFAR-C."""

from ml_collections import ConfigDict

from mimo_jax.study import factorial


def get_config() -> ConfigDict:
    factors = {
        "data.name": ["cifar10", "cifar100", "tiny_imagenet"],
        "method": ["base", "mimo", "linear_mixmo", "cut_mixmo"],
        "augmentation": ["none", "mixup", "cutmix"],
    }
    return factorial(factors, seeds=[0, 1, 2], corrupted=True)
