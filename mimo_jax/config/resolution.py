"""Fills the fields that follow from others, and refuses what cannot run."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from ml_collections import ConfigDict

from mimo_jax import catalog
from mimo_jax.config.fields import cell, flatten, updated
from mimo_jax.errors import UsageError
from mimo_jax.files import local_path

_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "at least 1": (
        lambda value: value >= 1,
        "data.train_limit data.test_limit model.depth model.width model.members model.stem_stride "
        "train.epochs train.batch_size train.batch_repetition train.max_steps "
        "checkpoint.every_steps",
    ),
    "at least 0": (
        lambda value: 0 <= value < math.inf,
        "data.padding train.weight_decay log.evaluations log.every_seconds "
        "checkpoint.every_seconds",
    ),
    "above 0": (
        lambda value: 0 < value < math.inf,
        "train.learning_rate mixmo.alpha mixmo.weight_root augment.alpha",
    ),
    "from 0 to 1": (
        lambda value: 0 <= value <= 1,
        "train.input_repetition train.warmup train.decay_factor train.momentum "
        "mixmo.box_probability augment.probability",
    ),
    "from 0 to below 1": (
        lambda value: 0 <= value < 1,
        "model.dropout data.val_fraction calibration.coverage",
    ),
    "from 8 to 512": (lambda value: 8 <= value <= 512, "data.size"),
    "shares of the run, from 0 to 1": (
        lambda values: all(isinstance(v, int | float) and 0 <= v <= 1 for v in values),
        "train.decay_at",
    ),
    "from 0 to 2**63 - 1": (lambda value: 0 <= value < 2**63, "seed"),
}


def resolve(config: ConfigDict | Mapping[str, Any]) -> ConfigDict:
    """A checked copy with nothing left to derive. A field that `config` lacks takes its default."""
    config = _filled(cell(), flatten(config), overwrite=True)
    _check_ranges(config)
    dataset = catalog.DATASETS[config.data.name]
    config = _filled(config, catalog.METHODS[config.method].defaults)
    if config.model.name in (None, dataset.defaults["model.name"]):
        config = _filled(config, dataset.defaults)
    trunk = catalog.TRUNKS[config.model.name]
    depth, width = trunk.default_size
    config = _filled(
        _filled(config, {"model.depth": depth, "model.width": width}), dataset.defaults
    )
    size = config.data.size or 0  # Own images reach the trunk at a side of about 16 to 32.
    stride = max(trunk.stem_stride, 2 if size > 24 else 1, round(size / 32))
    config = _filled(config, {"model.stem_stride": stride})
    rate = dataset.rate_per_image * config.train.batch_size / config.train.batch_repetition
    config = _filled(config, {"train.learning_rate": round(rate, 12), "train.input_repetition": 0})
    if config.data.dir is not None:
        config.data.dir = str(local_path(config.data.dir))
    _check_together(config)
    return config


def _filled(config: ConfigDict, values: Mapping[str, Any], overwrite: bool = False) -> ConfigDict:
    given = {field: value for field, value in values.items() if value is not None}
    return updated(config, {k: v for k, v in given.items() if overwrite or config[k] is None})


def _check_ranges(config: ConfigDict) -> None:
    for wording, (holds, fields) in _RULES.items():
        for field in fields.split():
            if config[field] is not None and not holds(config[field]):
                raise UsageError(f"{field} must be {wording}, not {config[field]}.")


def _check_together(config: ConfigDict) -> None:
    catalog.AUGMENTATIONS[config.augmentation]
    catalog.SPREADS[config.parallel]
    catalog.PRECISIONS[config.precision]
    if config.data.size and "data.size" not in catalog.DATASETS[config.data.name].defaults:
        raise UsageError(f"data.size is for your own images; {config.data.name} keeps its size.")
    rows, repetition = config.train.batch_size, config.train.batch_repetition
    if rows % repetition:
        raise UsageError(
            f"train.batch_size={rows} is not a multiple of train.batch_repetition={repetition}. "
            f"Try train.batch_size={math.ceil(rows / repetition) * repetition}."
        )
    per_block, fixed = catalog.TRUNKS[config.model.name].depth_rule
    if config.model.depth <= fixed or (config.model.depth - fixed) % per_block:
        examples = ", ".join(str(per_block * blocks + fixed) for blocks in (1, 2, 3, 4))
        raise UsageError(
            f"model.depth={config.model.depth} is impossible for {config.model.name}, whose depth "
            f"is {per_block}n + {fixed}. Use one of {examples}, ..."
        )
    if config.model.members > 1 and not catalog.METHODS[config.method].ensemble:
        raise UsageError(
            f"method={config.method} has one member, not model.members={config.model.members}. "
            "Leave model.members unset, or choose an ensemble such as method=mimo."
        )
