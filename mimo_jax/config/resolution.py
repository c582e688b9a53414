"""Fills the fields that follow from others, and refuses what cannot run."""

import math
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from mimo_jax.config import recipes
from mimo_jax.config.methods import Method
from mimo_jax.config.registry import DATASETS, METHODS, OPTIMIZERS, REGISTRIES, TRUNKS
from mimo_jax.config.schema import Schema, Values, flatten, to_config
from mimo_jax.core.objective import SCHEDULES
from mimo_jax.core.sharding import SHARDINGS
from mimo_jax.errors import UsageError, unknown
from mimo_jax.io.files import local_path

_CHOICES = {
    "parallel": SHARDINGS,
    "precision": ("auto", "float32", "bfloat16"),
    "train.schedule": SCHEDULES,
}


def resolve(config: ConfigDict | Mapping[str, Any]) -> ConfigDict:
    """A checked copy with nothing left to derive. A field that `config` lacks takes its default."""
    return to_config(resolved_values(config))


def resolved_values(config: ConfigDict | Mapping[str, Any]) -> Values:
    """`resolve`, by dotted name."""
    given, schema = flatten(config), Schema()
    for registry in REGISTRIES:  # First, since a missing plug-in explains its unknown fields.
        if isinstance(name := given.get(registry.field), str):
            registry[name]
    values = schema.filled(given)

    def fill(defaults: Mapping[str, Any]) -> None:
        for name, value in defaults.items():
            field = schema[name]
            values[name] = field.checked(value) if values[name] is None else values[name]

    source = DATASETS[values["data.name"]].spec
    fill(METHODS[values["method"]].spec.defaults)
    fill(OPTIMIZERS[values["train.optimizer"]].spec.defaults)
    if values["model.name"] in (None, source.defaults.get("model.name")):
        fill(source.defaults)
    fill({"model.name": recipes.OWN_IMAGES["model.name"]})
    trunk = TRUNKS[values["model.name"]].spec
    fill(dict(zip(("model.depth", "model.width"), trunk.default_size, strict=True)))
    fill(source.defaults)
    fill(Method.defaults)  # For what a plug-in's own defaults leave out.
    fill(recipes.OWN_IMAGES)
    size = values["data.size"] or 0  # Own images reach the trunk at a side of about 16 to 32.
    fill({"model.stem_stride": max(trunk.stem_stride, 2 if size > 24 else 1, round(size / 32))})
    rate = source.rate_per_image * values["train.batch_size"] / values["train.batch_repetition"]
    fill({"train.learning_rate": round(rate, 12), "train.input_repetition": 0})
    if values["data.dir"] is not None:
        values["data.dir"] = str(local_path(values["data.dir"]))
    _check_together(values)
    return values


def _check_together(values: Values) -> None:
    for field, choices in _CHOICES.items():
        if values[field] not in choices:
            raise unknown(field, values[field], choices)
    dataset, method, trunk = values["data.name"], values["method"], values["model.name"]
    if values["data.size"] and "data.size" not in DATASETS[dataset].spec.defaults:
        raise UsageError(f"data.size is for your own images; {dataset} keeps its size.")
    rows, repetition = values["train.batch_size"], values["train.batch_repetition"]
    if rows % repetition:
        raise UsageError(
            f"train.batch_size={rows} is not a multiple of train.batch_repetition={repetition}. "
            f"Try train.batch_size={math.ceil(rows / repetition) * repetition}."
        )
    depth, (per_block, fixed) = values["model.depth"], TRUNKS[trunk].spec.depth_rule
    if depth <= fixed or (depth - fixed) % per_block:
        examples = ", ".join(str(per_block * blocks + fixed) for blocks in (1, 2, 3, 4))
        raise UsageError(
            f"model.depth={depth} is impossible for {trunk}, whose depth is {per_block}n + "
            f"{fixed}. Use one of {examples}, ..."
        )
    if (members := values["model.members"]) > 1 and not METHODS[method].spec.ensemble:
        raise UsageError(
            f"method={method} has one member, not model.members={members}. "
            "Leave model.members unset, or choose an ensemble such as method=mimo."
        )
