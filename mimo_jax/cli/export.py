"""Write a model file that runs without this package."""

from argparse import ArgumentParser, Namespace


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--workdir", required=True, help="the run folder")
    parser.add_argument(
        "--output", required=True, help="the file to write: model.onnx, or model.zip for JAX"
    )


def run(flags: Namespace) -> None:
    from mimo_jax.deploy.classifier import Classifier

    Classifier(flags.workdir).export(flags.output)
    print(f"Wrote {flags.output}")
