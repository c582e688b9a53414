"""BatchEnsemble (Wen et al., 2020): member i computes sᵢ ⊙ layer(rᵢ ⊙ x) with a shared kernel."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, PyTree, Real

from mimo_jax.nets.network import Network
from mimo_jax.nets.trunks import Layers


def _around_one(key: PRNGKeyArray, shape: tuple[int, ...]) -> Array:
    return 1 + 0.5 * jax.random.normal(key, shape)


class RankOne(nn.Module):
    """Consecutive rows belong to consecutive members, so that a device's rows stay its own."""

    layer: Callable[..., Callable[[Array], Array]]
    members: int

    @nn.compact
    def __call__(self, x: Float[Array, "row ..."]) -> Float[Array, "row ..."]:
        return self._scale("s", self.layer(name="shared")(self._scale("r", x)))

    def _scale(self, name: str, x: Array) -> Array:
        factors = self.param(name, _around_one, (self.members, x.shape[-1])).astype(x.dtype)
        by_member = x.reshape(-1, self.members, *x.shape[1:])
        return (by_member * jnp.expand_dims(factors, range(1, x.ndim - 1))).reshape(x.shape)


class BatchEnsembleNetwork(Network):
    """Each member has rows of its own, so a step costs M times the base model's."""

    @property
    def loss_scale(self) -> float:
        return 1 / self.members

    @nn.compact
    def __call__(
        self,
        pixels: Real[Array, "member row height width channel"],
        masks: Float[Array, " member #row #stem_height #stem_width"],
        keys: Array | None = None,
        train: bool = True,
    ) -> Float[Array, "member row classes"]:
        layers, rows = self.layers(train), pixels.swapaxes(0, 1).reshape(-1, *pixels.shape[2:])
        features = self.features(layers, self.stem(layers, rows, "stem")).astype(jnp.float32)
        head = RankOne(lambda name: self.head(name, use_bias=False), self.members, name="head")
        logits = head(features).reshape(-1, self.members, self.classes)
        bias = self.param("bias", nn.initializers.zeros, (self.members, self.classes))
        return self.with_prior(logits + bias).swapaxes(0, 1)

    @nn.nowrap
    def layers(self, train: bool) -> Layers:
        plain = super().layers(train)

        def rank_one(layer: Callable[..., nn.Module]) -> Callable[..., nn.Module]:
            def build(*args: Any, name: str | None = None, **kwargs: Any) -> nn.Module:
                return RankOne(
                    lambda name: layer(*args, **kwargs, name=name), self.members, name=name
                )

            return build

        return plain._replace(conv=rank_one(plain.conv), dense=rank_one(plain.dense))

    @nn.nowrap
    def decayed(self, params: PyTree) -> PyTree:
        return jax.tree.map_with_path(lambda path, _: path[-1].key not in ("r", "s"), params)
