"""Time a method on your own file: on the CPU, on a GPU, and in the other libraries installed."""

from argparse import ArgumentParser, Namespace

from gpu_unsup.cli import options, values
from gpu_unsup.cli.methods import CLUSTERERS, REDUCERS
from gpu_unsup.cli.plans import add_method_options, make_plan
from gpu_unsup.cli.report import Report

# Every contestant must get the same job, so nothing is left for `auto` to choose.
_METHODS = {
    name: method._replace(parameters={key: to for key, to in method.parameters.items() if to})
    for name, method in (CLUSTERERS | REDUCERS).items()
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--time-limit",
        type=values.positive,
        default=60.0,
        metavar="SECONDS",
        help="for all the fits of one contestant (default: 60)",
    )
    parser.add_argument(
        "--peers",
        nargs="*",
        metavar="MODULE",
        help="time only these other libraries, such as sklearn (default: all that are installed)",
    )
    add_method_options(parser, _METHODS)
    options.add_preparation_options(parser)
    options.add_place_options(parser)
    options.add_input_options(parser)


def run(arguments: Namespace, report: Report) -> str | None:
    if values.AUTO in (arguments.k, arguments.eps):
        raise options.UsageError("bench needs a number in place of auto. `cluster` prints one.")
    plan = make_plan(arguments, _METHODS)

    from gpu_unsup.cli.work.contest import hold_contest

    return hold_contest(arguments, plan, report)
