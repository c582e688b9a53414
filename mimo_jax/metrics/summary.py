"""Every score at once, as the plain values that go into JSON."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from mimo_jax.metrics import binless, ensemble, scores, temperature
from mimo_jax.metrics.bins import Answers, chance_ece, equal_mass, equal_width
from mimo_jax.metrics.ensemble import MemberLogits
from mimo_jax.metrics.scores import Labels, Probs
from mimo_jax.metrics.unfamiliar import SCORE_NAMES, Strangeness, auroc, fpr95

BINS = 15
SCORES = ("accuracy", "nll", "ece", "equal_mass_ece", "mce", "brier", "gap")
FURTHER_SCORES = ("classwise_ece", "smooth_ece", "aurc")  # Of the pooled prediction alone.
FORMER_CHANCE_ECE = "calibrated_ece"  # Still written, for programs that read it.
Summary = dict[str, Any]


def of_members(member_logits: MemberLogits, labels: Labels) -> Summary:
    """Scores of the mean of probabilities, with the other pooling, members and diversity."""
    summary = plain(_of_members(member_logits, labels))
    columns = summary["members"]
    summary["members"] = [
        dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
    ]
    return summary


def temperature_scaled(member_logits: MemberLogits, labels: Labels) -> Summary:
    """Scores after `temperature.cross_scaled`, which fits on the very set that it scores."""
    return plain(_temperature_scaled(member_logits, labels))


def of_probs(probs: Probs, labels: Labels) -> Summary:
    """The NLL is taken in float64, where a tiny probability is not yet 0."""
    with np.errstate(divide="ignore"):
        nll = -np.log(
            np.asarray(probs, np.float64)[np.arange(np.size(labels)), np.asarray(labels)]
        ).mean()
    return plain(_of_probs(jnp.asarray(probs, jnp.float32), labels) | {"nll": np.float32(nll)})


def of_answers(
    confidence: Float[ArrayLike, " image"], correct: Bool[ArrayLike, " image"]
) -> Summary:
    """All that the top label alone can tell: no NLL and no Brier score."""
    return plain(_of_answers(Answers(jnp.asarray(confidence, jnp.float32), jnp.asarray(correct))))


def of_unfamiliar(familiar: Strangeness, others: Strangeness) -> Summary:
    """How well each score tells the two sets apart."""
    return {
        name: plain(_told_apart(familiar[name], others[name]))
        for name in SCORE_NAMES
        if name in familiar
    }


def plain(tree: Any) -> Any:
    """Python numbers, with None for what is not finite: JSON has no word for those."""
    if isinstance(tree, Mapping):
        first = [key for key in ("count", "accuracy", "nll", "ece") if key in tree]
        return {key: plain(tree[key]) for key in (*first, *tree)}
    if np.ndim(tree):
        return [plain(value) for value in np.asarray(tree)]
    scalar = np.asarray(tree)[()]
    # By way of its shortest digits, a float32 0.8 stays 0.8.
    value = float(str(scalar)) if scalar.dtype.kind == "f" else scalar.item()
    return value if math.isfinite(value) else None


@jax.jit
def _told_apart(familiar: Array, others: Array) -> Summary:
    return {"auroc": auroc(familiar, others), "fpr95": fpr95(familiar, others)}


def _of_bins(answers: Answers) -> Summary:
    bins = equal_width(answers, BINS)
    return {
        "accuracy": answers.correct.mean(),
        "ece": bins.ece(),
        "equal_mass_ece": equal_mass(answers, BINS).ece(),
        "mce": bins.mce(),
        "gap": (answers.confidence - answers.correct).mean(),
        "bins": bins._asdict(),
    }


@jax.jit
def _of_answers(answers: Answers) -> Summary:
    by_chance = chance_ece(answers.confidence, BINS)
    return _of_bins(answers) | {
        "count": len(answers.correct),
        "chance_ece": by_chance,
        FORMER_CHANCE_ECE: by_chance,
        "smooth_ece": binless.smooth_ece(answers),
        "aurc": binless.aurc(answers),
    }


@jax.jit
def _of_probs(probs: Array, labels: Array) -> Summary:
    return _of_answers(scores.top_label(probs, labels)) | {
        "brier": scores.brier(probs, labels),
        "classwise_ece": scores.classwise_ece(probs, labels, BINS),
    }


def _of_logits(logits: Array, labels: Array) -> Summary:
    log_probs = jax.nn.log_softmax(logits)
    nll = -scores.of_label(log_probs, labels).mean()
    return _of_probs(jnp.exp(log_probs), labels) | {"nll": nll}


@jax.jit
def _brief(logits: Array, labels: Array) -> Summary:
    log_probs = jax.nn.log_softmax(logits)
    probs, nll = jnp.exp(log_probs), -scores.of_label(log_probs, labels).mean()
    summary = _of_bins(scores.top_label(probs, labels))
    summary |= {"nll": nll, "brier": scores.brier(probs, labels)}
    return {name: summary[name] for name in SCORES}


@jax.jit
def _temperature_scaled(member_logits: Array, labels: Array) -> Summary:
    return _brief(temperature.cross_scaled(ensemble.log_mean_probs(member_logits), labels), labels)


@jax.jit
def _of_members(member_logits: Array, labels: Array) -> Summary:
    member_logits = member_logits.astype(jnp.float32)
    summary = _of_logits(ensemble.log_mean_probs(member_logits), labels)
    summary["mean_logits"] = _brief(member_logits.mean(axis=0), labels)
    summary["members"] = jax.vmap(_brief, in_axes=(0, None))(member_logits, labels)
    if len(member_logits) > 1:
        summary["diversity"] = {
            "disagreement": ensemble.disagreement(member_logits),
            "kl": ensemble.pairwise_kl(member_logits),
            "ratio_error": ensemble.ratio_error(member_logits, labels),
        }
    return summary
