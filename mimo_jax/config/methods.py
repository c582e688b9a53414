"""A method says how members share one network: their masks, and what the network is."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from jaxtyping import PRNGKeyArray, ScalarLike

from mimo_jax.config.fields import BelowOne, Positive, Share
from mimo_jax.config.registry import register_method
from mimo_jax.core import mixing
from mimo_jax.core.masks import Shape
from mimo_jax.core.mixing import Masks
from mimo_jax.nets.batch_ensemble import BatchEnsembleNetwork
from mimo_jax.nets.mc_dropout import DropoutNetwork
from mimo_jax.nets.network import Network

BASE = "base"


@dataclass(frozen=True)
class Method:
    """A stem and a head for each member, around one trunk. Most methods define only `masks`."""

    # Values for the config fields that the user leaves unset.
    defaults: ClassVar[Mapping[str, Any]] = {"model.members": 2, "train.batch_repetition": 4}
    own_image_dominates: ClassVar[bool] = True  # MixMo's rule for MixUp and CutMix.
    ensemble: ClassVar[bool] = True
    needs_pixels: ClassVar[bool] = False  # Its masks mean nothing on frozen features.
    runs_of: ClassVar[str | None] = None  # The members are whole runs of this other method.
    weight_root = 3.0  # In the loss weights.

    def masks(self, key: PRNGKeyArray, members: int, shape: Shape) -> Masks:
        """One training row's masks over the stem's map. They sum to 1 at every position."""
        return mixing.even(members, shape)

    def masks_in_batch(
        self,
        key: PRNGKeyArray,
        members: int,
        shape: Shape,
        batch_key: PRNGKeyArray,
        progress: ScalarLike,
    ) -> Masks:
        """For masks that need a key that all rows share, or the run's progress from 0 to 1."""
        return self.masks(key, members, shape)

    def network(self, **attributes: Any) -> Network:
        """Built from the attributes that every `Network` has."""
        return Network(**attributes)


@register_method(BASE)
@dataclass(frozen=True)
class Base(Method):
    """A plain network."""

    defaults = {"model.members": 1, "train.batch_repetition": 1}
    own_image_dominates = False
    ensemble = False


@register_method("mimo")
@dataclass(frozen=True)
class MIMO(Method):
    """Even masks (Havasi et al., 2021)."""


@register_method("linear_mixmo", section="mixmo")
@dataclass(frozen=True)
class LinearMixMo(Method):
    """Each row blends its members by Dirichlet(`alpha`) shares (Ramé et al., 2021)."""

    title = "Linear-MixMo"
    alpha: Positive = 2.0
    weight_root: Positive = 3.0

    def masks(self, key: PRNGKeyArray, members: int, shape: Shape) -> Masks:
        return mixing.blended(key, members, shape, self.alpha)


@register_method("cut_mixmo", section="mixmo")
@dataclass(frozen=True)
class CutMixMo(LinearMixMo):
    """In some batches, one member's share is a box."""

    title = "Cut-MixMo"
    needs_pixels = True
    box_probability: Share = 0.5

    def masks_in_batch(
        self,
        key: PRNGKeyArray,
        members: int,
        shape: Shape,
        batch_key: PRNGKeyArray,
        progress: ScalarLike,
    ) -> Masks:
        probability = self.box_probability * mixing.box_fade(progress)
        return mixing.boxed_or_blended(key, members, shape, self.alpha, batch_key, probability)


@register_method("batch_ensemble")
@dataclass(frozen=True)
class BatchEnsemble(Method):
    """Rank-one factors for each member on shared kernels (Wen et al., 2020)."""

    defaults = {"model.members": 4, "train.batch_repetition": 1, "train.input_repetition": 1.0}
    own_image_dominates = False

    def network(self, **attributes: Any) -> Network:
        return BatchEnsembleNetwork(**attributes)


@register_method("mc_dropout", section="model")
@dataclass(frozen=True)
class MCDropout(Method):
    """A member is a pass with dropout left on (Gal and Ghahramani, 2016)."""

    title = "MC dropout"
    defaults = {"model.members": 30, "train.batch_repetition": 1}
    own_image_dominates = False
    dropout: BelowOne = 0.1

    def network(self, **attributes: Any) -> Network:
        return DropoutNetwork(**attributes, rate=self.dropout)


@register_method("deep_ensemble")
@dataclass(frozen=True)
class DeepEnsemble(Method):
    """A member is a base run with a seed of its own."""

    title = "Deep ensemble"
    defaults = {"model.members": 4, "train.batch_repetition": 1}
    runs_of = BASE
