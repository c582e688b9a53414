"""The paper's question: for each method, what does an augmentation do to calibration?"""

import collections
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from mimo_jax import catalog
from mimo_jax.study import statistics
from mimo_jax.study.results import Cell, Result, is_corrupted
from mimo_jax.study.statistics import Estimate, difference, estimate

BASE = "base"
_DATASET_ORDER = ("cifar10", "cifar100", "tiny_imagenet", "cifar10_c", "cifar100_c")


class Group(NamedTuple):
    """The cells that share a table."""

    dataset: str
    variant: str


class Comparison(NamedTuple):
    """An augmented cell's ECE minus that of the same method without augmentation."""

    cell: Cell
    ece: Estimate
    verdict: str
    holm_p: float | None  # Beside `helps` and `harms`, over all comparisons in the report.


class Study:
    def __init__(self, results: Sequence[Result], margin: float) -> None:
        self.margin = margin
        self.runs: dict[Cell, list[Result]] = {}
        for result in sorted(results, key=lambda result: _order(result.cell)):
            self.runs.setdefault(result.cell, []).append(result)
        self.groups: dict[Group, list[Cell]] = {}
        for cell in self.runs:
            self.groups.setdefault(group_of(cell), []).append(cell)
        self.comparisons = self._compare()

    def scored(self, cell: Cell) -> list[Result]:
        return [result for result in self.runs.get(cell, ()) if result.scores]

    def by_seed(self, cell: Cell, score: str) -> dict[str, float]:
        return {run.seed: run.scores[score] for run in self.scored(cell) if score in run.scores}

    def mean(self, cell: Cell, score: str) -> float:
        return estimate(self.by_seed(cell, score)).mean

    def effect(self, cell: Cell, score: str) -> dict[str, float]:
        return difference(self.by_seed(cell, score), self.by_seed(unaugmented(cell), score))

    def interaction(self, cell: Cell, score: str) -> Estimate:
        """The augmentation's effect on this method, minus its effect on the base model."""
        on_base = self.effect(cell._replace(method=BASE), score)
        return estimate(difference(self.effect(cell, score), on_base))

    def is_partial(self, group: Group) -> bool:
        return any(run.partial for cell in self.groups[group] for run in self.scored(cell))

    def group_title(self, group: Group) -> str:
        clean = group.dataset.removesuffix("_c")
        text = group.dataset
        if clean in catalog.DATASETS:
            text = catalog.DATASETS[clean].title + "-C" * is_corrupted(group.dataset)
        notes = [group.variant] * bool(group.variant) + ["partial"] * self.is_partial(group)
        return f"{text} ({', '.join(notes)})" if notes else text

    def headline(self, corrupted: bool, score: str = "ece") -> str | None:
        """To say "does not harm" takes a bound under the margin for every ensemble cell."""
        cells = [c.cell for c in self.comparisons if is_corrupted(c.cell.dataset) == corrupted]
        if not (cells := [cell for cell in cells if is_ensemble(cell.method)]):
            return None
        partial = any(self.is_partial(group_of(cell)) for cell in cells)
        images = ("Corrupted" if corrupted else "Clean") + " images" + " (partial)" * partial
        found = collections.defaultdict(list)
        for cell in cells:
            found[estimate(self.effect(cell, score)).verdict(self.margin)].append(cell)
        if not found["harms"] and not found["inconclusive"]:
            return (
                f"{images}: augmentation does not harm the ensembles' calibration. Any rise in "
                f"ECE is below {self.margin:g} in every cell ({len(cells)} tested)."
            )
        counts = [
            f"{len(found[v])} × {v.replace('_', ' ')}" for v in statistics.VERDICTS if found[v]
        ]
        outcome = "fails" if found["harms"] else "is not settled"
        sentences = [
            f"{images}: the paper's title {outcome} here.",
            f"Verdicts on the augmented ensembles: {', '.join(counts)}.",
        ]
        for verdict in ("harms", "inconclusive"):
            if found[verdict]:
                sentences.append(f"{verdict.capitalize()}: {self._names(found[verdict])}.")
        return " ".join(sentences)

    def left_out(self) -> list[str]:
        reasons = collections.defaultdict(list)
        for cell, runs in self.runs.items():
            for run in (run for run in runs if not run.scores):
                reasons[cell, run.status].append(run.seed)
        for cell in (comparison.cell for comparison in self.comparisons):
            own, plain = self.by_seed(cell, "ece"), self.by_seed(unaugmented(cell), "ece")
            for seed in own.keys() - plain.keys():
                reasons[cell, "no partner without augmentation"].append(seed)
            for seed in plain.keys() - own.keys():
                reasons[unaugmented(cell), f"no partner with {cell.augmentation}"].append(seed)
        return [
            f"{cell}, seed {', '.join(sorted(seeds))}: {reason}"
            for (cell, reason), seeds in reasons.items()
        ]

    def _names(self, cells: Sequence[Cell]) -> str:
        by_group = collections.defaultdict(list)
        for cell in cells:
            by_group[self.group_title(group_of(cell))].append(cell_title(cell))
        return "; ".join(f"{', '.join(names)} on {title}" for title, names in by_group.items())

    def _compare(self) -> list[Comparison]:
        cells = [cell for cell in self.runs if cell != unaugmented(cell)]
        rises = [estimate(self.effect(cell, "ece")) for cell in cells]
        adjusted = {
            "helps": statistics.holm([rise.p_below(0) for rise in rises]),
            "harms": statistics.holm([rise.p_above(self.margin) for rise in rises]),
        }
        verdicts = [rise.verdict(self.margin) for rise in rises]
        return [
            Comparison(cell, rise, verdict, adjusted[verdict][n] if verdict in adjusted else None)
            for n, (cell, rise, verdict) in enumerate(zip(cells, rises, verdicts, strict=True))
        ]


def group_of(cell: Cell) -> Group:
    return Group(cell.dataset, cell.variant)


def unaugmented(cell: Cell) -> Cell:
    return cell._replace(augmentation=catalog.NO_AUGMENTATION)


def is_ensemble(method: str) -> bool:
    return method not in catalog.METHODS or catalog.METHODS[method].ensemble


def method_title(method: str) -> str:
    return _title(catalog.METHODS, method)


def augmentation_title(augmentation: str) -> str:
    return _title(catalog.AUGMENTATIONS, augmentation)


def cell_title(cell: Cell) -> str:
    plain = cell == unaugmented(cell)
    return method_title(cell.method) + (
        "" if plain else f" + {augmentation_title(cell.augmentation)}"
    )


def _title(table: Mapping[str, Any], name: str) -> str:
    return table[name].title if name in table else name


def _order(cell: Cell) -> tuple[Any, ...]:
    def place(known: Sequence[str], name: str) -> tuple[int, str]:
        return known.index(name) if name in known else len(known), name

    return (
        place(_DATASET_ORDER, cell.dataset),
        cell.variant,
        place(list(catalog.METHODS), cell.method),
        place(list(catalog.AUGMENTATIONS), cell.augmentation),
    )
