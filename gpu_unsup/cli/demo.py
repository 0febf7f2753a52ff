"""Cluster a photograph's pixels beside scikit-learn, and repaint it in the colours found."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from time import perf_counter
from typing import Any

import gpu_unsup
from gpu_unsup.cli.options import add_device_option
from gpu_unsup.cli.report import Report

_COLOURS = 64
_FEWER_COLOURS = (16, 4)
_WARM_FITS = 3
_STRIP_HEIGHT = 36


def add_arguments(parser: ArgumentParser) -> None:
    add_device_option(parser)
    parser.add_argument(
        "--plot",
        type=Path,
        default=Path("gpu-unsup-demo.png"),
        metavar="PICTURE",
        help="a .png file (default: %(default)s)",
    )


def run(arguments: Namespace, report: Report) -> None:
    from sklearn.cluster import KMeans
    from sklearn.datasets import load_sample_image

    from gpu_unsup.cli.files import check_ending
    from gpu_unsup.diagnostics import require_device
    from gpu_unsup.persistence import replacing

    require_device(arguments.device)
    check_ending(arguments.plot, (".png",))
    with replacing(arguments.plot) as draft:
        photograph = load_sample_image("china.jpg")
        # In float64 one seed gives both libraries the same start.
        pixels = photograph.reshape(-1, 3) / 255
        report.say(
            f"Finding {_COLOURS} colours among the {len(pixels):,} pixels of a photograph.\n",
            _row("", "device", "first fit", "warm fit", "iterations", "inertia"),
        )
        model = gpu_unsup.KMeans(_COLOURS, random_state=0, device=arguments.device)
        ours = _time_fits("gpu_unsup", model, pixels, report)
        theirs = _time_fits("scikit-learn", KMeans(_COLOURS, random_state=0), pixels, report)
        report.say(
            f"\nWarm, gpu_unsup ran at {theirs / ours:.1f} times scikit-learn's speed.",
            "A first fit also loads the kernels, and the first after installing compiles them.",
            ratio=theirs / ours,
        )
        counts = _COLOURS, *_FEWER_COLOURS
        models = (model.set_params(n_clusters=k).fit(pixels) for k in counts)
        _collage(photograph, [_repainted(photograph, model) for model in models]).save(draft)
    report.say(
        f"Wrote {arguments.plot}: the photograph, and the same in {counts[0]}, {counts[1]} and "
        f"{counts[2]} colours.",
        plot=str(arguments.plot),
    )


def _time_fits(name: str, model: Any, pixels: Any, report: Report) -> float:
    """Report `model`'s row of the table, and return its best warm time."""
    first, *later = (_time_fit(model, pixels) for _ in range(1 + _WARM_FITS))
    device, warm = getattr(model, "device_", "cpu"), min(later)
    figures = f"{first:.3f} s", f"{warm:.3f} s", model.n_iter_, f"{model.inertia_:.3f}"
    facts = {"device": device, "cold_seconds": first, "seconds": warm}
    facts |= {"iterations": model.n_iter_, "inertia": model.inertia_}
    report.say(_row(name, device, *figures), **{name: facts})
    return warm


def _time_fit(model: Any, pixels: Any) -> float:
    start = perf_counter()
    model.fit(pixels)
    return perf_counter() - start


def _row(name: str, *cells: object) -> str:
    return f"{name:<12}" + "".join(f"{cell:>12}" for cell in cells)


def _repainted(photograph: Any, model: Any) -> Any:
    """Each pixel in its centre's colour, with the palette along the foot from dark to light."""
    import numpy as np

    palette = np.round(model.cluster_centers_ * 255).astype(np.uint8)
    picture, width = palette[model.labels_].reshape(photograph.shape), photograph.shape[1]
    by_lightness = palette[np.argsort(palette.sum(axis=1))]
    picture[-_STRIP_HEIGHT:] = by_lightness[np.arange(width) * len(palette) // width]
    return picture


def _collage(photograph: Any, repainted: list[Any]) -> Any:
    """Pillow draws it, since the demo must run without matplotlib."""
    import numpy as np
    from PIL import Image

    margin = (3, 3), (3, 3), (0, 0)
    panels = [np.pad(panel, margin, constant_values=255) for panel in (photograph, *repainted)]
    return Image.fromarray(np.vstack([np.hstack(panels[:2]), np.hstack(panels[2:])]))
