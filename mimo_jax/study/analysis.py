"""The paper's question: for each method, what does an augmentation do to calibration?"""

import collections
from collections.abc import Sequence
from typing import Any, NamedTuple

from mimo_jax.config.augmentations import NO_AUGMENTATION
from mimo_jax.config.methods import BASE
from mimo_jax.config.registry import AUGMENTATIONS, METHODS
from mimo_jax.evaluation import sets
from mimo_jax.evaluation.sets import EvalSet
from mimo_jax.study import statistics, treatments
from mimo_jax.study.published import PAPER_SETS
from mimo_jax.study.results import Cell, Result
from mimo_jax.study.statistics import Estimate, difference, estimate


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
    """Results by cell, and each treated cell's comparison with its plain one."""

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
        """The cell's runs that have scores."""
        return [result for result in self.runs.get(cell, ()) if result.scores]

    def by_seed(self, cell: Cell, score: str) -> dict[str, float]:
        return {run.seed: run.scores[score] for run in self.scored(cell) if score in run.scores}

    def mean(self, cell: Cell, score: str) -> float:
        return estimate(self.by_seed(cell, score)).mean

    def effect(self, cell: Cell, score: str) -> dict[str, float]:
        """The cell's score minus its plain cell's, by seed."""
        return difference(self.by_seed(cell, score), self.by_seed(unaugmented(cell), score))

    def interaction(self, cell: Cell, score: str) -> Estimate:
        """The augmentation's effect on this method, minus its effect on the base model."""
        on_base = self.effect(cell._replace(method=BASE), score)
        return estimate(difference(self.effect(cell, score), on_base))

    def is_partial(self, group: Group) -> bool:
        """Whether any of its scores lack some corruption types."""
        return any(run.partial for cell in self.groups[group] for run in self.scored(cell))

    def group_title(self, group: Group) -> str:
        text = sets.title(group.dataset)
        notes = ", ".join(
            filter(None, [group.variant, "partial" if self.is_partial(group) else ""])
        )
        return f"{text} ({notes})" if notes else text

    def ensemble_comparisons(self, images: EvalSet) -> list[Comparison]:
        """Those that the paper's title is about, on one kind of images."""
        on_images = (c for c in self.comparisons if sets.eval_set(c.cell.dataset) == images)
        return [comparison for comparison in on_images if is_ensemble(comparison.cell.method)]

    def headline(self, images: EvalSet, score: str = "ece") -> str | None:
        """To say "does not harm" takes a bound under the margin for every ensemble cell."""
        if not (cells := [comparison.cell for comparison in self.ensemble_comparisons(images)]):
            return None
        partial = any(self.is_partial(group_of(cell)) for cell in cells)
        subject = f"{images.adjective} images" + (" (partial)" if partial else "")
        found = collections.defaultdict(list)
        for cell in cells:
            found[estimate(self.effect(cell, score)).verdict(self.margin)].append(cell)
        if not found["harms"] and not found["inconclusive"]:
            return (
                f"{subject}: augmentation does not harm the ensembles' calibration. Any rise in "
                f"ECE is below {self.margin:g} in every cell ({len(cells)} tested)."
            )
        counts = [
            f"{len(found[v])} × {v.replace('_', ' ')}" for v in statistics.VERDICTS if found[v]
        ]
        outcome = "fails" if found["harms"] else "is not settled"
        sentences = [
            f"{subject}: the paper's title {outcome} here.",
            f"Verdicts on the augmented ensembles: {', '.join(counts)}.",
        ]
        for verdict in ("harms", "inconclusive"):
            if found[verdict]:
                sentences.append(f"{verdict.capitalize()}: {self._names(found[verdict])}.")
        return " ".join(sentences)

    def left_out(self) -> list[str]:
        """The runs that no comparison uses, each with the reason."""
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
    """The cell that this one is compared with."""
    return cell._replace(augmentation=NO_AUGMENTATION)


def is_ensemble(method: str) -> bool:
    """A method that is not known counts as one."""
    return method not in METHODS or METHODS[method].spec.ensemble


def cell_title(cell: Cell) -> str:
    """As in "Cut-MixMo + CutMix"."""
    method = METHODS.title(cell.method)
    return (
        method if cell == unaugmented(cell) else f"{method} + {treatments.title(cell.augmentation)}"
    )


def _order(cell: Cell) -> tuple[Any, ...]:
    def place(known: Sequence[str], name: str) -> tuple[int, str]:
        return known.index(name) if name in known else len(known), name

    return (
        place(PAPER_SETS, cell.dataset),
        cell.variant,
        place(list(METHODS), cell.method),
        place(list(AUGMENTATIONS), cell.augmentation),
    )
