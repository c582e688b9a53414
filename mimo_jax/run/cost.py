"""What a run will cost, worked out from shapes alone."""

import functools
import math
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from clu import parameter_overview
from ml_collections import ConfigDict

from mimo_jax import cpu
from mimo_jax.nets.conv import Conv
from mimo_jax.nets.network import Network
from mimo_jax.run import build
from mimo_jax.run.build import DataFacts

# Rough sustained rates for estimates, in FLOP a second. docs/performance.md has measured ones.
_CPU_CORE_RATE = 75e9
_ACCELERATOR_RATE = 200e12


class Cost(NamedTuple):
    parameters: int
    predict_flop: float  # For one image.
    train_flop: float  # For the whole run.


def of(config: ConfigDict, data: DataFacts) -> Cost:
    """The backward pass counts as two forward ones."""
    network, networks = build.network(config, data), len(build.parts(config))
    parameters, flop = (networks * amount for amount in _count(network, data.shape))
    rows = config.train.batch_size * build.total_steps(config, data)
    return Cost(int(parameters), flop * network.members / network.inputs, 3 * flop * rows)


def assumed_rate(accelerated: bool) -> float:
    return _ACCELERATOR_RATE if accelerated else _CPU_CORE_RATE * cpu.cores()


def weight_shapes(network: Network, image_shape: tuple[int, ...]) -> Any:
    def init() -> Any:
        image = jnp.zeros((1, *image_shape), jnp.uint8)
        return network.init(jax.random.key(0), image, method="predict")

    return {"batch_stats": {}} | dict(jax.eval_shape(init))


@functools.cache
def _count(network: Network, image_shape: tuple[int, ...]) -> tuple[int, float]:
    """Parameters, and the FLOP of one pass for one row."""
    products = []

    def count(call: Any, args: Any, kwargs: Any, context: Any) -> Any:
        output, layer = call(*args, **kwargs), context.module
        if isinstance(layer, Conv | nn.Dense) and context.method_name == "__call__":
            products.append(output.size * math.prod(layer.variables["params"]["kernel"].shape[:-1]))
        return output

    with nn.intercept_methods(count):
        shapes = weight_shapes(network, image_shape)
    return parameter_overview.count_parameters(shapes["params"]), 2.0 * sum(products)
