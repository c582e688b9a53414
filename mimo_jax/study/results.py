"""One row for each run and test set, from study folders or from anyone's CSV."""

import hashlib
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mimo_jax.config.augmentations import NO_AUGMENTATION
from mimo_jax.config.registry import AUGMENTATIONS, DATASETS, METHODS
from mimo_jax.config.resolution import resolved_values
from mimo_jax.config.schema import Schema, flatten, recipe
from mimo_jax.errors import UsageError
from mimo_jax.evaluation import sets
from mimo_jax.io import files, tables
from mimo_jax.metrics.summary import FORMER_CHANCE_ECE
from mimo_jax.store.folder import RunFolder, StudyFolder
from mimo_jax.store.status import ACCEPT_HINT
from mimo_jax.study import treatments

METRICS = ("accuracy", "nll", "ece")
EXTRA_SCORES = (
    "count",
    "gap",
    "brier",
    "chance_ece",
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
_PLACE_FIELDS = ("data.name", "method", "augmentation", "seed")
_LABELS = ("variant", "status", "reduced", "partial", "recipe", "plugins")
FULL_RECIPE = "no"  # What `reduced` says of a run of the full recipe; empty means unknown.


class Cell(NamedTuple):
    """The runs that differ only in their seed, on one set of images."""

    dataset: str
    method: str
    augmentation: str
    variant: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, self))


class Result(NamedTuple):
    """One run's scores on one set of images."""

    cell: Cell
    seed: str
    scores: Mapping[str, float]  # Empty if the run has none; `status` then says why.
    status: str = "done"
    reduced: str = ""
    partial: str = ""
    recipe: str = ""  # A digest of what must match to pair runs; after a dash, also to pool them.
    plugins: str = ""  # As in `method=stripes@DIGEST`, between bars.
    summary: Mapping[str, Any] | None = None  # From a run folder: its bins and its sets too.


def join(sources: Sequence[Path], accept_plugin_edit: bool = False) -> list[Result]:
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
        _check_same_recipe(first.setdefault(result.cell, result), result)
        _check_same_recipe(first.setdefault(result.cell._replace(augmentation=""), result), result)
    if not accept_plugin_edit:
        _check_same_plugins([result for result in joined.values() if result.scores])
    return list(joined.values())


def write_csv(path: Path, results: Sequence[Result]) -> None:
    rows: list[list[Any]] = [[*_KEYS, *METRICS, *map(_column, EXTRA_SCORES), *_LABELS]]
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


def _column(score: str) -> str:
    """A score's name in a CSV, and in the metrics of every release."""
    return FORMER_CHANCE_ECE if score == "chance_ece" else score


def _completeness(result: Result) -> tuple[bool, ...]:
    return bool(result.scores), result.summary is not None, result.status != "not run"


def _check_same_recipe(one: Result, other: Result) -> None:
    ours, theirs = (
        r.recipe if one.cell == other.cell else r.recipe.partition("-")[0] for r in (one, other)
    )
    if ours and theirs and (ours, one.partial) != (theirs, other.partial):
        described = (
            f"{r.cell} seed {r.seed} (reduced: {r.reduced}; {r.partial or 'recipe ' + r.recipe})"
            for r in (one, other)
        )
        raise UsageError(
            "These runs differ in recipe, data or corruption types, so they cannot be pooled or "
            "paired:\n  {}\n  {}\nFinish them alike, or report them apart.".format(*described)
        )


def _check_same_plugins(results: Sequence[Result]) -> None:
    first: dict[str, tuple[str, Result]] = {}
    for result in results:
        for name, _, digest in (used.rpartition("@") for used in result.plugins.split("|")):
            known, one = first.setdefault(name, (digest, result))
            if known != digest:
                raise UsageError(
                    f"The plug-in for {name} was edited between {one.cell} seed {one.seed} and "
                    f"{result.cell} seed {result.seed}, so they cannot be pooled. {ACCEPT_HINT}"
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
            labels = _labels(folder, place, record, metrics)
            for images in (images for images in sets.EVAL_SETS if images.key in metrics):
                found = place._replace(dataset=place.dataset + images.name_suffix)
                result = _scored(
                    found,
                    seed,
                    metrics[images.key],
                    images.further_scores(metrics) | metrics["cost"],
                )
                yield result._replace(**labels, partial=images.shortfall(metrics))


def _scored(place: Cell, seed: str, summary: Mapping[str, Any], extra: dict[str, Any]) -> Result:
    if any(summary[name] is None for name in METRICS):
        return Result(place, seed, {}, "diverged")
    found = {**summary, **extra, **summary.get("diversity", {})}
    found["mean_logits_ece"] = summary["mean_logits"]["ece"]
    found["member_gap"] = float(np.mean([member["gap"] for member in summary["members"]]))
    names = [name for name in (*METRICS, *EXTRA_SCORES) if found.get(_column(name)) is not None]
    return Result(place, seed, {name: found[_column(name)] for name in names}, summary=summary)


def _labels(
    folder: RunFolder, place: Cell, record: Mapping[str, Any], metrics: Mapping[str, Any]
) -> dict[str, Any]:
    """The same whether or not the run's plug-ins are loaded."""
    fields, data = recipe(folder.config()), record["data"]
    defaults = record.get("plugin_defaults", {})  # By the field that chooses the plug-in.
    # Only what differs from the defaults counts, so that a release's new fields change no digest.
    full = _defaults(fields["data.name"], fields["method"])
    full |= {
        field: value for of_one in defaults.values() for field, value in flatten(of_one).items()
    }
    changed = {k: v for k, v in fields.items() if full.get(k) != v and k not in _PLACE_FIELDS}
    own = list(defaults.get("augmentation", ()))  # The plain cell beside this one lacks these.
    if treatments.has_smoothing(place.augmentation):
        own.append(treatments.SMOOTHING)
    treatment = [(field, changed.pop(field)) for field in sorted(own) if field in changed]
    reduced = [f"{field}={value}" for field, value in changed.items()]
    if not data["official"]:
        reduced.append("data of another size")
    if progress := metrics["step"] if metrics["step"] < metrics["total_steps"] else None:
        reduced.append(f"stopped at step {progress}")
    facts = (sorted(changed.items()), data["train_digest"], data["test_digest"])
    digest = f"r{_digest((facts, progress))}" + (f"-{_digest(treatment)}" if treatment else "")
    plugins = "|".join(f"{name}@{source}" for name, source in record.get("plugins", {}).items())
    return {"reduced": ", ".join(reduced) or FULL_RECIPE, "recipe": digest, "plugins": plugins}


def _defaults(dataset: str, method: str) -> dict[str, Any]:
    """A plug-in may not be at hand, so a folder and MIMO always stand in for one."""
    dataset = "folder" if DATASETS.is_plugin(dataset) else dataset
    method = "mimo" if METHODS.is_plugin(method) else method
    full = resolved_values({"data.name": dataset, "method": method})
    return {field: full[field] for field in Schema(plugins=False)}


def _digest(facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:11]


def _from_csv(path: Path) -> Iterator[Result]:
    table = tables.read(path, (*_KEYS, *METRICS))
    present = [name for name in (*METRICS, *EXTRA_SCORES) if _column(name) in table.columns]
    numbers = {name: table.numbers(_column(name), blanks=True) for name in present}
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
        yield Result(
            place,
            seed,
            scores,
            status,
            text["reduced"],
            text["partial"],
            text["recipe"],
            text["plugins"],
        )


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
            dataset + images.adjective: name for name, (dataset, images) in sets.names().items()
        },
        "method": {"basemodel": "base", "baseline": "base"},
        "augmentation": dict.fromkeys(("", "no", "noaugmentation", "–", "—"), NO_AUGMENTATION),
    }[column]
    known = {squeezed(alias): name for alias, name in aliases.items()}
    names: Any = {"dataset": sets.names(), "method": METHODS, "augmentation": AUGMENTATIONS}[column]
    known |= {squeezed(name): name for name in names}
    return known.get(squeezed(text), text)
