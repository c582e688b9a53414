"""From names to values. Nothing else in the package tests a method's or an augmentation's name."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

import jax.numpy as jnp
from ml_collections import ConfigDict

from mimo_jax.core import masks
from mimo_jax.core.augment import Augmentation, MixWithPartner
from mimo_jax.core.augmix import AugMix
from mimo_jax.core.camixup import CAMixup
from mimo_jax.core.mixing import Mixing, MixMo
from mimo_jax.core.spread import PmapSpread, Spread
from mimo_jax.data import archives, formats, sources
from mimo_jax.errors import UsageError, unknown
from mimo_jax.nets.batch_ensemble import BatchEnsemble
from mimo_jax.nets.mc_dropout import MCDropout
from mimo_jax.nets.network import Network
from mimo_jax.nets.trunks import PreActResNet, Trunk, WideResNet

Row = TypeVar("Row")
Defaults = Mapping[str, Any]  # Values for the config fields that the user leaves unset.


class Table(dict[str, Row]):
    def __init__(self, kind: str, **rows: Row) -> None:
        super().__init__(rows)
        self.kind, self.built_in = kind, frozenset(rows)
        self.families: dict[str, Callable[[str], Row]] = {}  # For names like `family:member`.

    def __missing__(self, name: str) -> Row:
        family, _, member = name.partition(":")
        if member and family in self.families:
            return self.families[family](member)
        error = unknown(self.kind, name, [*self, *(f"{family}:NAME" for family in self.families)])
        if self is TRUNKS or self is AUGMENTATIONS:  # type: ignore[comparison-overlap]
            error = UsageError(f"{error} If a file that you trust adds it, pass --plugin=FILE.")
        raise error

    def extend(self, name: str, row: Row) -> None:
        if name in self.built_in:
            raise UsageError(f"{name!r} is a built-in {self.kind}. Choose another name.")
        self[name] = row


class MethodRow(NamedTuple):
    title: str
    defaults: Defaults
    mixing: Callable[[ConfigDict], Mixing] = lambda config: Mixing()
    network: Callable[[ConfigDict], Callable[..., Network]] = lambda config: Network
    ensemble: bool = True
    own_image_dominates: bool = False  # MixMo's rule for MixUp and CutMix.
    runs_of: str | None = None  # The members are whole runs of this other method.


_SUBNETWORKS = {"model.members": 2, "train.batch_repetition": 4}

METHODS = Table(
    "method",
    base=MethodRow("Base", {"model.members": 1, "train.batch_repetition": 1}, ensemble=False),
    mimo=MethodRow("MIMO", _SUBNETWORKS, own_image_dominates=True),
    linear_mixmo=MethodRow(
        "Linear-MixMo",
        _SUBNETWORKS,
        lambda config: MixMo(config.mixmo.alpha),
        own_image_dominates=True,
    ),
    cut_mixmo=MethodRow(
        "Cut-MixMo",
        _SUBNETWORKS,
        lambda config: MixMo(config.mixmo.alpha, config.mixmo.box_probability),
        own_image_dominates=True,
    ),
    batch_ensemble=MethodRow(
        "BatchEnsemble",
        {"model.members": 4, "train.batch_repetition": 1, "train.input_repetition": 1.0},
        network=lambda config: BatchEnsemble,
    ),
    mc_dropout=MethodRow(
        "MC dropout",
        {"model.members": 30, "train.batch_repetition": 1},
        network=lambda config: functools.partial(MCDropout, rate=config.model.dropout),
    ),
    deep_ensemble=MethodRow(
        "Deep ensemble", {"model.members": 4, "train.batch_repetition": 1}, runs_of="base"
    ),
)


class AugmentationRow(NamedTuple):
    title: str
    build: Callable[[ConfigDict], Augmentation]


def _mix_with(mask: masks.Mask) -> Callable[[ConfigDict], Augmentation]:
    return lambda config: MixWithPartner(
        mask,
        config.augment.alpha,
        config.augment.probability,
        METHODS[config.method].own_image_dominates,
    )


NO_AUGMENTATION = "none"

AUGMENTATIONS = Table(
    "augmentation",
    none=AugmentationRow("None", lambda config: Augmentation()),
    mixup=AugmentationRow("MixUp", _mix_with(masks.blend)),
    cutmix=AugmentationRow("CutMix", _mix_with(masks.box)),
    augmix=AugmentationRow("AugMix", lambda config: AugMix()),
    camixup=AugmentationRow(
        "CAMixup",
        lambda config: CAMixup(
            masks.blend, config.augment.alpha, config.augment.probability, own_image_dominates=True
        ),
    ),
)

TRUNKS: Table[type[Trunk]] = Table("model.name", wrn=WideResNet, preact_resnet=PreActResNet)


class DatasetRow(NamedTuple):
    title: str
    source: Callable[[ConfigDict], sources.Source]
    defaults: Defaults
    rate_per_image: float  # The peak learning rate is this times B / b.
    mean_and_std: tuple[tuple[float, ...], tuple[float, ...]] | None = None  # None: measure them.
    benchmark: formats.Benchmark | None = None
    corrupted: archives.Archive | None = None


_CIFAR_RECIPE = {
    "model.name": "wrn",
    "data.padding": 4,
    "data.flip": True,
    "data.val_fraction": 0.0,
    "train.epochs": 300,
    "train.batch_size": 64,
    "train.warmup": 1 / 300,
    "train.decay_at": (1 / 3, 2 / 3, 3 / 4),
    "train.weight_decay": 6e-4,
}
_TINY_IMAGENET_RECIPE = _CIFAR_RECIPE | {
    "model.name": "preact_resnet",
    "train.epochs": 1200,
    "train.batch_size": 100,
    "train.warmup": 1 / 1200,
    "train.decay_at": (599 / 1200, 899 / 1200),
    "train.weight_decay": 1e-4,
}
_DIGITS_RECIPE = _CIFAR_RECIPE | {
    "model.depth": 10,
    "model.width": 1,
    "data.padding": 1,
    "data.flip": False,
    "train.epochs": 30,
    "train.warmup": 1 / 30,
    "train.decay_at": (2 / 3, 9 / 10),
}
_OWN_RECIPE = _CIFAR_RECIPE | {
    "data.size": 32,
    "data.padding": 2,
    "data.val_fraction": 0.15,
    "model.depth": 10,
    "model.width": 2,
    "train.epochs": 40,
    "train.warmup": 1 / 40,
    "train.decay_at": (2 / 3, 9 / 10),
}
_CIFAR = {
    "defaults": _CIFAR_RECIPE,
    "rate_per_image": 0.1 / 128,
    "mean_and_std": ((125.3 / 255, 123.0 / 255, 113.9 / 255), (0.2023, 0.1994, 0.2010)),
}


def _published(title: str, benchmark: formats.Benchmark, **row: Any) -> DatasetRow:
    def source(config: ConfigDict) -> sources.Source:
        return sources.Published(benchmark, config.data.dir)

    return DatasetRow(title, source, benchmark=benchmark, **row)


def _own(title: str, source: Callable[..., sources.Source], *more: str) -> DatasetRow:
    def build(config: ConfigDict) -> sources.Source:
        return source(config.data.dir, config.data.size, *more)

    return DatasetRow(title, build, _OWN_RECIPE, 0.2 / 128)  # At twice this, MIMO can blow up.


DATASETS = Table(
    "data.name",
    cifar10=_published("CIFAR-10", formats.CIFAR10, corrupted=archives.CIFAR10_C, **_CIFAR),
    cifar100=_published("CIFAR-100", formats.CIFAR100, corrupted=archives.CIFAR100_C, **_CIFAR),
    tiny_imagenet=_published(
        "Tiny ImageNet",
        formats.TINY_IMAGENET,
        defaults=_TINY_IMAGENET_RECIPE,
        rate_per_image=0.2 / 100,
        mean_and_std=((0.5,), (0.5,)),
    ),
    digits=DatasetRow("Digits", lambda config: sources.Digits(), _DIGITS_RECIPE, 0.4 / 128),
    folder=_own("Own images", sources.Folder),
    arrays=_own("Own arrays", sources.Arrays),
)
DATASETS.families["tfds"] = lambda name: _own(name, sources.Tfds, name)

SPREADS: Table[type[Spread]] = Table("parallel", jit=Spread, pmap=PmapSpread)

# `auto` is bfloat16 on an accelerator and float32 on a CPU.
PRECISIONS: Table[Any] = Table("precision", auto=None, float32=jnp.float32, bfloat16=jnp.bfloat16)
