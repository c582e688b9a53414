"""One row for each run and set of images."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from mimo_jax.metrics.summary import FORMER_CHANCE_ECE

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
    "equal_mass_ece",
    "mce",
    "classwise_ece",
    "smooth_ece",
    "aurc",
    "val_accuracy",
    "val_nll",
    "val_ece",
)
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
    plugins: str = ""  # As in `method=NAME@DIGEST`, between bars.
    summary: Mapping[str, Any] | None = None  # From a run folder: its bins and its sets too.


def stored_name(score: str) -> str:
    """A score's name in a CSV, and in the metrics of every release."""
    return FORMER_CHANCE_ECE if score == "chance_ece" else score
