"""What each command does with its flags. Results go to standard output."""

import json
from argparse import Namespace
from pathlib import Path

from mimo_jax import display
from mimo_jax.errors import MimoError, UsageError
from mimo_jax.files import local_path


def dispatch(flags: Namespace) -> None:
    if plugins := getattr(flags, "plugin", ()):
        from mimo_jax.config import files

        for plugin in plugins:
            files.execute(local_path(plugin))
    globals()[flags.command](flags)


def train(flags: Namespace) -> None:
    from mimo_jax.config import files, resolve
    from mimo_jax.run import hosts, runtime, training
    from mimo_jax.store.folder import RunFolder

    config = files.load(flags.config)
    if "factors" in config:
        raise UsageError(f"{flags.config} is a study. Use: mimo-jax study --config={flags.config}")
    config = resolve(files.overridden(config, flags.overrides))
    folder = RunFolder(flags.workdir or f"runs/{Path(flags.config).stem}/seed{config.seed}")
    runtime.configure(config.deterministic)
    address = (flags.coordinator, flags.hosts, flags.host_index)
    if address.count(None) not in (0, 3):
        raise UsageError("--coordinator, --hosts and --host_index go together.")
    with hosts.connected(*address, detect=flags.distributed):
        metrics = training.train(config, folder)
    if metrics:
        print(display.metrics(metrics))
        print(f"Pictures and curves are in {folder}")


def evaluate(flags: Namespace) -> None:
    from mimo_jax.run import evaluation
    from mimo_jax.store.folder import RunFolder

    metrics = evaluation.evaluate(RunFolder(flags.workdir), flags.data_dir, flags.corrupted)
    print(display.metrics(metrics))


def score(flags: Namespace) -> None:
    from mimo_jax import scoring

    scores = scoring.score_file(Path(flags.file).expanduser())
    print(json.dumps(scores) if flags.json else display.scores(scores))


def study(flags: Namespace) -> None:
    import jax

    from mimo_jax.config import files
    from mimo_jax.study import launch, plan

    jax.config.update("jax_platforms", "cpu")  # The accelerators are for the runs.
    config, workdir = files.load(flags.config, "experiments"), local_path(flags.workdir)
    planned = plan.make(plan.overridden(config, flags.overrides), workdir)
    chosen = plan.select(planned.runs, flags.only)
    if flags.dry_run:
        print(launch.dry_run(chosen))
        return
    # The runs' own processes need whatever trunks and augmentations these files add.
    code = [local_path(name) for name in (*flags.plugin, flags.config)]
    failures = launch.run(planned, chosen, [path for path in code if path.is_file()], flags.slurm)
    try:
        _report([workdir], workdir / "report", flags.margin, workdir / "results.csv")
    finally:
        if failures:
            lines = [f"{name}: {cause}" for name, cause in failures.items()]
            raise MimoError("\n  ".join([f"{len(lines)} of {len(chosen)} runs failed:", *lines]))


def predict(flags: Namespace) -> None:
    from mimo_jax.deploy import stream
    from mimo_jax.deploy.classifier import Classifier

    places, output = [Path(path).expanduser() for path in flags.paths], local_path(flags.output)
    if absent := [str(place) for place in places if not place.exists()]:
        raise UsageError(f"No such file or folder: {', '.join(absent)}")
    if output.is_dir() or output in [place.resolve() for place in places]:
        raise UsageError(f"--output={flags.output} must be a new file, such as predictions.csv.")
    written, unreadable = stream.write_csv(
        Classifier(flags.workdir), places, output, flags.per_class
    )
    print(f"Wrote predictions for {written:,} images to {flags.output}")
    if unreadable:
        raise UsageError(f"{unreadable:,} files, named above, could not be read and have no row.")


def export(flags: Namespace) -> None:
    from mimo_jax.deploy.classifier import Classifier

    Classifier(flags.workdir).export(flags.output)
    print(f"Wrote {flags.output}")


def report(flags: Namespace) -> None:
    _report(
        [local_path(source) for source in flags.sources], local_path(flags.output), flags.margin
    )


def _report(sources: list[Path], output: Path, margin: float, table: Path | None = None) -> None:
    from mimo_jax.study import report, results

    joined = results.join(sources)
    if table:
        results.write_csv(table, joined)
    print(report.write(joined, output, margin))
    print(f"\nReport: {output / 'report.html'}")
