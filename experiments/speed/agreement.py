"""From the same weights and batch, do two ways of computing give the same loss and gradients?"""

import functools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from .cases import Case
from .ours import set_up


def with_float32(case: Case) -> dict[str, float]:
    """Ours in bfloat16 against ours in full float32."""
    return _errors(_ours(case, "bfloat16")[:2], _ours(case, "float32")[:2])


def with_peer(case: Case) -> dict[str, float]:
    """Ours in float32 against PyTorch in float64, on the CPU."""
    import torch

    from .peer import Net

    loss, gradients, params, batch, data = _ours(case, "float32")
    net = Net(case).double()
    for tensor, values in _pairs(net, params):
        tensor.data = torch.tensor(values, dtype=torch.float64)
    images = (batch.pixels / 255 - np.array(data.mean)) / np.array(data.std)
    theirs = net.loss(*(torch.tensor(x).double() for x in (images, batch.targets, batch.masks)))
    theirs.backward()
    pairs = [(values, tensor.grad.numpy()) for tensor, values in _pairs(net, gradients)]
    ours, expected = zip(*pairs, strict=True)
    return _errors((loss, ours), (theirs.item(), expected))


def _ours(case: Case, precision: str) -> tuple[Any, ...]:
    _, data, learner, feed = set_up(case, precision)
    state = jax.jit(functools.partial(learner.init, image_shape=data.shape))(feed.key)
    batch = jax.jit(learner.batching)(feed, 0)
    with jax.default_matmul_precision("highest" if precision == "float32" else "default"):
        differentiate = jax.jit(jax.value_and_grad(learner.loss, has_aux=True))
        (loss, _), gradients = differentiate(state.params, state.batch_stats, batch)
    return *jax.device_get((loss, gradients, state.params, batch)), data


def _errors(found: tuple[Any, ...], expected: tuple[Any, ...]) -> dict[str, float]:
    """‖found − expected‖ / ‖expected‖, for the loss and for all gradients as one vector."""

    def error(a: PyTree, b: PyTree) -> float:
        a, b = (np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(x)]) for x in (a, b))
        return float(np.linalg.norm(a.astype(float) - b) / np.linalg.norm(b.astype(float)))

    return {"loss": error(found[0], expected[0]), "gradients": error(found[1], expected[1])}


def _pairs(net: Any, params: PyTree) -> Iterator[tuple[Any, np.ndarray]]:
    """Each PyTorch parameter with our array for it. Flax numbers layers in order of use."""
    from torch import nn

    convs = []
    for block in (module for module in net.trunk if hasattr(module, "conv1")):
        shortcut, main = [block.shortcut] if block.shortcut else [], [block.conv1, block.conv2]
        convs += main + shortcut if block.raw else shortcut + main
    norms = [module for module in net.trunk.modules() if isinstance(module, nn.BatchNorm2d)]
    for index, conv in enumerate(convs):
        yield conv.weight, params["trunk"][f"Conv_{index}"]["kernel"].transpose(3, 2, 0, 1)
    for index, norm in enumerate(norms):
        yield norm.weight, params["trunk"][f"BatchNorm_{index}"]["scale"]
        yield norm.bias, params["trunk"][f"BatchNorm_{index}"]["bias"]
    for index, (stem, head) in enumerate(zip(net.stems, net.heads, strict=True)):
        yield stem.weight, params[f"stem_{index}"]["kernel"].transpose(3, 2, 0, 1)
        yield head.weight, params[f"head_{index}"]["kernel"].T
        yield head.bias, params[f"head_{index}"]["bias"]
