"""Every field of a run's config. docs/reference.md says what each means."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from mimo_jax.errors import UsageError, unknown

# These say where and how a run is carried out, so they may change when it resumes.
FREE_FIELDS = (
    "calibration.",
    "checkpoint.",
    "data.dir",
    "deterministic",
    "log.",
    "parallel",
    "train.max_steps",
)


def cell(dataset: str = "digits", method: str = "mimo", augmentation: str = "none") -> ConfigDict:
    """One cell's config. Placeholders follow from the other fields, and `resolve` fills them."""
    config = ConfigDict(
        {
            "seed": 0,
            "method": method,
            "augmentation": augmentation,
            "parallel": "jit",
            "precision": "auto",
            "deterministic": False,
            "data": {
                "name": dataset,
                "dir": placeholder(str),
                "train_limit": placeholder(int),
                "test_limit": placeholder(int),
                "size": placeholder(int),
                "val_fraction": placeholder(float),
                "padding": placeholder(int),
                "flip": placeholder(bool),
            },
            "model": {
                "name": placeholder(str),
                "depth": placeholder(int),
                "width": placeholder(int),
                "members": placeholder(int),
                "stem_stride": placeholder(int),
                "dropout": 0.1,
            },
            "train": {
                "epochs": placeholder(int),
                "batch_size": placeholder(int),
                "batch_repetition": placeholder(int),
                "input_repetition": placeholder(float),
                "learning_rate": placeholder(float),
                "warmup": placeholder(float),
                "decay_at": placeholder(tuple),
                "decay_factor": 0.1,
                "momentum": 0.9,
                "weight_decay": placeholder(float),
                "max_steps": placeholder(int),
            },
            "mixmo": {"alpha": 2.0, "box_probability": 0.5, "weight_root": 3.0},
            "augment": {"alpha": 1.0, "probability": 0.5},
            "calibration": {"coverage": 0.9},
            "checkpoint": {"every_steps": placeholder(int), "every_seconds": 300.0},
            "log": {"every_seconds": 1.0, "evaluations": 10, "profile": False},
        }
    )
    return config.lock()


def flatten(tree: Mapping[str, Any] | ConfigDict) -> dict[str, Any]:
    """Values by dotted name."""

    def leaves(branch: Any, prefix: str) -> Iterator[tuple[str, Any]]:
        for name, value in branch.items():
            if isinstance(value, Mapping | ConfigDict):
                yield from leaves(value, f"{prefix}{name}.")
            else:
                yield prefix + name, tuple(value) if isinstance(value, list) else value

    return dict(leaves(tree, ""))


def field_type(config: ConfigDict, field: str) -> type:
    if field not in (known := flatten(config)):
        # `epochs` for `train.epochs` is too far off for a spelling match.
        same_ending = [name for name in known if name.split(".")[-1] == field.split(".")[-1]]
        raise unknown("config field", field, same_ending or known)
    section, name = _locate(config, field)
    return section.get_type(name)


def _locate(config: ConfigDict, field: str) -> tuple[ConfigDict, str]:
    section, _, name = field.rpartition(".")
    return config[section] if section else config, name


def updated(config: ConfigDict, values: Mapping[str, Any]) -> ConfigDict:
    """A copy with some dotted fields set."""
    config = copy.deepcopy(config)
    for field, value in values.items():
        kind = field_type(config, field)
        section, name = _locate(config, field)
        try:
            section[name] = value
        except TypeError as error:
            raise UsageError(f"{field} takes {kind.__name__} values, not {value!r}.") from error
    return config


def recipe(config: Mapping[str, Any] | ConfigDict) -> dict[str, Any]:
    """The fields that decide what a run computes."""
    return {k: v for k, v in flatten(config).items() if not k.startswith(FREE_FIELDS)}
