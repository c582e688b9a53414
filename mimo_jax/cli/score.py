"""Score any model's saved predictions."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from mimo_jax.cli import display


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file",
        help=".npz with labels and one of member_logits, logits, probs; or CSV with true_label, "
        "pred_label, confidence; or CSV with label and a probability column for each class",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(flags: Namespace) -> None:
    from mimo_jax.evaluation.saved import score_file

    scores = score_file(Path(flags.file).expanduser())
    print(json.dumps(scores) if flags.json else display.scores(scores))
