"""Points in the plane, coloured by cluster."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from gpu_unsup._core.intake import take_in_small
from gpu_unsup.plot._dust import Dust
from gpu_unsup.plot._inputs import Groups, groups_of, refuse_rows
from gpu_unsup.plot._style import AS_TYPED, GUIDE, axes_or_new, shortened

_MOST_MARKERS = 20_000
_MOST_NAMES = 20
_FEWEST_TO_TRIM = 20  # Among fewer points, none can be called an outlier.
_TRIMMED_SHARE = 0.005  # At each end of each axis
_FAR = 3  # In widths of what is left


def clusters(points: Any, labels: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw points in the plane, such as an embedding, in a colour for each cluster.

    Points are drawn in a fixed random order, so that no cluster hides another. A few that lie so
    far out that they would shrink the rest to a dot are marked at the edge instead.

    Parameters
    ----------
    points : array or frame of shape (n_samples, 2)
        A frame's column names label the axes.
    labels : array, list or series of shape (n_samples,), optional
        Integers or strings. -1 is noise, which is grey and lies beneath the clusters. The legend
        names the 20 largest clusters.
    ax : matplotlib Axes, optional
        By default, those of a new pyplot figure.

    Returns
    -------
    matplotlib Axes
    """
    xy = _checked(points)
    groups = groups_of(np.zeros(len(xy), int) if labels is None else labels, len(xy))
    ax = axes_or_new(ax)

    order = np.random.default_rng(0).permutation(len(xy))
    order = order[np.argsort(~groups.is_noise[groups.codes[order]], kind="stable")]
    xy, codes = xy.take(order, axis=0), groups.codes[order]
    if len(xy) > _MOST_MARKERS:
        ax.add_artist(Dust(xy, codes, groups.colours))
        ax.update_datalim([[column.min() for column in xy.T], [column.max() for column in xy.T]])
        ax.autoscale_view()
    else:
        inches = np.sqrt(ax.bbox.width * ax.bbox.height) / ax.figure.dpi
        area = np.clip(160 * inches / np.sqrt(len(xy)) - 2, 3, 36)
        ax.scatter(xy[:, 0], xy[:, 1], area, groups.colours[codes], alpha=0.85, linewidths=0)

    _frame_the_bulk(ax, xy, codes, groups)
    if labels is not None:
        _add_legend(ax, groups)
    if hasattr(points, "columns"):
        ax.set_xlabel(shortened(points.columns[0]), **AS_TYPED)
        ax.set_ylabel(shortened(points.columns[1]), **AS_TYPED)
    return ax


def _checked(points: Any) -> np.ndarray:
    shape: Any = getattr(points, "shape", ())
    if len(shape) != 2 or shape[1] == 2:  # A wide matrix is refused before it is copied.
        points = take_in_small(points, "points")
    if points.shape[1] != 2:
        raise ValueError(
            f"points must have 2 columns, not {points.shape[1]}. Choose two, or make them with "
            "PCA(2), TSNE or UMAP."
        )
    is_finite = np.isfinite(points)
    refuse_rows(
        ~(is_finite[:, 0] & is_finite[:, 1]), "points", "NaN or infinity", "Drop such rows."
    )
    return points


def _view(values: np.ndarray) -> tuple[float, float]:
    """Limits that hold all but the far values, with a margin."""
    trimmed = max(min(5, len(values) // _FEWEST_TO_TRIM), int(_TRIMMED_SHARE * len(values)))
    low, high = np.partition(values, [trimmed, -1 - trimmed])[[trimmed, -1 - trimmed]]
    if reach := _FAR * (high - low):
        values = values[(values >= low - reach) & (values <= high + reach)]
    margin = 0.05 * np.ptp(values) or 0.05 * abs(low) or 1
    return values.min() - margin, values.max() + margin


def _frame_the_bulk(ax: Axes, xy: np.ndarray, codes: np.ndarray, groups: Groups) -> None:
    if len(xy) < _FEWEST_TO_TRIM:
        return
    across, up = _view(xy[:, 0]), _view(xy[:, 1])
    x, y = np.clip(xy[:, 0], *across), np.clip(xy[:, 1], *up)
    far = np.flatnonzero((x != xy[:, 0]) | (y != xy[:, 1]))
    if len(far) == 0:
        return
    ax.set(xlim=across, ylim=up)
    marked = far[-_MOST_MARKERS // 10 :]
    rgb = groups.colours[codes[marked]]
    ax.scatter(x[marked], y[marked], 30, rgb, marker="D", edgecolors=GUIDE, clip_on=False, zorder=3)
    note = f"◆ {len(far):,} far {'point' if len(far) == 1 else 'points'}, moved to the edge"
    paper = {"facecolor": ax.get_facecolor(), "alpha": 0.8, "linewidth": 0, "pad": 1}
    ax.text(0.98, 0.02, note, transform=ax.transAxes, ha="right", size="small", bbox=paper)


def _add_legend(ax: Axes, groups: Groups) -> None:
    real = np.flatnonzero(~groups.is_noise)
    largest = real[np.argsort(-np.bincount(groups.codes)[real], kind="stable")[:_MOST_NAMES]]
    named = [*sorted(largest), *np.flatnonzero(groups.is_noise)]
    legend = ax.legend(
        [Line2D([], [], marker="o", linestyle="", color=groups.colours[code]) for code in named],
        [groups.name(code) for code in named],
        title=f"largest\nof {len(real):,}" if len(largest) < len(real) else None,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize="small",
        title_fontsize="small",
        borderaxespad=0.2,
        handlelength=1,
        handletextpad=0.3,
        labelspacing=0.3,
    )
    for text in legend.get_texts():
        text.set(**AS_TYPED)
