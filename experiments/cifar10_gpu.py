"""The study that half an hour of one GPU affords: a fifth of CIFAR-10, and room for two members.

There are enough epochs for the ensemble to over-fit too, which puts calibration in question.
"""

from ml_collections import ConfigDict

from mimo_jax.config import cell
from mimo_jax.study import factorial


def get_config() -> ConfigDict:
    base = cell("cifar10")
    base.data.train_limit = 10_000
    base.model.depth, base.model.width = 16, 4
    base.train.epochs = 150
    base.log.evaluations = 0
    factors = {"method": ["base", "cut_mixmo"], "augmentation": ["none", "cutmix"]}
    return factorial(factors, seeds=[0, 1, 2], base=base)
