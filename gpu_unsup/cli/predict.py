"""Apply a saved model to the rows of a file, matching columns by name."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from gpu_unsup.cli import options
from gpu_unsup.cli.report import Report


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="from --save, or from gpu_unsup.save")
    options.add_device_option(parser)
    options.add_output_options(
        parser, "results", naming=("label_column", "prefix", "color_by"), saves=False
    )
    options.add_input_options(parser, usual_policy="as in the fit")


def run(arguments: Namespace, report: Report) -> None:
    from gpu_unsup.cli.work import apply_to_file

    apply_to_file(arguments, report)
