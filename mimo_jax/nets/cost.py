"""What a network costs, counted in its traced program, whatever layers it is built from."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from clu import parameter_overview
from jax.extend.core import jaxprs_in_params

from mimo_jax.io import machine
from mimo_jax.nets.network import Network

# Rough sustained rates for estimates, in FLOP a second. docs/performance.md has measured ones.
_CPU_CORE_RATE = 75e9
_ACCELERATOR_RATE = 200e12


class Cost(NamedTuple):
    """A FLOP is a multiplication or an addition in a convolution or a matrix product."""

    parameters: int
    predict_flop: float  # For one image.
    train_flop: float  # For the whole run.


def cost_of(network: Network, image_shape: tuple[int, ...], rows: int, copies: int) -> Cost:
    """Of training `copies` of the network on `rows` each. A backward pass is two forward ones."""
    parameters, flop = (copies * amount for amount in _count(network, image_shape))
    return Cost(parameters, float(flop), 3.0 * flop * rows * network.inputs / network.members)


def assumed_rate(accelerated: bool) -> float:
    """In FLOP a second."""
    return _ACCELERATOR_RATE if accelerated else _CPU_CORE_RATE * machine.cores()


@functools.cache
def _count(network: Network, image_shape: tuple[int, ...]) -> tuple[int, int]:
    weights, image = network.weight_shapes(image_shape), jnp.zeros((1, *image_shape), jnp.uint8)
    program = jax.make_jaxpr(functools.partial(network.apply, method="predict"))(weights, image)
    return int(parameter_overview.count_parameters(weights["params"])), 2 * _products(program.jaxpr)


def _products(jaxpr: Any) -> int:
    """The multiply-adds of a program. A `while` loop's body counts once."""
    total = 0
    for equation in jaxpr.eqns:
        name, params = equation.primitive.name, equation.params
        if name in ("dot_general", "conv_general_dilated"):
            total += equation.outvars[0].aval.size * _terms(equation)
        elif params.get("branches_platforms"):  # The last is the plain kernel, not the CPU's.
            total += _products(params["branches"][-1].jaxpr)
        elif inner := [_products(body) for body in jaxprs_in_params(params)]:
            total += max(inner) * params.get("length", 1)  # A `scan` has a length.
    return total


def _terms(product: Any) -> int:
    """How many products are summed for each element of the result."""
    second, axes = product.invars[1].aval, product.params["dimension_numbers"]
    if product.primitive.name == "dot_general":
        (_, contracted), _ = axes
        return math.prod(second.shape[axis] for axis in contracted)
    return second.size // second.shape[axes.rhs_spec[0]]
