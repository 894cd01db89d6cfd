"""The `--bit-depth` option of the commands that read images."""

import argparse


def add_bit_depth_argument(parser: argparse.ArgumentParser) -> None:
    """Add `--bit-depth`, which applies to every image that the parser's action reads.

    The parser must already have its `run` default.
    """
    run = parser.get_default("run")

    def run_with_bit_depth(arguments: argparse.Namespace) -> object:
        from burnish.files.images import use_bit_depth

        with use_bit_depth(arguments.bit_depth):
            return run(arguments)

    parser.set_defaults(run=run_with_bit_depth)
    parser.add_argument(
        "--bit-depth",
        type=int,
        choices=range(8, 17),
        default=16,
        metavar="BITS",
        help="the low bits that the camera uses in 16-bit files that state no depth (default: 16)",
    )
