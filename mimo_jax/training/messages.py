"""What a run says before it starts."""

from mimo_jax.config.spec import RunSpec
from mimo_jax.data.facts import DataFacts
from mimo_jax.io import console, machine
from mimo_jax.nets import cost

_QUICK_STEPS = 1400  # Of the smallest network: about five minutes on two cores.


def announce_devices(spec: RunSpec) -> None:
    console.say(spec.title)
    console.say(f"Device: {machine.describe_devices()}, {spec.dtype.name}")


def announce_plan(spec: RunSpec, data: DataFacts) -> None:
    """The network and the steps. A CPU that would take hours is offered a shorter run."""
    model, price = spec.model, spec.cost(data)
    total, last = spec.total_steps(data), spec.last_step(data)
    name = f"{model.name}-{model.depth}-{model.width}"
    if model.pretrained:
        name = f"{model.pretrained}, " + (f"frozen, under {name}" if model.frozen else "fine-tuned")
    console.say(f"Network: {name}, {price.parameters:,} parameters")
    console.say(
        f"Plan: {total:,} steps of {spec.train.batch_size} rows ({spec.epochs(data):,} × "
        f"{data.train_images:,} images), {price.train_flop:.1e} FLOP"
        + (f"; stopping at step {last:,}" if last < total else "")
    )
    seconds = price.train_flop * last / total / cost.assumed_rate(accelerated=False)
    if machine.on_cpu() and seconds > 2 * 3600:
        console.warn(
            f"on this CPU that takes about {console.duration(seconds)}. For a GPU or a TPU, "
            "install the cuda or tpu extra. For a run of about five minutes, add:\n"
            f"  {_quick_overrides(spec, data)}"
        )


def _quick_overrides(spec: RunSpec, data: DataFacts) -> str:
    if spec.pretrained:
        return "--config.model.frozen=true --config.data.train_limit=2000 --workdir=runs/quick"
    slower = max(1.0, data.shape[0] * data.shape[1] / (32 * spec.model.stem_stride) ** 2)
    rows = _QUICK_STEPS * 64 / slower
    images = min(data.train_images, int(round(rows / spec.train.batch_repetition, -2)))
    epochs = max(1, int(rows / spec.train.batch_repetition / images))
    values = {"model.name": "wrn", "model.depth": 10, "model.width": 1, "train.epochs": epochs}
    values |= {"model.stem_stride": spec.model.stem_stride, "data.train_limit": images}
    flags = [f"--config.{field}={value}" for field, value in values.items()]
    return " ".join([*flags, "--workdir=runs/quick"])
