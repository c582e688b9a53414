"""Scores the predictions that any model has saved."""

import os
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mimo_jax.errors import UsageError
from mimo_jax.io import tables
from mimo_jax.metrics import summary
from mimo_jax.metrics.summary import Summary

_TOP_LABEL_COLUMNS = ("true_label", "pred_label", "confidence")
_DIMENSIONS = {"member_logits": 3, "logits": 2, "probs": 2}
_SUM_TOLERANCE = 0.02  # Room for half precision, or for a few printed digits.
_ROW_NAMES = ("", "id", "index", "path", "file", "filename", "image")


def score_file(path: Path) -> Summary:
    """docs/reference.md lists the kinds of file."""
    if not path.is_file():
        raise UsageError(f"{path} is not a file. Give an .npz or a .csv of predictions.")
    if path.suffix.lower() == ".npz":
        return _score_arrays(path)
    table = tables.read(path, _TOP_LABEL_COLUMNS, ["label"])
    top_label_only = set(_TOP_LABEL_COLUMNS) <= set(table.columns)
    return _score_top_labels(table) if top_label_only else _score_probability_columns(table)


def _score_arrays(path: Path) -> Summary:
    """The array's name says what it holds; its range never does."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            found = archive.files
            arrays = {name: archive[name] for name in ("labels", *_DIMENSIONS) if name in found}
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise UsageError(f"{path} is not an .npz of plain numbers: {error}") from error
    if "labels" not in arrays or len(arrays) == 1:
        raise UsageError(
            f"{path} needs `labels` and one of {', '.join(_DIMENSIONS)}. "
            f"It has: {', '.join(found)}."
        )
    name = next(name for name in _DIMENSIONS if name in arrays)
    values, labels = arrays[name], arrays["labels"]
    if values.ndim != _DIMENSIONS[name] or labels.shape != values.shape[-2:-1] or not values.size:
        wanted = "[member, image, class]" if _DIMENSIONS[name] == 3 else "[image, class]"
        raise UsageError(
            f"{path}: {name} must be {wanted} and labels [image], not {values.shape} and "
            f"{labels.shape}."
        )
    classes = values.shape[-1]
    if classes < 2:
        raise UsageError(f"{path}: {name} needs a column for each class, so at least two.")
    if labels.dtype.kind not in "biuf" or not np.isin(labels, np.arange(classes)).all():
        raise UsageError(f"{path}: labels must be whole numbers from 0 to {classes - 1}.")
    if values.dtype.kind not in "iuf" or not np.isfinite(values).all():
        raise UsageError(f"{path}: {name} must hold finite numbers.")
    values, labels = values.astype(np.float32), labels.astype(np.int32)
    if name != "probs":
        return summary.of_members(values.reshape(-1, *values.shape[-2:]), labels)
    if (row := _first_improper(values)) is not None:
        raise UsageError(
            f"{path}: row {row} of probs is not probabilities that sum to 1. Logits must be named "
            "`logits`."
        )
    return summary.of_probs(values, labels)


def _score_top_labels(table: tables.Csv) -> Summary:
    confidence = np.array(table.numbers("confidence"))
    if len(outside := np.flatnonzero(~((confidence >= 0) & (confidence <= 1)))):
        raise table.error(
            outside[0], 'confidence must be from 0 to 1; for percentages, head it "confidence (%)"'
        )
    true, predicted = (_labels(table, column) for column in _TOP_LABEL_COLUMNS[:2])
    if not set(true) & set(predicted) and len(true) >= 20:
        raise UsageError(f"{table.path}: true_label and pred_label name classes in different ways.")
    return summary.of_answers(confidence, np.array(true) == np.array(predicted))


def _score_probability_columns(table: tables.Csv) -> Summary:
    """A label is a column's name, with or without a prefix, or else its position from 0."""
    columns = [name for name in table.columns if name not in ("label", *_ROW_NAMES)]
    if len(columns) < 2:
        raise UsageError(f"{table.path} needs a probability column for each class beside `label`.")
    probs = np.array([table.numbers(name) for name in columns], np.float32).T
    if (row := _first_improper(probs)) is not None:
        raise table.error(row, "the columns beside `label` must be probabilities that sum to 1")
    labels = _labels(table, "label")
    numbers = _class_numbers(columns, labels)
    for row, label in enumerate(labels):
        if label not in numbers:
            raise table.error(row, f"label {label!r} is none of the classes {', '.join(numbers)}")
    return summary.of_probs(probs, np.array([numbers[label] for label in labels], np.int32))


def _class_numbers(columns: Sequence[str], labels: Sequence[str]) -> dict[str, int]:
    prefix = os.path.commonprefix(list(columns)).rstrip("0123456789")
    stripped = [_canonical(name.removeprefix(prefix)) for name in columns]
    names = [_canonical(name) for name in columns]
    if not set(labels) & set(names):
        names = stripped
    if all(label.isdigit() for label in labels) and not any(name.isdigit() for name in names):
        names = [str(position) for position in range(len(columns))]
    return {name: position for position, name in enumerate(names)}


def _labels(table: tables.Csv, column: str) -> list[str]:
    texts = table.texts(column)
    if "" in texts:
        raise table.error(texts.index(""), f"{column} is empty")
    return [_canonical(text) for text in texts]


def _canonical(label: str) -> str:
    """One spelling for `3`, `03` and `3.0`, and for `Sea lion` and `sea_lion`."""
    if whole := re.fullmatch(r"\+?(\d+)([.,]0*)?", label):
        return str(int(whole[1]))
    return tables.column_name(label)


def _first_improper(probs: np.ndarray) -> int | None:
    proper = (probs >= 0).all(axis=1) & (np.abs(probs.sum(axis=1) - 1) <= _SUM_TOLERANCE)
    return None if proper.all() else int(proper.argmin())
