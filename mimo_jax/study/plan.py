"""From a study's config to its runs."""

import fnmatch
import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from mimo_jax import catalog
from mimo_jax.config import cell, files, resolve
from mimo_jax.config.fields import field_type, flatten, updated
from mimo_jax.errors import UsageError
from mimo_jax.store.folder import RunFolder

MAX_RUNS = 10_000
_CELL_FIELDS = ("data.name", "method", "augmentation")
_STUDY_FIELDS = ("factors", "seeds", "corrupted", "runs_per_device")


def factorial(
    factors: Mapping[str, Sequence[Any]],
    seeds: Sequence[int] = (0, 1, 2),
    base: ConfigDict | None = None,
    corrupted: bool = False,
) -> ConfigDict:
    """A study's config: `base`, run with every combination of the factors, for each seed."""
    config = updated(cell(), flatten(base or {}))
    with config.unlocked():
        config.factors = tuple((field, _levels(field, levels)) for field, levels in factors.items())
        config.seeds = tuple(seeds)
        config.corrupted = corrupted
        config.runs_per_device = 1
    return config.lock()


class Run(NamedTuple):
    name: str  # Its folder within the study's.
    config: ConfigDict
    variant: str  # The levels of any factors beyond dataset, method and augmentation.
    folder: Path

    def open(self) -> RunFolder:
        return RunFolder(self.folder)


class Plan(NamedTuple):
    workdir: Path
    runs: list[Run]
    corrupted: bool
    runs_per_device: int


def overridden(config: ConfigDict, overrides: Mapping[str, str]) -> ConfigDict:
    """`factors.FIELD=a,b` sets a factor's levels. Setting the field itself leaves it one level."""
    if "factors" not in config:
        raise UsageError("That config is one run, not a study. Use: mimo-jax train --config=...")
    factors, seeds, plain = dict(config.factors), config.seeds, {}
    for flag, text in overrides.items():
        field = flag.removeprefix("factors.")
        if flag in ("seed", "seeds"):
            seeds = tuple(files.parse(flag, item, int) for item in files.items(text))
        elif field != flag or field in factors:
            kind = field_type(config, field)
            items = [text] if kind is tuple else files.items(text)
            factors[field] = tuple(files.parse(field, item, kind) for item in items)
        elif flag == "factors":
            raise UsageError("Set one factor at a time, as in --config.factors.method=base,mimo.")
        else:
            plain[flag] = text
    changed = {"factors": tuple(factors.items()), "seeds": seeds}
    return updated(files.overridden(config, plain), changed)


def make(config: ConfigDict, workdir: Path) -> Plan:
    """Seeds are the outermost loop, so that an early report covers every cell."""
    factors = {field: _levels(field, levels) for field, levels in config.factors}
    if "seed" in factors or config.runs_per_device < 1:
        raise UsageError("A study lists its seeds in `seeds`, and needs runs_per_device above 0.")
    shared = {k: v for k, v in flatten(config).items() if k not in _STUDY_FIELDS}
    combinations = itertools.product(_levels("seeds", config.seeds), *factors.values())
    if len(listed := list(itertools.islice(combinations, MAX_RUNS + 1))) > MAX_RUNS:
        raise UsageError(f"A study may have at most {MAX_RUNS:,} runs. Drop some levels or seeds.")
    runs = []
    for seed, *levels in listed:
        chosen = dict(zip(factors, levels, strict=True))
        run = resolve(shared | chosen | {"seed": seed})
        extra = [f"{k}={v}" for k, v in sorted(chosen.items()) if k not in _CELL_FIELDS]
        words = [run.data.name, run.method]
        words += [run.augmentation] * (run.augmentation != catalog.NO_AUGMENTATION) + extra
        name = re.sub(r"[^\w.=-]+", "-", "_".join(words)) + f"/seed{seed}"
        runs.append(Run(name, run, " ".join(extra), workdir / name))
    if len({run.name for run in runs}) < len(runs):
        raise UsageError("Two runs would share a folder: some levels differ only in punctuation.")
    return Plan(workdir, runs, config.corrupted, config.runs_per_device)


def select(runs: Sequence[Run], only: str | None) -> list[Run]:
    """A pattern is a glob for whole words of a run's name, so `cifar10` leaves out `cifar100`."""
    if only is None:
        return list(runs)
    globs = [f"*[_/]{pattern.strip('/')}[_/]*" for pattern in files.items(only)]
    chosen = [run for run in runs if any(fnmatch.fnmatchcase(f"/{run.name}/", g) for g in globs)]
    if not chosen:
        raise UsageError(f"--only={only} matches no run. Their names are like {runs[-1].name}.")
    return chosen


def _levels(field: str, levels: Sequence[Any]) -> tuple[Any, ...]:
    if isinstance(levels, str) or not levels or len(set(map(str, levels))) < len(levels):
        raise UsageError(f"{field} needs a list of different values, not {levels!r}.")
    return tuple(levels)
