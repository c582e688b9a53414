"""Where a dataset comes from. tfds is imported only by those that use it."""

import dataclasses
from pathlib import Path
from typing import Any

from mimo_jax import console
from mimo_jax.data import arrays, digits, folder, own
from mimo_jax.data.formats import Benchmark
from mimo_jax.data.splits import Dataset
from mimo_jax.errors import UsageError


@dataclasses.dataclass(frozen=True)
class Source:
    def load(self) -> Dataset:
        raise NotImplementedError

    def needs_download(self) -> bool:
        return False

    def describe(self, dataset: Dataset) -> None:
        """Tells the user what they should know of the splits before training."""


@dataclasses.dataclass(frozen=True)
class Digits(Source):
    def load(self) -> Dataset:
        return digits.load()


@dataclasses.dataclass(frozen=True)
class Published(Source):
    """A benchmark, from the files in `folder` or else from its official address."""

    benchmark: Benchmark
    folder: str | None

    def load(self) -> Dataset:
        builder = self._builder()
        builder.prepare()
        splits = {name: builder.read(name) for name in self.benchmark.sizes}
        sizes = {name: split.size for name, split in splits.items()}
        official = sizes == self.benchmark.sizes
        if not official:
            found, expected = (
                " and ".join(f"{size:,} {name}" for name, size in counts.items())
                for counts in (sizes, self.benchmark.sizes)
            )
            console.warn(
                f"{self.benchmark.name} has {found} images here, not the official {expected}. "
                "Scores will not be comparable with published ones."
            )
        classes = tuple(builder.info.metadata["classes"])
        return Dataset(splits["train"], splits["test"], classes, official)

    def needs_download(self) -> bool:
        return self.folder is None and not self._builder().is_prepared()

    def _builder(self) -> Any:
        from mimo_jax.data.builders import BenchmarkBuilder

        return BenchmarkBuilder(self.benchmark, Path(self.folder) if self.folder else None)


@dataclasses.dataclass(frozen=True)
class _Own(Source):
    place: str | None
    size: int

    def describe(self, dataset: Dataset) -> None:
        own.describe(dataset)

    def _path(self) -> Path:
        if self.place is None:
            raise UsageError("Say where the images are, with --config.data.dir=FOLDER.")
        return Path(self.place)


@dataclasses.dataclass(frozen=True)
class Folder(_Own):
    def load(self) -> Dataset:
        return folder.load(self._path(), self.size)


@dataclasses.dataclass(frozen=True)
class Arrays(_Own):
    def load(self) -> Dataset:
        return arrays.load(self._path())


@dataclasses.dataclass(frozen=True)
class Tfds(_Own):
    name: str

    def load(self) -> Dataset:
        from mimo_jax.data import tfds_catalog

        return tfds_catalog.load(self.name, self.place, self.size)
