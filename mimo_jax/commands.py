"""What each command does with its flags. Results go to standard output."""

import json
from argparse import Namespace
from pathlib import Path

from mimo_jax import display
from mimo_jax.errors import UsageError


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

    print(display.metrics(evaluation.evaluate(RunFolder(flags.workdir), flags.data_dir)))


def score(flags: Namespace) -> None:
    from mimo_jax import scoring

    scores = scoring.score_file(Path(flags.file).expanduser())
    print(json.dumps(scores) if flags.json else display.scores(scores))
