"""Restore a run from its folder alone, and score it."""

from argparse import ArgumentParser, Namespace

from mimo_jax.cli import display


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--workdir", required=True, help="the run folder")
    parser.add_argument("--data_dir", help="where the data is now, if it has moved")
    parser.add_argument("--corrupted", action="store_true", help="also score CIFAR-C (2.9 GB)")


def run(flags: Namespace) -> None:
    from mimo_jax.evaluation.scoring import evaluate
    from mimo_jax.store.folder import RunFolder

    print(display.metrics(evaluate(RunFolder(flags.workdir), flags.data_dir, flags.corrupted)))
