"""The picture of --plot."""

from argparse import Namespace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure  # Unlike pyplot, it needs no display.

import gpu_unsup
from gpu_unsup import plot
from gpu_unsup.cli.files.rows import NewColumns
from gpu_unsup.cli.work.fitting import Result
from gpu_unsup.cli.work.inputs import DEGREES, Input


def draw(
    data: Input, result: Result, new: NewColumns, colours: Any, arguments: Namespace
) -> Figure:
    widths = [8, 5] if result.choice else [8]
    figure = Figure((sum(widths), 6), dpi=150, layout="constrained")
    [axes] = figure.subplots(1, len(widths), width_ratios=widths, squeeze=False)
    if not new.are_labels:
        _scatter(axes[0], result.values[:, :2], new.names(result.values.shape[1])[:2], colours)
    elif data.recipe.units == DEGREES:
        _draw_places(axes[0], data, result.values)
    elif data.X.shape[1] <= 2:
        _scatter(axes[0], data.X, data.rows.names, result.values)
    else:
        _scatter(axes[0], *_principal_view(result.space, arguments.device), result.values)
    axes[0].set_title(f"{type(result.steps[-1]).__name__}, {arguments.file.name}", parse_math=False)
    if result.choice:
        plot.k_curve(result.choice, ax=axes[1])
    return figure


def _scatter(ax: Axes, points: np.ndarray, names: list[str], labels: Any) -> None:
    if points.shape[1] == 1:
        points, names = np.column_stack([points, np.arange(len(points)) + 1]), [*names, "row"]
    plot.clusters(points, labels, ax=ax)
    ax.set_xlabel(names[0], parse_math=False)
    ax.set_ylabel(names[1], parse_math=False)


def _draw_places(ax: Axes, data: Input, labels: np.ndarray) -> None:
    north, east = np.degrees(data.X).T
    if np.ptp(east % 360) < np.ptp(east) / 2:  # The places lie across the date line.
        east = east % 360
    _scatter(ax, np.column_stack([east, north]), data.rows.names[::-1], labels)
    # Away from the equator, a degree of longitude is the shorter.
    aspect = 1 / max(np.cos(np.median(data.X[:, 0])), 0.1)
    ax.set_aspect(aspect)
    # In true proportions, places along a road would leave only a sliver of a map.
    across, up = ax.get_xlim(), ax.get_ylim()
    ax.set_xlim(_at_least(np.ptp(up) * aspect / 2, across))
    ax.set_ylim(_at_least(np.ptp(across) / aspect / 2, up))


def _at_least(span: float, limits: tuple[float, float]) -> tuple[float, float]:
    margin = max(span - np.ptp(limits), 0) / 2
    return limits[0] - margin, limits[1] + margin


def _principal_view(X: np.ndarray, device: str | None) -> tuple[np.ndarray, list[str]]:
    if len(X) < 2:  # One row has no principal axes.
        return np.zeros((1, 2)), ["", ""]
    pca = gpu_unsup.PCA(min(2, X.shape[1]), random_state=0, device=device)
    points = pca.fit_transform(X)
    shares = enumerate(np.nan_to_num(pca.explained_variance_ratio_), 1)
    return points, [f"principal component {i} ({share:.0%} of variance)" for i, share in shares]
