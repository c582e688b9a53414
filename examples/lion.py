"""An optimiser of your own: --plugin=examples/lion.py --config.train.optimizer=lion"""

from dataclasses import dataclass
from typing import Any

import optax

from mimo_jax import Optimizer, register_optimizer


@register_optimizer("lion")
@dataclass(frozen=True)
class Lion(Optimizer):
    defaults = {"train.learning_rate": 1e-3, "train.weight_decay": 0.1}
    b1: float = 0.9  # `--config.lion.b1=0.95`

    def build(self, schedule: optax.Schedule, decayed: Any) -> optax.GradientTransformation:
        return optax.lion(schedule, self.b1, weight_decay=self.weight_decay, mask=decayed)
