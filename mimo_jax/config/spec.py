"""A run as typed values, which build the objects that do its work."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
import optax
from ml_collections import ConfigDict

from mimo_jax.config import schema
from mimo_jax.config.augmentations import NO_AUGMENTATION
from mimo_jax.config.datasets import Source
from mimo_jax.config.methods import Method
from mimo_jax.config.optimizers import Optimizer
from mimo_jax.config.registry import AUGMENTATIONS, DATASETS, METHODS, REGISTRIES
from mimo_jax.config.resolution import resolved_values
from mimo_jax.core.augment import Augmentation
from mimo_jax.core.batch import Batching
from mimo_jax.core.objective import SCHEDULES, Loss
from mimo_jax.core.predictor import Predictor
from mimo_jax.core.sharding import SHARDINGS, Sharding
from mimo_jax.core.step import Learner
from mimo_jax.data.facts import DataFacts
from mimo_jax.data.splits import Dataset, Split
from mimo_jax.errors import UsageError
from mimo_jax.io import machine
from mimo_jax.nets.cost import Cost, cost_of
from mimo_jax.nets.network import Network
from mimo_jax.nets.trunks import Trunk
from mimo_jax.store.folder import RunFolder
from mimo_jax.store.status import Request


@dataclasses.dataclass(frozen=True)
class RunSpec:
    """The chosen specs, the config's sections, and its top-level fields."""

    method: Method
    augmentation: Augmentation
    trunk: Trunk
    optimizer: Optimizer
    source: Source
    data: schema.DataSection
    model: schema.ModelSection
    train: schema.TrainSection
    calibration: schema.CalibrationSection
    checkpoint: schema.CheckpointSection
    log: schema.LogSection
    seed: int
    parallel: str
    precision: str
    deterministic: bool
    values: Mapping[str, Any]  # The resolved config by dotted name, as the run folder keeps it.
    plugins: Mapping[str, str]  # The digest of each that the run uses, by `FIELD=NAME`.

    @classmethod
    def read(cls, config: ConfigDict | Mapping[str, Any]) -> Self:
        """Resolves and checks a config. The fields of plug-ins that it does not use are dropped."""
        values = resolved_values(config)
        chosen = {f"{r.field}={values[r.field]}": r[values[r.field]] for r in REGISTRIES}
        method, augmentation, trunk, optimizer, source = (e.build(values) for e in chosen.values())
        used = [field.name for entry in chosen.values() for field in entry.fields.values()]
        return cls(
            method,
            augmentation.for_method(method.own_image_dominates),
            trunk,
            optimizer,
            source,
            **{name: _section(name, values) for name in schema.SECTIONS},
            **{name: values[name] for name in ("seed", "parallel", "precision", "deterministic")},
            values={name: values[name] for name in (*schema.Schema(plugins=False), *used)},
            plugins={choice: entry.digest for choice, entry in chosen.items() if entry.digest},
        )

    def changed(self, values: Mapping[str, Any]) -> Self:
        """With some dotted fields set anew. What followed from the old values stays."""
        return self.read({**self.values, **values})

    @property
    def title(self) -> str:
        """As in "MIMO + MixUp on CIFAR-10, seed 0"."""
        text = METHODS[self.values["method"]].title
        if (augmentation := self.values["augmentation"]) != NO_AUGMENTATION:
            text += f" + {AUGMENTATIONS[augmentation].title}"
        return f"{text} on {DATASETS[self.data.name].title}, seed {self.seed}"

    @property
    def plugin_defaults(self) -> dict[str, dict[str, Any]]:
        """Those of the fields that each plug-in adds, by the field that chooses it."""
        ours = schema.Schema(plugins=False)
        entries = {r.field: r[self.values[r.field]] for r in REGISTRIES}
        return {
            choice: {f.name: f.default for f in entry.fields.values() if f.name not in ours}
            for choice, entry in entries.items()
            if entry.digest
        }

    @property
    def request(self) -> Request:
        """What a folder must hold for this run to be done."""

        def differences(stored: Mapping[str, Any]) -> list[str]:
            there, here = schema.recipe(resolved_values(stored)), schema.recipe(self.values)
            return [f"{k}: {there[k]} there, {here[k]} here" for k in here if there[k] != here[k]]

        return Request(differences, self.plugins, self.train.max_steps, self.calibration.coverage)

    def single_networks(self) -> list[Self]:
        """The spec of each network that the run trains: its own, unless members are whole runs."""
        if (method := self.method.runs_of) is None:
            return [self]
        if self.seed >= 2**32:
            raise UsageError(f"method={self.values['method']} needs a seed below 2**32.")
        # The member goes in the high bits, so that no two seeds share a member.
        seeds = [self.seed + (member + 1) * 2**32 for member in range(self.model.members)]
        return [self.changed({"method": method, "model.members": 1, "seed": s}) for s in seeds]

    def checkpoint_folders(self, folder: RunFolder) -> list[RunFolder]:
        """The folder of each of `single_networks`."""
        if self.method.runs_of is None:
            return [folder]
        return [folder.member(number) for number in range(self.model.members)]

    def load_data(self, first_release: bool = False) -> tuple[Dataset, DataFacts]:
        """The images, within the limits and with `val` held out, and what a run records of them."""
        source = self.source.as_first_released() if first_release else self.source
        fingerprint, whole = source.fingerprint(), source.load().checked()
        if whole.val is None and self.data.val_fraction:
            train, val = whole.train.hold_out(self.data.val_fraction)
            whole = whole._replace(train=train, val=val if val.size else None)
        dataset = whole._replace(
            train=whole.train.limit(self.data.train_limit),
            test=whole.test.limit(self.data.test_limit),
        )
        trained_on = self.training_splits(dataset)[0].size
        data = DataFacts.of(dataset, trained_on, source.statistics, fingerprint)
        return dataset, data._replace(first_release=first_release)

    def expected_data(self) -> DataFacts | None:
        """The facts of a benchmark's official files, for planning before they are downloaded."""
        benchmark, limits = self.source.benchmark, (self.data.train_limit, self.data.test_limit)
        return benchmark and DataFacts.expected(benchmark, *limits)

    def training_splits(self, dataset: Dataset) -> tuple[Split, Split | None]:
        """The images that steps draw from, and those that the augmentation holds out."""
        if not (fraction := self.augmentation.holdout):
            return dataset.train, None
        train, held = dataset.train.hold_out(fraction)
        if not held.size:
            raise UsageError(
                f"augmentation={self.values['augmentation']} holds out {fraction:.0%} of each "
                "class, which is no image here. Train on more images."
            )
        return train, held

    @property
    def dtype(self) -> Any:
        """Of the trunk's arithmetic."""
        automatic = "float32" if machine.on_cpu() else "bfloat16"
        return jnp.dtype(automatic if self.precision == "auto" else self.precision)

    def sharding(self) -> Sharding:
        """Over all devices. Refuses a batch that they cannot share."""
        sharding = SHARDINGS[self.parallel](jax.devices(), self.deterministic)
        rows, devices = self.train.batch_size, jax.device_count()
        if sharding.needs_equal_shares and rows % devices:
            unit = math.lcm(devices, self.train.batch_repetition)
            raise UsageError(
                f"parallel={self.parallel} needs a train.batch_size that the {devices} devices "
                f"divide, not {rows}. Try train.batch_size={math.ceil(rows / unit) * unit}, or "
                "parallel=jit, which takes any size."
            )
        return sharding

    def network(self, data: DataFacts) -> Network:
        """That of one of `single_networks`."""
        single = self.single_networks()[0]
        return single.method.network(
            architecture=self.trunk,
            members=single.model.members,
            classes=len(data.classes),
            stem_stride=self.model.stem_stride,
            mean=data.mean,
            std=data.std,
            dtype=self.dtype,
        )

    def predictor(self, data: DataFacts) -> Predictor:
        sharding = Sharding(jax.local_devices(), self.deterministic)
        return Predictor(self.network(data), self.train.batch_size, sharding)

    def batching(self, data: DataFacts) -> Batching:
        return Batching(
            members=self.network(data).inputs,
            rows=self.train.batch_size,
            classes=len(data.classes),
            epochs=self.train.epochs,
            batch_repetition=self.train.batch_repetition,
            input_repetition=self.train.input_repetition,
            padding=self.data.padding,
            flip=self.data.flip,
            stem_stride=self.model.stem_stride,
            mixing=self.method.masks_in_batch,
            augmentation=self.augmentation,
        )

    def total_steps(self, data: DataFacts) -> int:
        """Of the whole schedule, whatever `train.max_steps` is."""
        per_step = self.train.batch_size // self.train.batch_repetition
        if data.train_images < per_step:
            raise UsageError(
                f"A step takes {per_step} images, and there are only {data.train_images} to train "
                "on. Lower train.batch_size, or raise data.train_limit."
            )
        return self.train.epochs * (data.train_images // per_step)

    def last_step(self, data: DataFacts) -> int:
        """Where this call stops."""
        return self.request.last_step(self.total_steps(data))

    def schedule(self, data: DataFacts) -> optax.Schedule:
        """The learning rate at each step."""
        train = self.train
        shape = train.warmup, train.decay_at, train.decay_factor
        return SCHEDULES[train.schedule](train.learning_rate, self.total_steps(data), *shape)

    def loss(self, data: DataFacts) -> Loss:
        return Loss(
            self.method.weight_root, self.train.label_smoothing, self.network(data).loss_scale
        )

    def learner(self, data: DataFacts) -> Learner:
        network = self.network(data)
        return Learner(
            network=network,
            batching=self.batching(data),
            loss=self.loss(data),
            optimizer=self.optimizer.build(self.schedule(data), network.decayed),
            ema=self.train.ema,
            sharding=self.sharding(),
        )

    def cost(self, data: DataFacts) -> Cost:
        rows = self.train.batch_size * self.total_steps(data)
        return cost_of(self.network(data), data.shape, rows, len(self.single_networks()))


def _section(name: str, values: Mapping[str, Any]) -> Any:
    section = schema.SECTIONS[name]
    return section(**{f.name: values[f"{name}.{f.name}"] for f in dataclasses.fields(section)})
