"""A cell's levels of the factors other than its dataset, method and augmentation."""

import functools
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

from mimo_jax.config.registry import AUGMENTATIONS, METHODS, REGISTRIES
from mimo_jax.config.schema import COMMON_FIELDS
from mimo_jax.study.results import Cell

OPAQUE = "variant"  # Stands for the field, where someone's table has a variant of free text.
MEMBERS = "model.members"
_LEVEL = re.compile(r"([\w.]+)=(.*?)(?: (?=[\w.]+=)|$)")


def name(chosen: Mapping[str, Any]) -> str:
    """As in `model.members=4 train.epochs=10`."""
    return " ".join(f"{field}={level}" for field, level in sorted(chosen.items()))


@functools.cache
def levels(variant: str) -> dict[str, str]:
    """The reverse of `name`."""
    found = dict(_LEVEL.findall(variant))
    is_whole = " ".join(f"{field}={level}" for field, level in found.items()) == variant
    return found if is_whole else {OPAQUE: variant}


def number(level: str) -> float | None:
    try:
        return float(level) if math.isfinite(float(level)) else None
    except ValueError:
        return None


def order(text: str) -> tuple[Any, ...]:
    """A key by which 2 comes before 16, and 1e-05 before 0.001, also within a text."""
    parts = re.split(r"((?:(?<![^=\s])-)?\d+(?:\.\d+)?(?:e[+-]?\d+)?)", text)
    return tuple(float(part) if index % 2 else part for index, part in enumerate(parts))


def applies(field: str, values: Mapping[str, Any]) -> bool:
    """Whether the field can change what a run of this resolved config computes."""
    if field == MEMBERS:
        return is_ensemble(values["method"])
    if field in ("train.decay_at", "train.decay_factor"):
        return values["train.schedule"] == "steps"
    chosen = (registry[values[registry.field]] for registry in REGISTRIES)
    return field in COMMON_FIELDS or any(field == f.name for e in chosen for f in e.fields.values())


def is_ensemble(method: str) -> bool:
    """A method that is not known counts as one."""
    return method not in METHODS or METHODS[method].spec.ensemble


def standing_for(wanted: Cell, candidates: Iterable[Cell]) -> Cell:
    """The candidate that lacks only levels which do not apply to it; else `wanted` itself.

    So the base model, which has no members, stands beside each level of `model.members`.
    """
    asked = levels(wanted.variant)

    def may_lack(field: str) -> bool:
        if field == MEMBERS:
            return not is_ensemble(wanted.method)
        chosen = (METHODS.get(wanted.method), AUGMENTATIONS.get(wanted.augmentation))
        own = [f.name for entry in filter(None, chosen) for f in entry.fields.values()]
        return "." in field and field not in (*COMMON_FIELDS, *own)

    fitting = (
        cell
        for cell in candidates
        if levels(cell.variant).items() <= asked.items()
        and all(map(may_lack, asked.keys() - levels(cell.variant).keys()))
    )
    return max(fitting, key=lambda cell: len(levels(cell.variant)), default=wanted)
