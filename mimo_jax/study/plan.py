"""From a study's spec to its runs."""

import fnmatch
import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mimo_jax.config.augmentations import NO_AUGMENTATION
from mimo_jax.config.fields import items
from mimo_jax.config.spec import RunSpec
from mimo_jax.config.studies import StudySpec
from mimo_jax.errors import UsageError
from mimo_jax.store.folder import RunFolder
from mimo_jax.study import treatments

MAX_RUNS = 10_000
_CELL_FIELDS = ("data.name", "method", "augmentation", treatments.SMOOTHING)


class Run(NamedTuple):
    """One cell of a study, with one seed."""

    name: str  # Its folder within the study's.
    spec: RunSpec
    cell: dict[str, Any]  # Its place in the study, as study.json keeps it.
    folder: RunFolder


def runs(study: StudySpec, workdir: Path) -> list[Run]:
    """Seeds are the outermost loop, so that an early report covers every cell."""
    combinations = itertools.product(study.seeds, *study.factors.values())
    if len(listed := list(itertools.islice(combinations, MAX_RUNS + 1))) > MAX_RUNS:
        raise UsageError(f"A study may have at most {MAX_RUNS:,} runs. Drop some levels or seeds.")
    planned = []
    for seed, *levels in listed:
        chosen = dict(zip(study.factors, levels, strict=True))
        spec = RunSpec.read(study.shared | chosen | {"seed": seed})
        variant = [f"{k}={v}" for k, v in sorted(chosen.items()) if k not in _CELL_FIELDS]
        smoothing = spec.train.label_smoothing if treatments.SMOOTHING in chosen else 0
        treatment = treatments.name(spec.values["augmentation"], smoothing)
        cell = {
            "dataset": spec.data.name,
            "method": spec.values["method"],
            "augmentation": treatment,
        }
        words = [*cell.values(), *variant]
        if treatment == NO_AUGMENTATION:
            del words[2]
        name = re.sub(r"[^\w.=-]+", "-", "_".join(words)) + f"/seed{seed}"
        cell |= {"seed": spec.seed, "variant": " ".join(variant)}
        planned.append(Run(name, spec, cell, RunFolder(workdir / name)))
    if len({run.name for run in planned}) < len(planned):
        raise UsageError("Two runs would share a folder: some levels differ only in punctuation.")
    return planned


def select(runs: Sequence[Run], only: str | None) -> list[Run]:
    """A pattern is a glob for whole words of a run's name, so `cifar10` leaves out `cifar100`."""
    if only is None:
        return list(runs)
    globs = [f"*[_/]{pattern.strip('/')}[_/]*" for pattern in items(only)]
    chosen = [run for run in runs if any(fnmatch.fnmatchcase(f"/{run.name}/", g) for g in globs)]
    if not chosen:
        raise UsageError(f"--only={only} matches no run. Their names are like {runs[-1].name}.")
    return chosen
