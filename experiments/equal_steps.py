"""A control. In the paper, batch repetition gives an ensemble four times the base model's steps.

Here every method repeats its batches, so all have the same steps, images and learning rate.
"""

from ml_collections import ConfigDict

from mimo_jax.config import cell
from mimo_jax.study import factorial


def get_config() -> ConfigDict:
    base = cell("cifar100")
    base.train.batch_repetition = 4
    factors = {
        "method": ["base", "mimo", "linear_mixmo", "cut_mixmo"],
        "augmentation": ["none", "mixup", "cutmix"],
    }
    return factorial(factors, seeds=[0, 1, 2], base=base)
