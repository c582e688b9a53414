"""The report: one HTML file, with LaTeX tables, figures and verdicts beside it."""

import base64
import math
import re
from collections.abc import Sequence
from pathlib import Path

import jinja2

from mimo_jax import __version__
from mimo_jax.errors import UsageError
from mimo_jax.io import console, files, outputs, plots, tables
from mimo_jax.study import results_csv
from mimo_jax.study.analysis import Study
from mimo_jax.study.report import figures, latex, sections
from mimo_jax.study.results import Result
from mimo_jax.study.statistics import estimate

_SIGNATURE = "Made by mimo_jax "
_OUR_FILES = re.compile(
    r"report\.html|(verdicts|joined)\.csv"
    r"|figures/(figure4|differences|reliability|severity|cost)\.(pdf|png)"
    r"|tables/(table\d|scores\d+|verdicts|effects|interaction|(corruption_)?readings|gap|claims)\.tex"
)


def check_output(output: Path, sources: Sequence[Path] = ()) -> None:
    """A folder's files of the report's names are ours to replace if its page is ours."""
    page = output / "report.html"
    is_a_report = page.is_file() and _SIGNATURE.encode() in page.read_bytes()
    if output.exists() and not output.is_dir():
        raise UsageError(f"{output} is a file. The report needs a folder.")
    for path in (*output.glob("*"), *output.glob("figures/*"), *output.glob("tables/*")):
        if _OUR_FILES.fullmatch(path.relative_to(output).as_posix()):
            outputs.check(path, lambda _: is_a_report, sources)


def write(results: Sequence[Result], output: Path, margin: float) -> str:
    """Writes the report's files, and returns its main tables and its answer as text."""
    if not any(result.scores for result in results):
        raise UsageError("No run has scores yet, so there is nothing to report.")
    study = Study(results, margin)
    scores, verdicts = sections.scores(study), sections.verdicts(study)
    details = {table.name: table for table in sections.details(study) if table.rows}
    shown = [table for table in (*scores, verdicts) if table.rows]
    page = output / "report.html"
    if not page.exists():  # First, so that a report that was cut short is known as ours.
        files.write_text(page, f"{_SIGNATURE}and not finished.")
    for table in (*shown, *details.values()):
        files.write_text(output / "tables" / f"{table.name}.tex", latex.table(table))
    pictures = {}
    with plots.styled():
        for name, figure in figures.every(study):
            for suffix in ("pdf", "png"):
                plots.save(figure, path := output / "figures" / f"{name}.{suffix}")
            pictures[name] = base64.b64encode(path.read_bytes()).decode()
    _write_verdicts(output / "verdicts.csv", study)
    results_csv.write(output / "joined.csv", results)

    answer, cautions = sections.answer(study), sections.cautions(study)
    template = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined).from_string(
        (Path(__file__).parent / "report.html").read_text(encoding="utf-8")
    )
    html = template.render(
        answer=answer,
        cautions=cautions,
        readings=sections.readings(study),
        left_out=study.left_out(),
        scores=scores,
        verdicts=verdicts,
        details=details,
        pictures=pictures,
        margin=margin,
        version=__version__,
    )
    files.write_text(page, html)
    texts = [f"{t.caption}\n{console.table([t.header, *t.rows], t.text_columns)}" for t in shown]
    left_out = [f"Left out: {line}" for line in study.left_out()]
    if len(left_out) > 10:
        left_out[10:] = [f"... and {len(left_out) - 10} more, which the report names."]
    return "\n\n".join([*texts, "\n".join([*left_out, *cautions, *answer]), f"Report: {page}"])


def _write_verdicts(path: Path, study: Study) -> None:
    header = "dataset method augmentation ece_difference low high verdict variant seeds holm_p"
    others = [(metric, part) for metric in ("accuracy", "nll") for part in ("mean", "low", "high")]
    names = [f"{metric}_{part}".replace("mean", "difference") for metric, part in others]
    rows = [[*header.split(), "partial", *names]]
    for cell, rise, verdict, holm_p in study.comparisons:
        row = [*cell[:3], rise.mean, rise.low, rise.high, verdict, cell.variant, len(rise.values)]
        row += [holm_p, next((run.partial for run in study.scored(cell)), "")]
        row += [getattr(estimate(study.effect(cell, metric)), part) for metric, part in others]
        rows.append(["" if isinstance(x, float) and math.isnan(x) else x for x in row])  # type: ignore[misc]
    files.write_text(path, tables.to_csv(rows))
