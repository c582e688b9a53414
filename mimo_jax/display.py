"""Scores as the tables that commands print."""

from collections.abc import Mapping
from typing import Any

from mimo_jax import console

_COLUMNS = {
    "accuracy": ("Accuracy", ".2%"),
    "nll": ("NLL", ".4f"),
    "ece": ("ECE", ".4f"),
    "equal_mass_ece": ("Equal-mass ECE", ".4f"),
    "mce": ("MCE", ".4f"),
    "brier": ("Brier", ".4f"),
    "gap": ("Gap", "+.4f"),
}


def scores(summary: Mapping[str, Any]) -> str:
    rows = {f"{summary['count']:,} images": summary}
    if "diversity" in summary:
        rows = {"Mean of probabilities": summary, "Mean of logits": summary["mean_logits"]}
        rows |= {f"Member {n}": member for n, member in enumerate(summary["members"][:8], 1)}
    lines = [_table(rows)]
    if diversity := summary.get("diversity"):
        lines.append(
            f"{summary['count']:,} images. Members disagree on {diversity['disagreement']:.2%}; "
            f"KL {_number(diversity['kl'], '.4f')}; "
            f"ratio-error {_number(diversity['ratio_error'], '.3f')}."
        )
    return "\n".join([*lines, "Gap is confidence minus accuracy: above 0 is over-confident."])


def metrics(run: Mapping[str, Any]) -> str:
    unfinished = f" of {run['total_steps']:,}" if run["step"] < run["total_steps"] else ""
    text = f"Test scores at step {run['step']:,}{unfinished}\n{scores(run['test'])}"
    return f"{text}\n\n{_corrupted(run['corrupted'])}" if "corrupted" in run else text


def _corrupted(summary: Mapping[str, Any]) -> str:
    label = " (partial)" if summary["partial"] else ""
    rows = {f"Mean over {5 * len(summary['sets'])} sets{label}": summary}
    if summary["standard"]:
        rows[f"Standard types{label}"] = summary["standard"]
    rows[f"All images pooled{label}"] = {"ece": summary["pooled_ece"]}
    return f"Corrupted images: {len(summary['sets'])} of 19 types\n{_table(rows)}"


def _table(rows: Mapping[str, Mapping[str, Any]]) -> str:
    first = next(iter(rows.values()))
    columns = {name: column for name, column in _COLUMNS.items() if name in first}
    body = [
        [label, *(_number(row[k], style) if k in row else "" for k, (_, style) in columns.items())]
        for label, row in rows.items()
    ]
    return console.table([["", *(heading for heading, _ in columns.values())], *body])


def _number(value: float | None, style: str) -> str:
    return "not finite" if value is None else format(value, style)
