"""A study's config: a run's config, with factors and seeds beside it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from ml_collections import ConfigDict

from mimo_jax.config.fields import Field, items
from mimo_jax.config.schema import Schema, Values, flatten, to_config
from mimo_jax.errors import UsageError

_OPTIONS = {"corrupted": Field("corrupted", bool), "runs_per_device": Field("runs_per_device", int)}


def factorial(
    factors: Mapping[str, Sequence[Any]],
    seeds: Sequence[int] = (0, 1, 2),
    base: ConfigDict | None = None,
    corrupted: bool = False,
) -> ConfigDict:
    """A study's config: `base`, run with every combination of the factors, for each seed."""
    config = to_config(flatten(base or {}))
    with config.unlocked():
        config.factors = tuple((field, _levels(field, levels)) for field, levels in factors.items())
        config.seeds = tuple(seeds)
        config.corrupted = corrupted
        config.runs_per_device = 1
    return config.lock()


class StudySpec(NamedTuple):
    """Every combination of the factors' levels, for each seed."""

    shared: Values  # What every run has, unless a factor sets it.
    factors: dict[str, tuple[Any, ...]]
    seeds: tuple[int, ...]
    corrupted: bool
    runs_per_device: int

    @classmethod
    def read(cls, config: ConfigDict, overrides: Mapping[str, str]) -> Self:
        """`factors.FIELD=a,b` sets a factor's levels, as does setting a factor's own field."""
        if "factors" not in config:
            raise UsageError("That config is one run, not a study. Use: mimo-jax train --config=F")
        shared, schema = flatten(config), Schema()
        schema.update(_OPTIONS)
        factors, seeds = dict(shared.pop("factors")), shared.pop("seeds")
        for flag, text in overrides.items():
            name = flag.removeprefix("factors.")
            if flag in ("seed", "seeds"):
                seeds = Field(flag, tuple, item=int).parse(text)
            elif name != flag or name in factors:
                field = schema[name]
                factors[name] = tuple(
                    map(field.parse, [text] if field.kind is tuple else items(text))
                )
            elif flag == "factors":
                raise UsageError(
                    "Set one factor at a time, as in --config.factors.method=base,mimo."
                )
            else:
                shared[name] = schema[name].parse(text)
        corrupted, runs_per_device = (shared.pop(name) for name in _OPTIONS)
        if "seed" in factors or (runs_per_device or 0) < 1:
            raise UsageError(
                "A study lists its seeds in `seeds`, and needs runs_per_device above 0."
            )
        factors = {name: _levels(name, levels) for name, levels in factors.items()}
        return cls(shared, factors, _levels("seeds", seeds), corrupted, runs_per_device)


def _levels(field: str, levels: Sequence[Any]) -> tuple[Any, ...]:
    if isinstance(levels, str) or not levels or len(set(map(str, levels))) < len(levels):
        raise UsageError(f"{field} needs a list of different values, not {levels!r}.")
    return tuple(levels)
