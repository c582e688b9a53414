"""Works out what is left to do in a study."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path

from mimo_jax.config.datasets import Source
from mimo_jax.data.facts import DataFacts
from mimo_jax.errors import UsageError, unknown
from mimo_jax.evaluation import robustness
from mimo_jax.store import status
from mimo_jax.store.folder import RunFolder, StudyFolder
from mimo_jax.store.status import Status
from mimo_jax.study.columns import UNFAMILIAR, Metric
from mimo_jax.study.plan import Run
from mimo_jax.study.runner import FAILURE_FILE, Job
from mimo_jax.training import feasibility


def check(
    folder: StudyFolder, planned: Sequence[Run], chosen: Sequence[Run], accept_edit: bool
) -> None:
    """Refuses runs that would resume others, or that could not be pooled with earlier ones."""
    plugins = {name: digest for run in planned for name, digest in run.spec.plugins.items()}
    for name in folder.runs() if folder.exists() else ():
        earlier = RunFolder(folder.path / name)
        if accept_edit:
            status.accept_edits(earlier, plugins)
        edited = status.edited_plugins(earlier, plugins)
        if edited and (earlier.has_checkpoint() or earlier.metrics()):
            raise UsageError(
                f"The plug-in for {' and '.join(edited)} has been edited since {earlier} ran, so "
                f"new runs could not be pooled with it. Use a new --workdir. {status.ACCEPT_HINT}"
            )
    for run in chosen:
        status.refuse_another_run(run.folder, run.spec.request)


def check_verdict(planned: Sequence[Run], metric: str, baseline: str | None) -> None:
    """Refuses now what the report would refuse after all the runs."""
    if baseline and baseline not in (methods := {run.cell["method"] for run in planned}):
        raise unknown("--baseline", baseline, methods)
    name, specs = Metric.named(metric).name, [run.spec for run in planned]
    keys = {one.key for spec in specs for one in spec.further_sets if one.role == "unfamiliar"}
    if (found := UNFAMILIAR.fullmatch(name)) and found[1] not in keys:
        raise UsageError(f"--metric={name} needs {found[1]} in --config.data.unfamiliar.")


class Progress:
    """How far some runs have come. Each dataset that they still need is loaded here, once.

    That also prepares it, before any job starts.
    """

    def __init__(self, runs: Sequence[Run], corrupted: bool, download: bool = True) -> None:
        self.runs, self.corrupted, self._download = runs, corrupted, download
        self._fingerprint = functools.cache(lambda source: source.fingerprint())
        self._corruption_types = functools.cache(_corruption_types)
        self._loaded: dict[object, DataFacts] = {}
        self.facts = {run.name: self._facts(run) for run in runs}

    @property
    def data_bytes(self) -> int:
        """Of the largest dataset's images."""
        return max(facts.image_bytes for facts in self.facts.values())

    def status(self, run: Run) -> Status:
        return status.status(run.folder, run.spec.request, self.facts[run.name])

    def unscored(self, run: Run) -> list[str]:
        """The corruption types that can be had, and that the run has no final scores for."""
        kinds = self._corruption_types(run.spec.source) if self.corrupted else []
        if self.status(run) is not Status.DONE:
            return kinds
        scored = robustness.scored_sets(run.folder.metrics() or {})
        return [kind for kind in kinds if kind not in scored]

    def unfinished(self) -> list[Run]:
        """Those that are not done, or that lack corrupted scores."""
        return [
            run for run in self.runs if self.status(run) is not Status.DONE or self.unscored(run)
        ]

    def untrained(self) -> list[Run]:
        """Those that have steps or scores to come. Unlike `unfinished`, this prepares no data."""
        return [run for run in self.runs if self.status(run) not in (Status.DONE, Status.DIVERGED)]

    def jobs(self, code: Sequence[Path], prepare_process: Callable[[], None]) -> list[Job]:
        """One for each unfinished run that has not diverged. Its last failure is forgotten."""
        runs = [run for run in self.unfinished() if self.status(run) is not Status.DIVERGED]
        for run in runs:
            if (stale := run.folder.path / FAILURE_FILE).exists():
                stale.unlink()
        return [
            Job(
                run.name,
                run.spec.values,
                run.folder.path,
                self.unscored(run),
                code,
                prepare_process,
            )
            for run in runs
        ]

    def _facts(self, run: Run) -> DataFacts:
        spec = run.spec
        if status.is_done_unread(run.folder, spec.request, lambda: self._fingerprint(spec.source)):
            return run.folder.data()
        first_release = run.folder.is_of_first_release()
        key = spec.source, spec.data, spec.augmentation.holdout, first_release
        if key not in self._loaded:
            waiting = not self._download and spec.source.needs_download()
            expected = spec.expected_data() if waiting else None
            self._loaded[key] = expected or spec.load_data(first_release)[1]
        feasibility.check_shapes(spec, self._loaded[key])  # Now, not run by run.
        return self._loaded[key]


def cause_of_failure(run: Run) -> str:
    """The first line of what the run's job left."""
    if (failure := run.folder.path / FAILURE_FILE).exists():
        return failure.read_text().partition("\n")[0]
    return "it ended without a result: it was killed or cancelled, or its folder cannot be written"


def _corruption_types(source: Source) -> list[str]:
    corruptions = source.corruptions()
    return [kind for kind, _ in corruptions.available()] if corruptions else []
