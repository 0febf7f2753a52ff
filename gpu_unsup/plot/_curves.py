"""Curves for judging a clustering and choosing its parameters."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

from gpu_unsup._core import parameters as allow
from gpu_unsup._core.errors import ParameterError
from gpu_unsup.model_selection import Choice
from gpu_unsup.plot._inputs import groups_of, refuse_rows, value_per_row
from gpu_unsup.plot._style import ACCENT, AS_TYPED, GUIDE, MAIN, axes_or_new

_SCORE_NAMES = {
    "elbow": "inertia",
    "silhouette": "silhouette (higher is better)",
    "davies_bouldin": "Davies-Bouldin (lower is better)",
    "calinski_harabasz": "Calinski-Harabasz (higher is better)",
    "bic": "BIC (lower is better)",
    "aic": "AIC (lower is better)",
}
_STEPS = 2_000  # Along a sorted curve; more than a picture can show
_NAMES_DOWN_AN_AXIS = 30


def k_curve(choice: Choice, *, ax: Axes | None = None) -> Axes:
    """Draw the score of each number of clusters, and mark the one chosen.

    Parameters
    ----------
    choice : Choice
        What `choose_k` returned.
    ax : matplotlib Axes, optional
        By default, those of a new pyplot figure.

    Returns
    -------
    matplotlib Axes
    """
    if not isinstance(choice, Choice):
        raise ParameterError(f"choice must be what choose_k returns. Got {type(choice).__name__}.")
    ax, scores = axes_or_new(ax), choice.scores
    ax.plot(choice.ks, scores, "o-", color=MAIN, markersize=4)
    best = scores[choice.ks == choice.best_k]
    ax.plot([choice.best_k], best, "o", color=ACCENT, markersize=12, fillstyle="none", mew=2)
    ax.axvline(choice.best_k, color=ACCENT, linestyle=":", zorder=1)
    if choice.criterion == "elbow":
        _log_if_steep(ax, np.nanmin(scores), np.nanmax(scores))
    if len(choice.ks) <= 15 and np.ptp(choice.ks) <= 20 * np.diff(choice.ks).min():
        ax.set_xticks(choice.ks)
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="number of clusters", ylabel=_SCORE_NAMES[choice.criterion])
    ax.set_title(repr(choice).partition("\n")[0])
    return ax


def k_distances(distances: Any, *, eps: float | None = None, ax: Axes | None = None) -> Axes:
    """Draw the share of rows that each `eps` makes core in DBSCAN. A knee is a good `eps`.

    Parameters
    ----------
    distances : array of shape (n_samples,)
        What `gpu_unsup.k_distances` returned.
    eps : float, optional
        A value to mark.
    ax : matplotlib Axes, optional
        By default, those of a new pyplot figure.

    Returns
    -------
    matplotlib Axes
    """
    allow.check_parameters("k_distances", locals(), {"eps": (allow.real(0), allow.NONE)})
    values = value_per_row(distances, "distances", source := "gpu_unsup.k_distances(X)")
    refuse_rows(~(values >= 0), "distances", "NaN or a negative value", f"Use {source}.")
    ax, values = axes_or_new(ax), np.sort(values)
    ranks = _spread(len(values), _STEPS)
    ax.plot((ranks + 1) / len(values), values[ranks], color=MAIN)
    if len(positive := values[(values > 0) & np.isfinite(values)]):
        _log_if_steep(ax, positive[len(positive) // 2], positive[-1])
    if eps is not None:
        label = f"eps={eps:.3g}: {np.mean(values <= eps):.1%} of rows are core"
        ax.axhline(eps, color=ACCENT, linestyle="--", label=label)
        ax.legend(loc="upper left")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="share of rows that are core", ylabel="eps")
    return ax


def silhouettes(values: Any, labels: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each cluster's silhouettes, sorted, as a band as thick as the cluster is large.

    Rows left of zero are nearer to another cluster than to their own.

    Parameters
    ----------
    values : array of shape (n_samples,)
        What `silhouette_samples` returned.
    labels : array, list or series of shape (n_samples,)
        The labels that it was given.
    ax : matplotlib Axes, optional
        By default, those of a new pyplot figure.

    Returns
    -------
    matplotlib Axes
    """
    values = value_per_row(values, "values", source := "silhouette_samples(X, labels)")
    refuse_rows(~(abs(values) <= 1), "values", "a number outside -1 to 1", f"Use {source}.")
    groups = groups_of(labels, len(values))
    ax, sizes = axes_or_new(ax), np.bincount(groups.codes)
    falling = np.split(values[np.lexsort((-values, groups.codes))], np.cumsum(sizes)[:-1])
    tops = np.cumsum(sizes) - sizes + np.arange(len(sizes)) * 0.1 * sizes.mean()
    bands = [_band(own, top, len(values)) for own, top in zip(falling, tops, strict=True)]
    ax.add_collection(PolyCollection(bands, facecolors=groups.colours, linewidths=0))

    middles, height = tops + sizes / 2, tops[-1] + sizes[-1]
    named: list[int] = []
    for code in np.argsort(-sizes, kind="stable"):  # Names that would overlap give way.
        if np.all(abs(middles[named] - middles[code]) >= height / _NAMES_DOWN_AN_AXIS):
            named.append(code)
    named.sort()
    ax.set_yticks(middles[named], [groups.name(code) for code in named], **AS_TYPED)
    ax.axvline(0, color=GUIDE, linewidth=0.8)
    ax.axvline(values.mean(), color=GUIDE, linestyle="--")
    ax.set(xlim=(min(values.min(), 0) - 0.05, 1), ylim=(1.02 * height, -0.02 * height))
    ax.set(xlabel=f"silhouette (mean {values.mean():.2f}, dashed)", ylabel="cluster")
    return ax


def _band(values: np.ndarray, top: float, n_rows: int) -> np.ndarray:
    """The outline of a bar for each value, or for evenly spread ones."""
    ranks = _spread(len(values), 2 + _STEPS * len(values) // n_rows)
    edges = top + np.r_[0, (ranks[:-1] + ranks[1:] + 1) / 2, len(values)]
    return np.column_stack([np.r_[0, np.repeat(values[ranks], 2), 0], np.repeat(edges, 2)])


def _spread(n: int, most: int) -> np.ndarray:
    """Up to `most` indices below `n`, with the first and the last."""
    return np.linspace(0, n - 1, min(n, most)).round().astype(np.intp)


def _log_if_steep(ax: Axes, usual: float, largest: float) -> None:
    """On a linear axis, a few large values would flatten the bend that the plot is for."""
    if 0 < 30 * usual < largest:
        ax.set_yscale("log")
        ax.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
