"""The flags that several commands have."""

from argparse import ArgumentParser, ArgumentTypeError


def add_config(parser: ArgumentParser, examples: str) -> None:
    parser.add_argument("--config", required=True, help=f"a file, or a name such as {examples}")
    parser.epilog = "Set any config field with --config.FIELD=VALUE, as in --config.train.epochs=2."


def add_accept_plugin_edit(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--accept_plugin_edit",
        action="store_true",
        help="go on although a plug-in has been edited, since the edit changes no result",
    )


def add_verdict(parser: ArgumentParser) -> None:
    def margin(text: str) -> float:
        if not 0 <= float(text) < 0.25:
            raise ArgumentTypeError("give a fraction below 0.25: 0.005 is half a point of ECE")
        return float(text)

    parser.add_argument(
        "--margin", type=margin, default=0.005, help="the change that counts as harm"
    )
    parser.add_argument("--metric", default="ece", help="the column of results.csv to compare")
    parser.add_argument(
        "--baseline", metavar="METHOD", help="what methods are compared with (default: base)"
    )
