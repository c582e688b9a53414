"""The command line: flags, messages and exit codes. Commands are imported late, for `--help`."""

import argparse
import os
import sys
from collections.abc import Sequence

from mimo_jax import __version__, cpu
from mimo_jax.errors import Interrupted, MimoError, UsageError, unknown

_OVERRIDE = "--config."
_OVERRIDE_HELP = "Set any config field with --config.FIELD=VALUE, as in --config.train.epochs=2."


def _parser() -> tuple[argparse.ArgumentParser, list[str]]:
    parser = argparse.ArgumentParser(
        prog="mimo-jax",
        description="Train several classifiers inside one network, and measure their calibration.",
        epilog="Without a command, trains. Try: mimo-jax --config=digits_cut_mixmo_cutmix",
    )
    parser.add_argument("--version", action="version", version=f"mimo_jax {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, purpose: str, epilog: str | None = None) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=purpose, description=purpose, epilog=epilog, allow_abbrev=False
        )

    train = command("train", "Train or resume one run, then evaluate it.", _OVERRIDE_HELP)
    train.add_argument("--config", required=True, help="a file, or a name such as cifar100_mimo")
    train.add_argument("--workdir", help="the run folder (default: runs/CONFIG/seedSEED)")
    hosts = train.add_argument_group("several hosts")
    hosts.add_argument("--distributed", action="store_true", help="join a TPU pod or a Slurm job")
    hosts.add_argument("--coordinator", metavar="HOST:PORT", help="elsewhere: host 0's address")
    hosts.add_argument("--hosts", type=int, help="with --coordinator: the number of hosts")
    hosts.add_argument("--host_index", type=int, help="with --coordinator: this host, from 0")

    evaluate = command("evaluate", "Restore a run from its folder alone, and score it.")
    evaluate.add_argument("--workdir", required=True, help="the run folder")
    evaluate.add_argument("--data_dir", help="where the data is now, if it has moved")

    evaluate.add_argument(
        "--corrupted", action="store_true", help="also score CIFAR-C (a 2.9 GB download)"
    )

    score = command("score", "Score any model's saved predictions.")
    score.add_argument(
        "file",
        help=".npz with labels and one of member_logits, logits, probs; or CSV with true_label, "
        "pred_label, confidence; or CSV with label and a probability column for each class",
    )
    score.add_argument("--json", action="store_true", help="print one JSON object")

    study = command("study", "Run or resume a factorial study, then report.", _OVERRIDE_HELP)
    study.add_argument("--config", required=True, help="a file, or a name such as paper or digits")
    study.add_argument("--workdir", required=True, help="the study folder")
    study.add_argument(
        "--only", metavar="PATTERN", help="some runs, as in cifar10 or '*_mixup/seed0,seed1'"
    )
    study.add_argument("--dry_run", action="store_true", help="list the runs and their cost")
    study.add_argument(
        "--slurm",
        nargs="?",
        const="",
        metavar="OPTIONS",
        help="submit a job array, as in --slurm='--partition=gpu --gres=gpu:1 --time=4:00:00'",
    )

    report = command("report", "Tables, figures and verdicts from studies or results CSVs.")
    report.add_argument("sources", nargs="+", metavar="SOURCE", help="a study folder or a CSV")
    report.add_argument("--output", required=True, help="the folder for the report")
    for reporting in (study, report):
        reporting.add_argument(
            "--margin", type=_margin, default=0.005, help="the rise in ECE that counts as harm"
        )

    predict = command("predict", "Write calibrated predictions for image files and folders.")
    predict.add_argument("paths", nargs="+", metavar="PATH", help="an image, or a folder of them")
    predict.add_argument("--workdir", required=True, help="the run folder")
    predict.add_argument("--output", required=True, help="the CSV to write")
    predict.add_argument(
        "--per_class", action="store_true", help="sets that reach the coverage within each class"
    )

    export = command("export", "Write a model file that runs without this package.")
    export.add_argument("--workdir", required=True, help="the run folder")
    export.add_argument("--output", required=True, help="the file to write, such as model.zip")
    for building in (train, evaluate, study, predict, export):
        building.add_argument(
            "--plugin",
            action="append",
            default=[],
            metavar="FILE",
            help="run this Python file first, to add a trunk or an augmentation",
        )
    return parser, list(commands.choices)


def _margin(text: str) -> float:
    if not 0 <= float(text) < 0.25:
        raise argparse.ArgumentTypeError("give a fraction below 0.25: 0.005 is half a point of ECE")
    return float(text)


def _parse(words: Sequence[str]) -> argparse.Namespace:
    parser, names = _parser()
    words = list(words) or ["--help"]
    if not words[0].startswith("-") and words[0] not in names:
        raise unknown("command", words[0], names)
    if words[0] not in (*names, "-h", "--help", "--version"):
        words.insert(0, "train")
    overrides, rest, remaining = {}, [], iter(words)
    for word in remaining:
        if word.startswith(_OVERRIDE):
            field, equals, value = word.removeprefix(_OVERRIDE).partition("=")
            overrides[field] = value if equals else next(remaining, "--")
            if overrides[field].startswith("--") and not equals:
                raise UsageError(f"{word} needs a value, as in {word}=VALUE.")
        else:
            rest.append(word)
    flags = parser.parse_args(rest, argparse.Namespace(overrides=overrides))
    if overrides and "config" not in flags:
        raise UsageError(f"{flags.command} takes no {_OVERRIDE}FIELD flags.")
    return flags


def main(words: Sequence[str] | None = None) -> int:
    """Runs a command, and returns its exit status."""
    try:
        flags = _parse(sys.argv[1:] if words is None else words)
        from mimo_jax import commands

        commands.dispatch(flags)
    except MimoError as error:
        print(error if isinstance(error, Interrupted) else f"error: {error}", file=sys.stderr)
        return error.exit_status
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    return 0


def run() -> None:
    """The program. After a failure it skips JAX's exit hook, which would wait for other hosts."""
    cpu.keep_freed_memory()
    if status := main():
        sys.stdout.flush()
        os._exit(status)


if __name__ == "__main__":
    run()
