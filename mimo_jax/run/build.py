"""Turns a resolved config into the values that do the work."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray
from ml_collections import ConfigDict

from mimo_jax import catalog
from mimo_jax.config.fields import updated
from mimo_jax.core import objective
from mimo_jax.core.batch import Batching
from mimo_jax.core.spread import Spread
from mimo_jax.core.step import Learner
from mimo_jax.data.corrupted import Corruptions
from mimo_jax.data.splits import Dataset, Split, channel_statistics
from mimo_jax.errors import UsageError
from mimo_jax.nets.network import Network


class DataFacts(NamedTuple):
    """What a run records of its data: enough to rebuild the network, and to notice a change."""

    classes: tuple[str, ...]
    shape: tuple[int, ...]
    mean: tuple[float, ...]
    std: tuple[float, ...]
    train_images: int
    test_images: int
    official: bool
    train_digest: str = ""
    test_digest: str = ""
    val_images: int = 0
    val_digest: str = ""

    @classmethod
    def of(cls, config: ConfigDict, dataset: Dataset) -> Self:
        train, val, test = dataset.train, dataset.val, dataset.test
        mean, std = catalog.DATASETS[config.data.name].mean_and_std or channel_statistics(
            train.images
        )
        return cls(
            classes=dataset.classes,
            shape=train.images.shape[1:],
            mean=mean,
            std=std,
            train_images=training_splits(config, dataset)[0].size,
            test_images=test.size,
            official=dataset.official,
            train_digest=train.digest(),
            test_digest=test.digest(),
            val_images=val.size if val else 0,
            val_digest=val.digest() if val else "",
        )

    @classmethod
    def expected(cls, config: ConfigDict) -> Self | None:
        """Those of the official data, for planning before any is downloaded."""
        benchmark = catalog.DATASETS[config.data.name].benchmark
        if benchmark is None:
            return None
        train = min(benchmark.sizes["train"], config.data.train_limit or 2**31)
        test = min(benchmark.sizes["test"], config.data.test_limit or 2**31)
        classes = tuple(map(str, range(benchmark.classes)))
        return cls(classes, benchmark.shape, (0.0,), (1.0,), train, test, official=True)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        values: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in stored.items()
            if name in cls._fields
        }
        return cls(**values)


def dataset(config: ConfigDict) -> Dataset:
    whole = catalog.DATASETS[config.data.name].source(config).load()
    if whole.val is None and config.data.val_fraction:
        train, val = whole.train.hold_out(config.data.val_fraction)
        whole = whole._replace(train=train, val=val if val.size else None)
    return whole._replace(
        train=whole.train.limit(config.data.train_limit),
        test=whole.test.limit(config.data.test_limit),
    )


def training_splits(config: ConfigDict, dataset: Dataset) -> tuple[Split, Split | None]:
    """The images that steps draw from, and those that the augmentation holds out."""
    fraction = catalog.AUGMENTATIONS[config.augmentation].build(config).holdout
    if not fraction:
        return dataset.train, None
    train, held = dataset.train.hold_out(fraction)
    if not held.size:
        raise UsageError(
            f"augmentation={config.augmentation} holds out {fraction:.0%} of each class, which is "
            "no image here. Train on more images."
        )
    return train, held


def parts(config: ConfigDict) -> list[ConfigDict]:
    """The config of each network that the run trains: its own, unless members are whole runs."""
    method = catalog.METHODS[config.method].runs_of
    if method is None:
        return [config]
    if config.seed >= 2**32:
        raise UsageError(f"method={config.method} needs a seed below 2**32.")
    # The member goes in the high bits, so that no two seeds share a member.
    seeds = [config.seed + (member + 1) * 2**32 for member in range(config.model.members)]
    return [updated(config, {"method": method, "model.members": 1, "seed": s}) for s in seeds]


def corruptions(config: ConfigDict) -> Corruptions | None:
    row = catalog.DATASETS[config.data.name]
    if row.benchmark is None or row.corrupted is None:
        return None
    return Corruptions(row.benchmark, row.corrupted, config.data.dir)


def root_key(seed: int) -> PRNGKeyArray:
    """`jax.random.key`, but for all 64 bits, and whatever generator JAX is set to."""
    return jax.random.wrap_key_data(jnp.array(divmod(seed, 2**32), jnp.uint32), impl="threefry2x32")


def dtype(config: ConfigDict) -> Any:
    automatic = jnp.float32 if jax.default_backend() == "cpu" else jnp.bfloat16
    return catalog.PRECISIONS[config.precision] or automatic


def spread(config: ConfigDict) -> Spread:
    spread = catalog.SPREADS[config.parallel](jax.devices())
    rows, devices = config.train.batch_size, jax.device_count()
    if spread.needs_equal_shares and rows % devices:
        unit = math.lcm(devices, config.train.batch_repetition)
        raise UsageError(
            f"parallel={config.parallel} needs a train.batch_size that the {devices} devices "
            f"divide, not {rows}. Try train.batch_size={math.ceil(rows / unit) * unit}, or "
            "parallel=jit, which takes any size."
        )
    return spread


def network(config: ConfigDict, data: DataFacts) -> Network:
    """That of one of the run's `parts`."""
    config = parts(config)[0]
    return catalog.METHODS[config.method].network(config)(
        trunk=catalog.TRUNKS[config.model.name],
        depth=config.model.depth,
        width=config.model.width,
        members=config.model.members,
        classes=len(data.classes),
        stem_stride=config.model.stem_stride,
        mean=data.mean,
        std=data.std,
        dtype=dtype(config),
    )


def batching(config: ConfigDict, data: DataFacts) -> Batching:
    return Batching(
        members=network(config, data).inputs,
        rows=config.train.batch_size,
        classes=len(data.classes),
        epochs=config.train.epochs,
        batch_repetition=config.train.batch_repetition,
        input_repetition=config.train.input_repetition,
        padding=config.data.padding,
        flip=config.data.flip,
        stem_stride=config.model.stem_stride,
        mixing=catalog.METHODS[config.method].mixing(config),
        augmentation=catalog.AUGMENTATIONS[config.augmentation].build(config),
    )


def total_steps(config: ConfigDict, data: DataFacts) -> int:
    batches = batching(config, data)
    if data.train_images < batches.images_per_step:
        raise UsageError(
            f"A step takes {batches.images_per_step} images, and there are only "
            f"{data.train_images} to train on. Lower train.batch_size, or raise data.train_limit."
        )
    return config.train.epochs * batches.steps_per_epoch(data.train_images)


def last_step(config: ConfigDict, data: DataFacts) -> int:
    """Where this call stops."""
    return min(total_steps(config, data), config.train.max_steps or 2**31)


def evaluation_interval(config: ConfigDict, data: DataFacts) -> int:
    """A whole number of epochs, in steps."""
    epochs = math.ceil(config.train.epochs / max(1, config.log.evaluations))
    return epochs * total_steps(config, data) // config.train.epochs


def schedule(config: ConfigDict, data: DataFacts) -> Any:
    train = config.train
    return objective.stepwise_schedule(
        train.learning_rate,
        total_steps(config, data),
        train.warmup,
        train.decay_at,
        train.decay_factor,
    )


def learner(config: ConfigDict, data: DataFacts) -> Learner:
    net, train = network(config, data), config.train
    return Learner(
        network=net,
        batching=batching(config, data),
        optimizer=objective.nesterov_sgd(
            schedule(config, data), train.momentum, train.weight_decay, net.decayed
        ),
        weight_root=config.mixmo.weight_root,
        loss_scale=net.loss_scale,
        spread=spread(config),
    )
