"""Scores the predictions that any model has saved."""

from pathlib import Path

import numpy as np

from mimo_jax.errors import UsageError
from mimo_jax.evaluation import saved_tables
from mimo_jax.io import numpy_files
from mimo_jax.metrics import inputs, summary
from mimo_jax.metrics.summary import Summary

_KINDS = ("member_logits", "logits", "probs")


def score_file(path: Path, labels: Path | None = None, holds: str | None = None) -> Summary:
    """docs/reference.md lists the kinds of file. `labels` and `holds` are for an .npy file."""
    for given in filter(None, (path, labels)):
        if not given.is_file():
            raise UsageError(f"{given} is not a file. Give an .npz, two .npy or a .csv.")
    if path.suffix.lower() == ".npy":
        arrays = _npy_pair(path, labels, holds)
    elif labels or holds:
        raise UsageError(f"A file of labels and --holds go with an .npy file, which {path} is not.")
    elif path.suffix.lower() == ".npz":
        arrays = numpy_files.read_arrays(path, ("labels", *_KINDS))
    else:
        return saved_tables.score(path)
    try:
        return _score_arrays(arrays)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from error


def _npy_pair(path: Path, labels: Path | None, holds: str | None) -> dict[str, np.ndarray | None]:
    if labels is None:
        raise UsageError(
            f"{path} is one array. Give the labels too: mimo-jax score scores.npy labels.npy"
        )
    scores, targets = (numpy_files.read_array(file) for file in (path, labels))
    holds = holds or (path.stem.lower() if path.stem.lower() in _KINDS else None)
    if holds is None and scores.ndim == 2 and scores.dtype.kind in "iuf":
        in_range = scores.size and scores.min() >= 0 and scores.max() <= 1 + inputs.SUM_TOLERANCE
        if in_range:
            raise UsageError(f"{path} could be either: say --holds=probs or --holds=logits.")
    kind = "probs" if holds == "probs" else "member_logits" if scores.ndim == 3 else "logits"
    return {kind: scores, "labels": targets}


def _score_arrays(arrays: dict[str, np.ndarray | None]) -> Summary:
    """The array's name says what it holds; its range never does."""
    kind = next((kind for kind in _KINDS if kind in arrays), "")
    values, labels = arrays.get(kind), arrays.get("labels")
    if values is None or labels is None:
        raise UsageError(
            f"it needs `labels` and one of {', '.join(_KINDS)}. It has: {', '.join(arrays)}."
        )
    if values.dtype.kind not in "iuf":
        raise UsageError(f"{kind} must hold numbers, not {values.dtype}.")
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    if kind == "probs":
        return summary.of_probs(values, inputs.labels(labels, inputs.probs(values)))
    logits = inputs.logits(values, 3 if kind == "member_logits" else 2)
    return summary.of_members(logits.reshape(-1, *logits.shape[-2:]), inputs.labels(labels, logits))
