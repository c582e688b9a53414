"""What a run says before it starts."""

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from mimo_jax import catalog, console
from mimo_jax.run import build, cost, runtime
from mimo_jax.run.build import DataFacts

_QUICK_STEPS = 1400  # Of the smallest network: about five minutes on two cores.


def title(config: ConfigDict) -> str:
    text = catalog.METHODS[config.method].title
    if config.augmentation != catalog.NO_AUGMENTATION:
        text += f" + {catalog.AUGMENTATIONS[config.augmentation].title}"
    return f"{text} on {catalog.DATASETS[config.data.name].title}, seed {config.seed}"


def announce_devices(config: ConfigDict) -> None:
    console.say(title(config))
    console.say(f"Device: {runtime.describe_devices()}, {jnp.dtype(build.dtype(config)).name}")


def announce_plan(config: ConfigDict, data: DataFacts) -> None:
    model, price = config.model, cost.of(config, data)
    total, last = build.total_steps(config, data), build.last_step(config, data)
    console.say(
        f"Network: {model.name}-{model.depth}-{model.width}, {price.parameters:,} parameters"
    )
    console.say(
        f"Plan: {total:,} steps of {config.train.batch_size} rows ({config.train.epochs:,} × "
        f"{data.train_images:,} images), {price.train_flop:.1e} FLOP"
        + (f"; stopping at step {last:,}" if last < total else "")
    )
    seconds = price.train_flop * last / total / cost.assumed_rate(accelerated=False)
    if jax.default_backend() == "cpu" and seconds > 2 * 3600:
        console.warn(
            f"on this CPU that takes about {console.duration(seconds)}. For a GPU or a TPU, "
            "install the cuda or tpu extra. For a run of about five minutes, add:\n"
            f"  {_quick_overrides(config, data)}"
        )


def _quick_overrides(config: ConfigDict, data: DataFacts) -> str:
    slower = max(1.0, data.shape[0] * data.shape[1] / (32 * config.model.stem_stride) ** 2)
    rows = _QUICK_STEPS * 64 / slower
    images = min(data.train_images, int(round(rows / config.train.batch_repetition, -2)))
    epochs = max(1, int(rows / config.train.batch_repetition / images))
    values = {"model.name": "wrn", "model.depth": 10, "model.width": 1, "train.epochs": epochs}
    values |= {"model.stem_stride": config.model.stem_stride, "data.train_limit": images}
    if config.model.name == "wrn":
        del values["model.name"], values["model.stem_stride"]
    flags = [f"--config.{field}={value}" for field, value in values.items()]
    return " ".join([*flags, "--workdir=runs/quick"])
