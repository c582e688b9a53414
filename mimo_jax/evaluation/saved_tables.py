"""Scores predictions in a CSV: top labels with their confidence, or a column for each class."""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from mimo_jax.errors import UsageError
from mimo_jax.io import console, tables
from mimo_jax.io.tables import Csv
from mimo_jax.metrics import inputs, summary
from mimo_jax.metrics.summary import Summary
from mimo_jax.metrics.unfamiliar import of_probs

_ROW_NAMES = ("", "unnamed:_0", "id", "index", "path", "file", "filename", "image")


def score(path: Path, unfamiliar: Path | None = None) -> Summary:
    """Beside `true_label`, a column named `label` is the prediction, as `predict` writes it."""
    table = tables.read(path, ["true_label"], ["label"])
    if "true_label" not in table.columns and "prediction_set" in table.columns:
        raise UsageError(
            f"{path} has predictions only. Add a column `true_label` with each image's class."
        )
    truth = "true_label" if "true_label" in table.columns else "label"
    if "prediction_set" in table.columns:
        columns = [n for n, name in enumerate(table.columns) if name[:2] == "p_"]
        return _of_probs(table, truth, columns, unfamiliar)
    predicted = next(
        (name for name in ("pred_label", "label") if name in table.columns and name != truth), None
    )
    if predicted and "confidence" in table.columns:
        return _of_top_labels(table, (truth, predicted), unfamiliar)
    others = (truth, predicted, *_ROW_NAMES)
    columns = [n for n, name in enumerate(table.columns) if name not in others]
    return _of_probs(table, truth, columns, unfamiliar)


def _confidence(table: Csv) -> np.ndarray:
    confidence = np.array(table.numbers("confidence"))
    if len(outside := np.flatnonzero(~((confidence >= 0) & (confidence <= 1)))):
        raise table.error(
            outside[0], 'confidence must be from 0 to 1; for percentages, head it "confidence (%)"'
        )
    return confidence


def _of_top_labels(table: Csv, columns: Sequence[str], unfamiliar: Path | None) -> Summary:
    confidence = _confidence(table)
    true, predicted = (_labels(table, column) for column in columns)
    if alike := _alike(true):  # The true labels say what the classes are.
        console.warn(f"{table.path}: {alike[0]!r} and {alike[1]!r} count as two classes.")
    else:
        true, predicted = list(map(tables.loose, true)), list(map(tables.loose, predicted))
    if not set(true) & set(predicted) and len(true) >= 20:
        raise UsageError(f"{table.path}: {' and '.join(columns)} name classes in different ways.")
    scores = summary.of_answers(confidence, np.array(true) == np.array(predicted))
    if unfamiliar:
        others = _confidence(tables.read(unfamiliar, ["confidence"]))
        doubts = ({"max_prob": 1 - values} for values in (confidence, others))
        scores["unfamiliar"] = summary.of_unfamiliar(*doubts)
    return scores


def _probs(table: Csv, columns: Sequence[int]) -> np.ndarray:
    probs = table.matrix(columns)
    if (row := inputs.first_improper(probs)) is not None:
        headings = [table.headings[column] for column in columns]
        listed = ", ".join(headings[:10]) + (", ..." if headings[10:] else "")
        raise table.error(row, f"the columns {listed} must be probabilities that sum to 1")
    return probs


def _of_probs(table: Csv, truth: str, columns: Sequence[int], unfamiliar: Path | None) -> Summary:
    headings = [table.headings[column] for column in columns]
    if len(columns) < 2 or len(set(headings)) < len(headings):
        raise UsageError(
            f"{table.path} needs, beside `{truth}`, either pred_label and confidence or one "
            f"probability column for each class. It has: {', '.join(table.headings)}."
        )
    probs, labels = _probs(table, columns), _labels(table, truth, headings)
    distinct = set(labels)
    best = max(_readings(headings, distinct), key=lambda found: len(found))
    if unknown := distinct - best.keys():
        row = min(map(labels.index, unknown))
        raise table.error(
            row, f"label {labels[row]!r} is none of the classes {', '.join(headings[:20])}"
        )
    scores = summary.of_probs(probs, np.array([best[label] for label in labels], np.int32))
    if unfamiliar:  # No score depends on the order of the classes.
        names = [table.columns[column] for column in columns]
        other = tables.read(unfamiliar, names)
        others = _probs(other, [n for n, name in enumerate(other.columns) if name in names])
        scores["unfamiliar"] = summary.of_unfamiliar(of_probs(probs), of_probs(others))
    return scores


def _readings(headings: Sequence[str], labels: set[str]) -> Iterator[dict[str, int]]:
    """Each way to find the labels' columns, the most literal first, with the labels that it finds.

    A number counts columns only where the headings give it no other meaning.
    """

    def found(names: Sequence[str]) -> dict[str, int]:
        spell = str if _alike(names) else tables.loose
        positions = {spell(name): position for position, name in enumerate(names)}
        return {label: positions[spell(label)] for label in labels if spell(label) in positions}

    yield found(headings)
    if all(label.isdecimal() for label in labels):
        numbers = zip(*(re.findall(r"\d+", heading)[::-1] for heading in headings), strict=False)
        varying = [
            [n.lstrip("0") or "0" for n in names]
            for names in numbers
            if len(set(names)) == len(headings)
        ]
        yield from map(found, varying or [list(map(str, range(len(headings))))])
        return
    start, end = (len(os.path.commonprefix([h[::way] for h in headings])) for way in (1, -1))
    for first, last in itertools.product(range(start + 1), range(end + 1)):
        yield found([heading[first : len(heading) - last] for heading in headings])


def _labels(table: Csv, column: str, classes: Sequence[str] = ()) -> list[str]:
    labels = table.identifiers(column)
    for row, label in enumerate(labels):
        if label in tables.NO_VALUE and not (label and label in classes):
            raise table.error(
                row, f"{column} is {f'{label!r}, which means no value' if label else 'empty'}"
            )
    return labels


def _alike(names: Sequence[str]) -> tuple[str, str] | None:
    """Two names that differ, but only in their spelling."""
    first: dict[str, str] = {}
    pairs = ((first.setdefault(tables.loose(name), name), name) for name in dict.fromkeys(names))
    return next((pair for pair in pairs if pair[0] != pair[1]), None)
