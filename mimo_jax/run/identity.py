"""Keeps a run from going on in a folder that holds another."""

import itertools

from ml_collections import ConfigDict

from mimo_jax.config import resolve
from mimo_jax.config.fields import recipe
from mimo_jax.errors import UsageError
from mimo_jax.run.build import DataFacts
from mimo_jax.store.folder import RunFolder


def differences(config: ConfigDict, folder: RunFolder) -> list[str]:
    stored, wanted = recipe(resolve(folder.config())), recipe(config)
    return [
        f"{field}: {stored[field]} there, {wanted[field]} here"
        for field in wanted
        if stored[field] != wanted[field]
    ]


def check_config(config: ConfigDict, folder: RunFolder) -> None:
    _refuse(folder, differences(config, folder))


def check_data(data: DataFacts, folder: RunFolder) -> None:
    stored = DataFacts.from_json(folder.record()["data"])
    if (stored.train_digest, stored.classes) != (data.train_digest, data.classes):
        there, here = (f"{d.train_images:,} (digest {d.train_digest})" for d in (stored, data))
        _refuse(folder, [f"the training images or their classes: {there} there, {here} here"])


def _refuse(folder: RunFolder, differing: list[str]) -> None:
    if differing:
        names = (f"{folder.path.name}-{number}" for number in itertools.count(2))
        free = next(path for name in names if not (path := folder.path.with_name(name)).exists())
        raise UsageError(
            "\n  ".join([f"{folder} holds a different run:", *differing])
            + f"\nTo keep both, add --workdir={RunFolder(free)}"
        )
