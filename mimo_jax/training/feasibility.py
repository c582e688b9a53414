"""Refuses a run that would hang or exhaust the machine, before anything is allocated."""

from mimo_jax.config.spec import RunSpec
from mimo_jax.data.facts import DataFacts
from mimo_jax.errors import UsageError
from mimo_jax.io import machine
from mimo_jax.nets import cost

_BYTES_A_PARAMETER = 12  # Its float32 value, its gradient, and at least one moment.


def check(spec: RunSpec, data: DataFacts) -> None:
    """The memory that this counts is a lower bound, so it refuses nothing that could run."""
    check_shapes(spec, data)
    counts = cost.count(spec.network(data), spec.input_shape(data))
    rows = spec.train.batch_size / len(machine.devices())
    needed = (
        _BYTES_A_PARAMETER * counts.parameters + rows * counts.activations * spec.dtype.itemsize
    )
    if (available := machine.device_memory()) and needed > available:
        raise UsageError(
            f"Training needs at least {needed / 1e9:,.0f} GB of memory for {counts.parameters:,} "
            f"parameters, and a device has {available / 1e9:,.0f} GB. Lower model.width="
            f"{spec.model.width}, model.depth={spec.model.depth} or train.batch_size."
        )


def check_shapes(spec: RunSpec, data: DataFacts) -> None:
    """What does not depend on the machine."""
    spec.total_steps(data)
    side = max(data.shape[:2])
    for field in ("model.stem_stride", "data.padding"):
        if spec.values[field] > side:
            raise UsageError(
                f"{field}={spec.values[field]} is more than the images' side of {side}."
            )
