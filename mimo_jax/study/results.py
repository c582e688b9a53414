"""One row for each run and test set, from study folders or from anyone's CSV."""

import hashlib
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mimo_jax import catalog, files, tables
from mimo_jax.config import cell, resolve
from mimo_jax.config.fields import recipe
from mimo_jax.errors import UsageError
from mimo_jax.store.folder import RunFolder, StudyFolder

METRICS = ("accuracy", "nll", "ece")
EXTRA_SCORES = (
    "count",
    "gap",
    "brier",
    "calibrated_ece",
    "mean_logits_ece",
    "scaled_ece",
    "standard_ece",
    "pooled_ece",
    "member_gap",
    "disagreement",
    "train_flop",
    "predict_flop",
)
_KEYS = ("dataset", "method", "augmentation", "seed")
_LABELS = ("variant", "status", "reduced", "partial", "recipe")
_TABLES: dict[str, Mapping[str, Any]] = {
    "dataset": catalog.DATASETS,
    "method": catalog.METHODS,
    "augmentation": catalog.AUGMENTATIONS,
}
FULL_RECIPE = "no"  # What `reduced` says of a run of the full recipe; empty means unknown.


class Cell(NamedTuple):
    dataset: str
    method: str
    augmentation: str
    variant: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, self))


class Result(NamedTuple):
    cell: Cell
    seed: str
    scores: Mapping[str, float]  # Empty if the run has none; `status` then says why.
    status: str = "done"
    reduced: str = ""
    partial: str = ""
    recipe: str = ""  # A digest of all that must match for runs to be pooled or paired.
    summary: Mapping[str, Any] | None = None  # From a run folder: its bins and its sets too.


def is_corrupted(dataset: str) -> bool:
    return dataset.endswith("_c")


def join(sources: Sequence[Path]) -> list[Result]:
    """A run that several sources hold counts once. Different recipes are never pooled."""
    joined: dict[tuple[Cell, str], Result] = {}
    for source in sources:
        if not source.exists():
            raise UsageError(f"{source} does not exist. Give a study folder or a results CSV.")
        for result in _from_folder(source) if source.is_dir() else _from_csv(source):
            earlier = joined.setdefault((result.cell, result.seed), result)
            if earlier.scores and result.scores:
                _check_same_recipe(earlier, result)
                _check_same_scores(earlier, result)
            joined[result.cell, result.seed] = max(earlier, result, key=_completeness)
    first: dict[Cell, Result] = {}
    for result in (result for result in joined.values() if result.scores and result.recipe):
        _check_same_recipe(first.setdefault(result.cell._replace(augmentation=""), result), result)
    return list(joined.values())


def write_csv(path: Path, results: Sequence[Result]) -> None:
    rows: list[list[Any]] = [[*_KEYS, *METRICS, *EXTRA_SCORES, *_LABELS]]
    for result in (result for result in results if result.status != "not run"):
        rows.append(
            [
                *result.cell[:3],
                result.seed,
                *(result.scores.get(name, math.nan) for name in METRICS),
                *(result.scores.get(name, "") for name in EXTRA_SCORES),
                result.cell.variant,
                *(getattr(result, name) for name in _LABELS[1:]),
            ]
        )
    files.write_text(path, tables.to_csv(rows))


def _completeness(result: Result) -> tuple[bool, ...]:
    return bool(result.scores), result.summary is not None, result.status != "not run"


def _check_same_recipe(one: Result, other: Result) -> None:
    if one.recipe and other.recipe and (one.recipe, one.partial) != (other.recipe, other.partial):
        described = (
            f"{r.cell} seed {r.seed} (reduced: {r.reduced}; {r.partial or 'recipe ' + r.recipe})"
            for r in (one, other)
        )
        raise UsageError(
            "These runs differ in recipe, data or corruption types, so they cannot be pooled or "
            "paired:\n  {}\n  {}\nFinish them alike, or report them apart.".format(*described)
        )


def _check_same_scores(one: Result, other: Result) -> None:
    if not all(math.isclose(one.scores[m], other.scores[m], abs_tol=1e-6) for m in METRICS):
        raise UsageError(
            f"{one.cell} seed {one.seed} appears twice, with different scores. Keep one of them, "
            "or tell them apart in a column named `variant`."
        )


def _from_folder(path: Path) -> Iterator[Result]:
    for name, planned in StudyFolder(path).runs().items():
        folder, seed = RunFolder(path / name), str(planned["seed"])
        place = Cell(*(planned[field] for field in Cell._fields))
        record, metrics = folder.read("run.json"), folder.metrics()
        if record and "diverged_at" in record:
            yield Result(place, seed, {}, f"diverged at step {record['diverged_at']}")
        elif not (record and metrics):
            yield Result(place, seed, {}, "not run")
        else:
            labels = _labels(folder, record["data"], metrics)
            extra = metrics["cost"] | {
                "scaled_ece": metrics.get("temperature_scaled", {}).get("ece")
            }
            yield _scored(place, seed, metrics["test"], extra)._replace(**labels)
            if summary := metrics.get("corrupted"):
                kinds = ", ".join(sorted(summary["sets"]))
                extra = metrics["cost"] | {"standard_ece": (summary["standard"] or {}).get("ece")}
                result = _scored(place._replace(dataset=f"{place.dataset}_c"), seed, summary, extra)
                yield result._replace(**labels, partial=f"only {kinds}" * summary["partial"])


def _scored(place: Cell, seed: str, summary: Mapping[str, Any], extra: dict[str, Any]) -> Result:
    if any(summary[name] is None for name in METRICS):
        return Result(place, seed, {}, "diverged")
    found = {**summary, **extra, **summary.get("diversity", {})}
    found["mean_logits_ece"] = summary["mean_logits"]["ece"]
    found["member_gap"] = float(np.mean([member["gap"] for member in summary["members"]]))
    names = [name for name in (*METRICS, *EXTRA_SCORES) if found.get(name) is not None]
    return Result(place, seed, {name: found[name] for name in names}, summary=summary)


def _labels(
    folder: RunFolder, data: Mapping[str, Any], metrics: Mapping[str, Any]
) -> dict[str, Any]:
    """Reads the stored config as it is: resolving it could need code that is not here."""
    fields = recipe(folder.config())
    full = recipe(resolve(cell(fields["data.name"], fields["method"])))
    del fields["seed"], fields["augmentation"]
    changed = {field: value for field, value in fields.items() if full.get(field) != value}
    reduced = [f"{field}={value}" for field, value in changed.items()]
    reduced += ["data of another size"] * (not data["official"])
    reduced += [f"stopped at step {metrics['step']}"] * (metrics["step"] < metrics["total_steps"])
    # Only what differs from the defaults counts, so that a release's new fields change no digest.
    facts = (sorted(changed.items()), data["train_digest"], data["test_digest"])
    progress = metrics["step"] if metrics["step"] < metrics["total_steps"] else None
    digest = hashlib.sha256(repr((facts, progress)).encode()).hexdigest()
    return {"reduced": ", ".join(reduced) or FULL_RECIPE, "recipe": f"r{digest[:11]}"}


def _from_csv(path: Path) -> Iterator[Result]:
    table = tables.read(path, (*_KEYS, *METRICS))
    present = [name for name in (*METRICS, *EXTRA_SCORES) if name in table.columns]
    numbers = {name: table.numbers(name, blanks=True) for name in present}
    texts = {name: table.texts(name) for name in (*_KEYS, *_LABELS) if name in table.columns}
    spellings: dict[tuple[str, str], str] = {}
    for row in range(len(table.rows)):
        text = {name: texts[name][row] if name in texts else "" for name in (*_KEYS, *_LABELS)}
        if blank := [name for name in ("dataset", "method", "seed") if not text[name]]:
            raise table.error(row, f"{blank[0]} is empty; fill it in on every row")
        names = [
            spellings.setdefault((name, text[name].casefold()), _known_name(name, text[name]))
            for name in _KEYS[:3]
        ]
        scores = {name: v[row] for name, v in numbers.items() if math.isfinite(v[row])}
        if all(name in scores for name in METRICS):
            if problem := _impossible(scores):
                raise table.error(row, problem)
            status = "done"
        else:
            scores, status = {}, text["status"] or "no scores"
        seed = re.sub(r"^0*(\d+)[.,]?0*$", r"\1", text["seed"])
        place = Cell(names[0], names[1], names[2], text["variant"])
        yield Result(place, seed, scores, status, text["reduced"], text["partial"], text["recipe"])


def _impossible(scores: Mapping[str, float]) -> str | None:
    accuracy, nll, ece = (scores[name] for name in METRICS)
    remedy = 'Give fractions, or head each column of percentages as in "ece (%)"'
    if min(accuracy, nll, ece) < 0:
        return "accuracy, nll and ece cannot be negative"
    if max(accuracy, ece) > 1:
        return f"accuracy {accuracy:g} and ece {ece:g} cannot both be fractions. {remedy}"
    # ECE ≤ mean(1 − p(label)) ≤ 1 − exp(−NLL), which exposes percentages that are below 1.
    if ece > 1 - math.exp(-nll) + 0.005:
        return f"no model has ece {ece:g} with nll {nll:g}, so it may be in percent. {remedy}"
    return None


def _known_name(column: str, text: str) -> str:
    """`Cut-MixMo` is cut_mixmo, and `CIFAR-10-C` is cifar10_c. Other names stay as written."""

    def squeezed(name: str) -> str:
        return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())

    aliases = {
        "dataset": {
            f"{name}{end}": f"{name}_c" for name in catalog.DATASETS for end in ("c", "corrupted")
        },
        "method": {"basemodel": "base", "baseline": "base"},
        "augmentation": dict.fromkeys(
            ("", "no", "noaugmentation", "–", "—"), catalog.NO_AUGMENTATION
        ),
    }[column]
    known = {squeezed(alias): name for alias, name in aliases.items()}
    known |= {squeezed(name): name for name in _TABLES[column]}
    return known.get(squeezed(text), text)
