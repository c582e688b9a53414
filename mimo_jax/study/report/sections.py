"""The report's sentences and tables, as plain text. Each output format escapes it its own way."""

import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from mimo_jax.config.registry import METHODS
from mimo_jax.evaluation.sets import EVAL_SETS
from mimo_jax.study import claims, published, treatments
from mimo_jax.study.analysis import (
    Study,
    cell_title,
    group_of,
    is_ensemble,
)
from mimo_jax.study.results import FULL_RECIPE, Cell
from mimo_jax.study.statistics import Estimate, difference, estimate

_PAPER_TABLES = {name: number for number, name in enumerate(published.PAPER_SETS, 1)}
_READINGS = {"mean_logits_ece": "pooling logits", "scaled_ece": "after temperature scaling"}
_NONE = "–"

Column = Callable[[Cell], str]


class Table(NamedTuple):
    """The first `text_columns` hold words, and the rest numbers."""

    name: str
    caption: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int = 2
    note: str = ""


def answer(study: Study) -> list[str]:
    """The headline for each kind of images."""
    lines = [line for images in EVAL_SETS if (line := study.headline(images))]
    return lines or ["No ensemble ran with an augmentation, so the question is not tested."]


def cautions(study: Study) -> list[str]:
    """How the study falls short of the paper's."""
    runs = [run for cell in study.runs for run in study.scored(cell)]
    lines = []
    changes = [run.reduced.split(", ") for run in runs if run.reduced not in ("", FULL_RECIPE)]
    if changes:
        listed = ", ".join(dict.fromkeys(change for run in changes for change in run))
        lines.append(f"This is a reduced study, not the paper's full recipe: {listed}.")
    if any(not run.reduced for run in runs):
        lines.append("Some results do not say which recipe they came from.")
    if not any(run.cell.dataset in _PAPER_TABLES for run in runs):
        lines.append("This is a reduced study: it uses none of the paper's datasets.")
    if kinds := {run.partial for run in runs if run.partial}:
        lines.append(f"Corrupted figures marked partial cover {'; '.join(sorted(kinds))}.")
    planned = [run for cell_runs in study.runs.values() for run in cell_runs]
    if waiting := sum(run.status == "not run" for run in planned):
        lines.append(f"The study is unfinished: {waiting} planned runs have no result yet.")
    return lines


def readings(study: Study) -> list[str]:
    """Whether the answer depends on how members are pooled, or survives a temperature."""
    lines = []
    for images in EVAL_SETS:
        cells = study.ensemble_comparisons(images)
        for score, reading in _READINGS.items():
            others = [estimate(study.effect(c.cell, score)) for c in cells]
            if any(other.values for other in others):
                found = [other.verdict(study.margin) for other in others]
                same = sum(c.verdict == v for c, v in zip(cells, found, strict=True))
                safe = sum(verdict in ("helps", "no_harm") for verdict in found)
                lines.append(
                    f"{images.adjective} images, {reading}: {same} of {len(cells)} verdicts stay "
                    f"the same; {safe} are bounded below the margin, and "
                    f"{found.count('harms')} show harm."
                )
    return lines


def scores(study: Study) -> list[Table]:
    """The paper's Tables 1 to 5, and one more for each other dataset."""
    made = []
    for index, (group, cells) in enumerate(study.groups.items(), 1):
        columns: dict[str, Column] = {
            "Method": lambda cell: METHODS.title(cell.method),
            "Augmentation": lambda cell: treatments.title(cell.augmentation),
            "Seeds": lambda cell: str(len(study.scored(cell))),
            "Accuracy (%)": _mean_and_deviation(study, "accuracy", ".2f", 100),
            "NLL": _mean_and_deviation(study, "nll"),
            "ECE": _mean_and_deviation(study, "ece"),
            "Gap": _mean(study, "gap", "+.4f"),
            "ECE if calibrated": _mean(study, "chance_ece"),
            "Published": lambda cell: _published(study, cell),
        }
        number = _PAPER_TABLES.get(group.dataset)
        name = f"table{number}" if number and not group.variant else f"scores{index}"
        caption = (f"Table {number}. " if number else "") + study.group_title(group)
        table = _table(name, caption, cells, columns)
        note = "Mean ± standard deviation over seeds."
        if "Published" in table.header:
            note = f"{note} {published.MIXMO_SOURCE} {published.BASELINES_SOURCE}"
        made.append(table._replace(note=note))
    return made


def verdicts(study: Study) -> Table:
    """A row for each comparison."""
    found = {comparison.cell: comparison for comparison in study.comparisons}
    columns = _names(study) | {
        "Verdict": lambda cell: found[cell].ece.wording(study.margin),
        "Pairs": lambda cell: str(len(found[cell].ece.values)),
        "ECE difference": lambda cell: _interval(found[cell].ece),
        "Holm p": lambda cell: _number(found[cell].holm_p, ".2g"),
    }
    caption = "ECE with the augmentation minus ECE without, paired by seed, with its 90% interval"
    return _table("verdicts", caption, list(found), columns)._replace(text_columns=3)


def details(study: Study) -> list[Table]:
    """The tables that follow the verdicts. One that the results cannot fill has no rows."""
    augmented = [comparison.cell for comparison in study.comparisons]
    ensembles = [cell for cell in study.runs if is_ensemble(cell.method)]

    def effect(score: str, style: str = "+.4f", scale: int = 1) -> Column:
        return lambda cell: _interval(estimate(study.effect(cell, score)), style, scale)

    def verdict(score: str) -> Column:
        def column(cell: Cell) -> str:
            rise = estimate(study.effect(cell, score))
            return f"{_interval(rise)} {rise.wording(study.margin)}" if rise.values else _NONE

        return column

    def interaction(score: str, style: str = "+.4f", scale: int = 1) -> Column:
        return lambda cell: _interval(study.interaction(cell, score), style, scale)

    def averaging(cell: Cell) -> str:
        change = difference(study.by_seed(cell, "gap"), study.by_seed(cell, "member_gap"))
        return _number(estimate(change).mean, "+.4f")

    def table(name: str, caption: str, cells: Sequence[Cell], columns: dict[str, Column]) -> Table:
        known = [c for c in cells if any(column(c) != _NONE for column in columns.values())]
        return _table(name, caption, known, _names(study) | columns)

    return [
        table(
            "effects",
            "What the augmentation does to the other scores",
            augmented,
            {
                "Accuracy (points)": effect("accuracy", "+.2f", 100),
                "NLL": effect("nll"),
                "Gap": effect("gap"),
            },
        ),
        table(
            "interaction",
            "The augmentation's effect on the ensemble minus its effect on the base model",
            [cell for cell in augmented if cell in ensembles],
            {
                "ECE": interaction("ece"),
                "NLL": interaction("nll"),
                "Accuracy (points)": interaction("accuracy", "+.2f", 100),
            },
        ),
        table(
            "readings",
            "The ECE difference under other readings",
            augmented,
            {reading.capitalize(): verdict(score) for score, reading in _READINGS.items()},
        ),
        table(
            "corruption_readings",
            "Three ways to give one ECE for corrupted images",
            [cell for cell in study.runs if study.by_seed(cell, "pooled_ece")],
            {
                "Mean over sets": _mean(study, "ece"),
                "Standard 15 types": _mean(study, "standard_ece"),
                "All images pooled": _mean(study, "pooled_ece"),
            },
        ),
        table(
            "gap",
            "Where an ensemble's gap comes from",
            [cell for cell in ensembles if study.by_seed(cell, "member_gap")],
            {
                "Members' own gap": _mean(study, "member_gap", "+.4f"),
                "From averaging": averaging,
                "Ensemble's gap": _mean(study, "gap", "+.4f"),
                "Disagreement": _mean(study, "disagreement", ".2%"),
            },
        ),
        _claims(study),
    ]


def _claims(study: Study) -> Table:
    rows = [
        [
            f"{number}. {finding.claim}",
            finding.status + (" (partial)" if finding.partial else ""),
            str(finding.supported),
            str(finding.contradicted),
            f"{finding.tested} of {finding.needed}",
        ]
        for number, finding in enumerate(claims.check(study), 1)
    ]
    header = ["Claim", "Status", "For", "Against", "Comparisons run"]
    return Table("claims", "The paper's claims", header, rows)


def _table(name: str, caption: str, cells: Sequence[Cell], columns: dict[str, Column]) -> Table:
    """Leaves out any column that is empty throughout."""
    filled = {heading: [column(cell) for cell in cells] for heading, column in columns.items()}
    filled = {heading: texts for heading, texts in filled.items() if set(texts) != {_NONE}}
    rows = [list(row) for row in zip(*filled.values(), strict=True)]
    return Table(name, caption, list(filled), rows)


def _names(study: Study) -> dict[str, Column]:
    return {"Data": lambda cell: study.group_title(group_of(cell)), "Cell": cell_title}


def _published(study: Study, cell: Cell) -> str:
    runs = study.scored(cell)
    full = runs and all(run.reduced == FULL_RECIPE and not run.partial for run in runs)
    return (published.figures(*cell[:3]) if full else "") or _NONE


def _number(value: float | None, style: str) -> str:
    missing = value is None or math.isnan(value)
    return _NONE if missing else re.sub("^-", "\N{MINUS SIGN}", format(value, style))


def _mean(study: Study, score: str, style: str = ".4f") -> Column:
    return lambda cell: _number(study.mean(cell, score), style)


def _mean_and_deviation(study: Study, score: str, style: str = ".4f", scale: int = 1) -> Column:
    def column(cell: Cell) -> str:
        found = estimate(study.by_seed(cell, score))
        mean = _number(scale * found.mean, style)
        return f"{mean} ± {scale * found.deviation:{style}}" if len(found.values) > 1 else mean

    return column


def _interval(found: Estimate, style: str = "+.4f", scale: int = 1) -> str:
    mean, low, high = (_number(scale * x, style) for x in (found.mean, found.low, found.high))
    return f"{mean} [{low}, {high}]" if len(found.values) > 1 else mean
