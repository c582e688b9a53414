"""Published recipes that differ from the default one, which is MixMo's."""

from ml_collections import ConfigDict

from mimo_jax.config.fields import updated

_UNCERTAINTY_BASELINES = {
    "data.padding": 2,
    "train.epochs": 250,
    "train.warmup": 1 / 250,
    "train.decay_at": (100 / 250, 200 / 250, 225 / 250),
    "train.decay_factor": 0.2,
}


def original_mimo(config: ConfigDict) -> ConfigDict:
    return updated(config, _UNCERTAINTY_BASELINES | {"model.members": 3, "train.batch_size": 512})
