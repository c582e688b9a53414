"""What makes confidence fit to act on: a temperature and thresholds, and how they do."""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mimo_jax.metrics import conformal, ensemble, summary, temperature
from mimo_jax.metrics.ensemble import MemberLogits
from mimo_jax.metrics.scores import Labels

ANSWERED = (0.5, 0.6, 0.7, 0.8, 0.9, 1.0)


class Calibration(NamedTuple):
    """Fitted on `images` held-out images. A threshold is the least probability in a set."""

    images: int
    temperature: float
    coverage: float
    threshold: float
    class_thresholds: list[float]
    small_classes: list[int]  # Too few images for a threshold of their own.

    @classmethod
    def fit(cls, member_logits: MemberLogits, labels: np.ndarray, coverage: float) -> Self:
        """On held-out images, never on test images."""
        pooled = ensemble.log_mean_probs(member_logits)
        # With no mistake to learn from, the best T would be 0: certainty about everything.
        flawless = bool((pooled.argmax(axis=1) == labels).all())
        fitted = 1.0 if flawless else float(temperature.fit_temperature(pooled, labels))
        true = np.exp(temperature.scaled(pooled, fitted))[np.arange(len(labels)), labels]
        by_class = [true[labels == k] for k in range(pooled.shape[1])]
        least = conformal.least_images(coverage)
        return cls(
            images=len(labels),
            temperature=fitted,
            coverage=coverage,
            threshold=conformal.threshold(true, coverage),
            class_thresholds=[conformal.threshold(probs, coverage) for probs in by_class],
            small_classes=[k for k, probs in enumerate(by_class) if len(probs) < least],
        )

    def log_probs(self, member_logits: MemberLogits) -> Float[Array, "image classes"]:
        """Pooled, then scaled by the temperature."""
        return temperature.scaled(ensemble.log_mean_probs(member_logits), self.temperature)

    def thresholds(self, per_class: bool) -> Float[Array, " classes"]:
        """Each class's own, or the common one for each class."""
        common = [self.threshold] * len(self.class_thresholds)
        return jnp.array(self.class_thresholds if per_class else common)

    def assess(self, member_logits: MemberLogits, labels: Labels) -> dict[str, Any]:
        """Scores after scaling, and how the sets, the classes and the surest answers do."""
        labels, log_probs = np.asarray(labels), self.log_probs(member_logits)
        probs = np.exp(log_probs)
        classes, predicted = probs.shape[1], probs.argmax(axis=1)
        confusion = np.zeros((classes, classes), int)
        np.add.at(confusion, (labels, predicted), 1)
        counts = confusion.sum(axis=1)

        def by_class(hits: np.ndarray) -> np.ndarray:
            return np.bincount(labels, hits, classes) / np.where(counts, counts, np.nan)

        def of_sets(per_class: bool) -> dict[str, Any]:
            inside = np.asarray(conformal.sets(probs, self.thresholds(per_class)))
            covered = inside[np.arange(len(labels)), labels]
            size = inside.sum(axis=1).mean()
            return {"coverage": covered.mean(), "size": size, "by_class": by_class(covered)}

        surest = np.argsort(-probs.max(axis=1), kind="stable")
        kept = [surest[: max(1, round(share * len(labels)))] for share in ANSWERED]
        scores, recall = summary.of_members(log_probs[None], labels), by_class(predicted == labels)
        found = {
            "balanced_accuracy": np.nanmean(recall),
            "class_counts": counts,
            "recall": recall,
            "sets": of_sets(per_class=False),
            "class_sets": of_sets(per_class=True),
            "answered": {
                "share": ANSWERED,
                "least_confidence": [probs[rows].max(axis=1).min() for rows in kept],
                "accuracy": [(predicted == labels)[rows].mean() for rows in kept],
            },
        }
        kept_scores = {name: scores[name] for name in ("count", *summary.SCORES, "bins")}
        return kept_scores | summary.plain(found) | {"confusion": confusion.tolist()}
