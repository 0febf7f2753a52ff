"""From the table of methods to options, and from the options given to one method's parameters."""

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from itertools import starmap
from typing import Any, NamedTuple

from gpu_unsup.cli.methods import OPTIONS, Method
from gpu_unsup.cli.options import UsageError, flag, refuse
from gpu_unsup.cli.values import AUTO, METRES, Distance

EARTH_RADIUS = 6_371_008.8  # The mean, in metres.


class Plan(NamedTuple):
    name: str
    method: Method
    settings: dict[str, Any]  # By option, with the defaults. Distances between places are angles.

    @property
    def metric(self) -> str:
        return self.settings.get("metric", "euclidean")

    def parameters(self) -> dict[str, Any]:
        """The estimator's, but for those that are still to be found from the data."""
        names = self.method.parameters
        return {
            name: value
            for option, value in self.settings.items()
            if (name := names[option]) and value != AUTO
        }


def add_method_options(parser: ArgumentParser, methods: Mapping[str, Method]) -> None:
    group = parser.add_argument_group("method")
    meanings = "; ".join(f"{name}: {method.meaning}" for name, method in methods.items())
    group.add_argument(
        "--method",
        choices=methods,
        metavar="NAME",
        help=f"{meanings} (default: the first of these that takes the options given)",
    )
    for name, option in OPTIONS.items():
        if not (users := [user for user in methods if name in methods[user].parameters]):
            continue
        scope = "" if len(users) == len(methods) else f" [{', '.join(users)}]"
        default = "" if option.default is None else f" (default: {option.default})"
        takes: dict[str, Any] = {"type": option.takes, "metavar": "N"}
        if isinstance(option.takes, tuple):
            takes = {"choices": option.takes}
        group.add_argument(flag(name), help=option.meaning + default + scope, **takes)


def make_plan(arguments: Namespace, methods: Mapping[str, Method]) -> Plan:
    """Raises `UsageError` for any option that would have no effect."""
    given = {
        name: value
        for name, value in vars(arguments).items()
        if name in OPTIONS and value is not None
    }
    on_globe = _is_on_globe(arguments)
    if on_globe:
        given["metric"] = "haversine"

    suitable = (name for name, each in methods.items() if all(starmap(each.takes, given.items())))
    name = arguments.method or next(suitable, next(iter(methods)))
    method = methods[name]
    for option, value in given.items():
        if not method.takes(option, value):
            shown = flag(option)
            if option == "metric":
                shown = "--lat" if on_globe else f"{shown} {value}"
            users = ", ".join(other for other in methods if methods[other].takes(option, value))
            raise UsageError(f"{shown} does not apply to {name}, only to --method {users}.")
    if method.needs and len(given.keys() & set(method.needs)) != 1:
        needs = " or ".join(map(flag, method.needs))
        hint = (
            ", but not both" if len(method.needs) > 1 else f": {OPTIONS[method.needs[0]].meaning}"
        )
        raise UsageError(f"--method {name} needs {needs}{hint}.")
    if given.get("k") != AUTO:
        refuse(arguments, ("max_k", "criterion"), "applies only with --k auto.")
    if given.get("criterion") in ("bic", "aic") and name != "gmm":
        raise UsageError(f"--criterion {given['criterion']} applies only to --method gmm.")
    if given.get("kernel") == "cosine":
        refuse(arguments, ("gamma",), "does not apply to --kernel cosine.")
    if given.get("components", 1) < 1 and name != "pca":
        raise UsageError(f"--components must be a whole number for {name}.")
    if not method.takes_new_rows:
        refuse(arguments, ("save",), f"does not apply to {name}, which cannot label new rows.")

    defaults = {option: OPTIONS[option].default for option in method.parameters}
    settings = {option: value for option, value in defaults.items() if value is not None}
    for option, value in given.items():
        settings[option] = _length(option, value, on_globe) if type(value) is Distance else value
    if "linkage" in method.parameters:
        _complete_hierarchy(settings)
    return Plan(name, method, settings)


def _is_on_globe(arguments: Namespace) -> bool:
    latitude, longitude = vars(arguments).get("lat"), vars(arguments).get("lon")
    if latitude is None and longitude is None:
        return False
    if latitude is None or longitude is None or latitude == longitude:
        raise UsageError("--lat and --lon go together, and name two columns.")
    unused = "columns", "exclude", "scale", "pca", "metric"
    refuse(arguments, unused, "does not apply to places, which --lat and --lon alone describe.")
    return True


def _length(option: str, distance: Distance, on_globe: bool) -> float:
    if on_globe and not distance.unit:
        raise UsageError(f"Between places, {flag(option)} needs a unit: m, km or mi, as in 5km.")
    if distance.unit and not on_globe:
        raise UsageError(f"{flag(option)} in {distance.unit} needs --lat and --lon.")
    return distance.amount * METRES[distance.unit] / EARTH_RADIUS if on_globe else distance.amount


def _complete_hierarchy(settings: dict[str, Any]) -> None:
    is_euclidean = settings["metric"] == "euclidean"
    settings.setdefault("k", None)  # The estimator's own default clashes with a threshold.
    settings.setdefault("linkage", "ward" if is_euclidean else "average")
    if settings["linkage"] == "ward" and not is_euclidean:
        raise UsageError("--linkage ward needs Euclidean distances. Use --linkage average.")
