"""Give the rows of a file a few new coordinates, such as a map in two dimensions."""

from argparse import ArgumentParser, Namespace

from gpu_unsup.cli import options
from gpu_unsup.cli.methods import REDUCERS
from gpu_unsup.cli.plans import add_method_options, make_plan
from gpu_unsup.cli.report import Report


def add_arguments(parser: ArgumentParser) -> None:
    options.add_device_option(parser)
    options.add_output_options(parser, "coordinates", naming=("prefix", "color_by"))
    add_method_options(parser, REDUCERS)
    options.add_preparation_options(parser)
    options.add_input_options(parser)


def run(arguments: Namespace, report: Report) -> None:
    plan = make_plan(arguments, REDUCERS)

    from gpu_unsup.cli.work import fit_file

    fit_file(arguments, plan, report)
