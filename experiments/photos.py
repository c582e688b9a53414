"""The paper's question on a fine-tuned ResNet-18, which over-fits a few photos within epochs.

Give it `--config.data.dir=FOLDER`. docs/results.md has the flags for a CPU.
"""

from ml_collections import ConfigDict

from mimo_jax.config import files
from mimo_jax.study import factorial


def get_config() -> ConfigDict:
    base = files.load("photos")
    base.model.pretrained, base.model.frozen = "timm/resnet18.a1_in1k", False
    base.train.epochs, base.train.learning_rate = 30, 3e-3
    base.train.input_repetition = 0.5  # So that two members can fit in so few steps.
    factors = {
        "method": ["base", "mimo", "linear_mixmo", "cut_mixmo"],
        "augmentation": ["none", "mixup", "cutmix"],
    }
    return factorial(factors, seeds=[0, 1, 2], base=base)
