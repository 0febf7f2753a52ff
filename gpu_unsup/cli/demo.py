"""Cluster a photograph's pixels, beside scikit-learn."""

from argparse import ArgumentParser, Namespace
from time import perf_counter
from typing import Any

import gpu_unsup
from gpu_unsup.cli.options import add_device_option

_COLOURS = 64
_WARM_FITS = 3


def add_arguments(parser: ArgumentParser) -> None:
    add_device_option(parser)


def run(arguments: Namespace) -> None:
    from sklearn.cluster import KMeans
    from sklearn.datasets import load_sample_image

    from gpu_unsup.diagnostics import require_device

    require_device(arguments.device)
    # In float64 one seed gives both libraries the same start.
    pixels = load_sample_image("china.jpg").reshape(-1, 3) / 255
    print(f"Finding {_COLOURS} colours among the {len(pixels):,} pixels of a photograph.\n")
    print(_row("", "device", "first fit", "warm fit", "iterations", "inertia"), flush=True)

    ours = gpu_unsup.KMeans(_COLOURS, random_state=0, device=arguments.device)
    our_seconds = _time_fits("gpu_unsup", ours, pixels)
    their_seconds = _time_fits("scikit-learn", KMeans(_COLOURS, random_state=0), pixels)

    print(f"\nWarm, gpu_unsup ran at {their_seconds / our_seconds:.1f} times scikit-learn's speed.")
    print("A first fit also loads the kernels, and the first after installing compiles them.")


def _time_fits(name: str, model: Any, pixels: Any) -> float:
    """Print `model`'s row of the table, and return its best warm time."""
    first, *later = (_time_fit(model, pixels) for _ in range(1 + _WARM_FITS))
    device = getattr(model, "device_", "cpu")
    figures = f"{first:.3f} s", f"{min(later):.3f} s", model.n_iter_, f"{model.inertia_:.3f}"
    print(_row(name, device, *figures), flush=True)
    return min(later)


def _time_fit(model: Any, pixels: Any) -> float:
    start = perf_counter()
    model.fit(pixels)
    return perf_counter() - start


def _row(name: str, *cells: object) -> str:
    return f"{name:<12}" + "".join(f"{cell:>12}" for cell in cells)
