"""Works out what is left to do in a study, and has it done."""

from collections.abc import Sequence
from pathlib import Path

from ml_collections import ConfigDict

from mimo_jax import catalog, console
from mimo_jax.data.splits import Dataset
from mimo_jax.run import build, cost, identity
from mimo_jax.run.build import DataFacts
from mimo_jax.run.trained import parts
from mimo_jax.store.folder import StudyFolder
from mimo_jax.study import local
from mimo_jax.study.plan import Plan, Run
from mimo_jax.study.worker import FAILURE_FILE, Job

_DONE, _DIVERGED = "done", "diverged"


def run(
    plan: Plan, chosen: Sequence[Run], code: Sequence[Path] = (), slurm_options: str | None = None
) -> dict[str, str]:
    """Runs whatever of `chosen` is not done. Returns the cause of each failure, by run."""
    if slurm_options is not None:
        from mimo_jax.study import slurm

        parameters = slurm.options(slurm_options)
    for run in chosen:
        if run.open().has_checkpoint():
            identity.check_config(run.config, run.open())
    facts = _facts(chosen, download=True)
    corruptions = _corruptions(chosen) if plan.corrupted else {}
    StudyFolder(plan.workdir).add_runs({run.name: _cell(run) for run in plan.runs})

    def unfinished() -> list[Job]:
        jobs = [Job(run, _unscored(run, facts, corruptions), code) for run in chosen]
        return [job for job in jobs if job.corruptions or _state(job.run, facts) != _DONE]

    jobs = [job for job in unfinished() if _state(job.run, facts) != _DIVERGED]
    console.say(f"{len(jobs)} of {len(chosen)} runs to do")
    for job in jobs:
        if (stale := job.run.folder / FAILURE_FILE).exists():
            stale.unlink()
    if jobs and slurm_options is not None:
        slurm.run(jobs, plan.workdir / "slurm", parameters)
    elif jobs:
        local.run(jobs, plan.runs_per_device)
    return {job.run.name: _cause(job.run) for job in unfinished()}


def dry_run(chosen: Sequence[Run]) -> str:
    """Downloads nothing, and writes nothing in the study's folder."""
    facts = _facts(chosen, download=False)
    rows, flop_left, kept, largest = [["Run", "State", "Steps", "FLOP"]], 0.0, 0, 0
    for run in chosen:
        data, state = facts[run.name], _state(run, facts)
        price, total = cost.of(run.config, data), build.total_steps(run.config, data)
        last = build.last_step(run.config, data)
        rows.append([run.name, state, f"{last:,}", f"{price.train_flop * last / total:.1e}"])
        if state not in (_DONE, _DIVERGED):
            reached = _reached(run) if state.startswith("at") else 0
            flop_left += price.train_flop * max(0, last - reached) / total
        logits = run.config.model.members * data.test_images * len(data.classes)
        kept += 4 * (price.parameters + logits) + 500_000
        largest = max(largest, 4 * price.parameters)
    gpu, cpu = (cost.assumed_rate(accelerated) for accelerated in (True, False))
    return (
        f"{console.table(rows, 2)}\n\n{len(chosen)} runs, {flop_left:.1e} FLOP left: about "
        f"{flop_left / gpu / 3600:,.1f} hours on one accelerator at {gpu / 1e12:.0f} TFLOP/s, or "
        f"{flop_left / cpu / 3600:,.1f} hours on this CPU. Small networks run slower than that.\n"
        f"Disk: {kept / 1e9:.2f} GB at the end, and up to {5 * largest / 1e9:.2f} GB more for each "
        "run in progress, besides the data."
    )


def _cell(run: Run) -> dict[str, object]:
    config = run.config
    names = {"dataset": config.data.name, "method": config.method}
    return names | {
        "augmentation": config.augmentation,
        "seed": config.seed,
        "variant": run.variant,
    }


def _facts(runs: Sequence[Run], download: bool) -> dict[str, DataFacts]:
    """Loads each dataset once, which also prepares it before any job starts."""
    known: dict[tuple[str, str], DataFacts] = {}
    latest: dict[str, Dataset] = {}  # Only one, since each may be gigabytes.

    def load(config: ConfigDict) -> Dataset:
        if str(config.data) not in latest:
            latest.clear()
            latest[str(config.data)] = build.dataset(config)
        return latest[str(config.data)]

    facts = {}
    for run in runs:
        if (key := (str(run.config.data), run.config.augmentation)) not in known:
            source = catalog.DATASETS[run.config.data.name].source(run.config)
            waiting = not download and source.needs_download()
            expected = DataFacts.expected(run.config) if waiting else None
            known[key] = expected or DataFacts.of(run.config, load(run.config))
        facts[run.name] = known[key]
        build.total_steps(run.config, known[key])  # Refuses too few images now, not run by run.
    return facts


def _corruptions(runs: Sequence[Run]) -> dict[str, list[str]]:
    sources = {run.name: source for run in runs if (source := build.corruptions(run.config))}
    distinct = {(source.archive, source.folder): source for source in sources.values()}
    found = {key: [kind for kind, _ in source.available()] for key, source in distinct.items()}
    return {name: found[source.archive, source.folder] for name, source in sources.items()}


def _unscored(
    run: Run, facts: dict[str, DataFacts], corruptions: dict[str, list[str]]
) -> list[str]:
    metrics = run.open().metrics() or {}
    current = metrics.get("step", 0) >= build.last_step(run.config, facts[run.name])
    scored = metrics.get("corrupted", {}).get("sets", {}) if current else {}
    return [kind for kind in corruptions.get(run.name, ()) if kind not in scored]


def _state(run: Run, facts: dict[str, DataFacts]) -> str:
    folder, data = run.open(), facts[run.name]
    if (record := folder.read("run.json")) is None:
        return "new"
    same_data = data.train_digest in ("", record["data"]["train_digest"])
    if identity.differences(run.config, folder) or not same_data:
        return "holds another run" if folder.has_checkpoint() else "new"
    if "diverged_at" in record:
        return _DIVERGED
    same_test = data.test_digest in ("", record["data"]["test_digest"])
    if same_test and (folder.metrics() or {}).get("step", 0) >= build.last_step(run.config, data):
        return _DONE
    return f"at step {_reached(run):,}" if folder.has_checkpoint() else "new"


def _reached(run: Run) -> int:
    """The step, as a mean over the run's networks."""
    steps = [max(place.steps(), default=0) for _, place in parts(run.config, run.open())]
    return sum(steps) // len(steps)


def _cause(run: Run) -> str:
    if (failure := run.folder / FAILURE_FILE).exists():
        return failure.read_text().partition("\n")[0]
    return "it ended without a result: it was killed, or its folder cannot be written"
