"""Run or resume a factorial study, then report."""

from argparse import ArgumentParser, Namespace

from mimo_jax.cli import process
from mimo_jax.cli.flags import add_accept_plugin_edit, add_config, add_margin
from mimo_jax.errors import MimoError
from mimo_jax.io import console
from mimo_jax.io.files import local_path


def add_flags(parser: ArgumentParser) -> None:
    add_config(parser, "paper or digits")
    parser.add_argument("--workdir", required=True, help="the study folder")
    parser.add_argument(
        "--only", metavar="PATTERN", help="some runs, as in cifar10 or '*_mixup/seed0,seed1'"
    )
    parser.add_argument("--dry_run", action="store_true", help="list the runs and their cost")
    parser.add_argument(
        "--slurm",
        nargs="?",
        const="",
        metavar="OPTIONS",
        help="submit a job array, as in --slurm='--partition=gpu --gres=gpu:1 --time=4:00:00'",
    )
    add_margin(parser)
    add_accept_plugin_edit(parser)


def run(flags: Namespace) -> None:
    import jax

    from mimo_jax.config import files
    from mimo_jax.config.studies import StudySpec
    from mimo_jax.store.folder import StudyFolder
    from mimo_jax.study import launch, local, plan, report, results

    jax.config.update("jax_platforms", "cpu")  # The accelerators are for the runs.
    study = StudySpec.read(files.load(flags.config, "experiments"), flags.overrides)
    folder = StudyFolder(flags.workdir)
    planned = plan.runs(study, folder.path)
    chosen = plan.select(planned, flags.only)
    if flags.dry_run:
        print(launch.dry_run(launch.Progress(chosen, study.corrupted, download=False)))
        return
    if flags.slurm is not None:
        from mimo_jax.study import slurm  # Importing submitit configures logging.

        options = slurm.options(flags.slurm)
    launch.check(folder, planned, chosen, flags.accept_plugin_edit)
    progress = launch.Progress(chosen, study.corrupted)
    folder.add_runs({run.name: run.cell for run in planned})
    # The runs' own processes need whatever these files register.
    code = [path for name in (*flags.plugin, flags.config) if (path := local_path(name)).is_file()]
    jobs = progress.jobs(code, process.prepare_worker)
    console.say(f"{len(jobs)} of {len(chosen)} runs to do")
    if jobs and flags.slurm is not None:
        slurm.run(jobs, folder.path / "slurm", options)
    elif jobs:
        with process.interrupted_with("The study is stopped. The same command resumes it."):
            local.run(jobs, study.runs_per_device)
    try:
        results.write_csv(folder.path / "results.csv", joined := results.join([folder.path]))
        print(report.write(joined, folder.path / "report", flags.margin))
    finally:
        if lines := [
            f"{run.name}: {launch.cause_of_failure(run)}" for run in progress.unfinished()
        ]:
            raise MimoError("\n  ".join([f"{len(lines)} of {len(chosen)} runs failed:", *lines]))
