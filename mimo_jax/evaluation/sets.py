"""The sets of images that a run is scored on. Nothing else knows them apart by name."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from flax import traverse_util

from mimo_jax.config.registry import DATASETS


class EvalSet(NamedTuple):
    """One kind of test images, which each dataset may have."""

    key: str  # Of its scores in metrics.json.
    adjective: str  # As in "Clean images".
    name_suffix: str  # After the dataset's name, in a table of results.
    title_suffix: str
    further: Mapping[str, str]  # Other readings of its ECE: their paths in the metrics.

    def further_scores(self, metrics: Mapping[str, Any]) -> dict[str, Any]:
        """None for each that the run lacks."""
        flat = traverse_util.flatten_dict(dict(metrics), sep=".")
        return {name: flat.get(path) for name, path in self.further.items()}

    def shortfall(self, metrics: Mapping[str, Any]) -> str:
        """What the run's scores cover, if that is not the whole set."""
        summary = metrics[self.key]
        return f"only {', '.join(sorted(summary['sets']))}" if summary.get("partial") else ""


CLEAN = EvalSet("test", "Clean", "", "", {"scaled_ece": "temperature_scaled.ece"})
CORRUPTED = EvalSet(
    "corrupted", "Corrupted", "_c", "-C", {"standard_ece": "corrupted.standard.ece"}
)
EVAL_SETS = (CLEAN, CORRUPTED)


def names() -> dict[str, tuple[str, EvalSet]]:
    """The registered dataset and the set that each name in a table of results stands for."""
    found = {name: (name, CLEAN) for name in DATASETS}
    corrupted = (name for name, entry in DATASETS.items() if entry.spec.corrupted)
    return found | {name + CORRUPTED.name_suffix: (name, CORRUPTED) for name in corrupted}


def eval_set(name: str) -> EvalSet:
    """An unknown name is a dataset's clean images, however it ends."""
    return names().get(name, (name, CLEAN))[1]


def title(name: str) -> str:
    """As in "CIFAR-10-C"."""
    dataset, images = names().get(name, (name, CLEAN))
    return DATASETS.title(dataset) + images.title_suffix
