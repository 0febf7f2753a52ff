"""What a PCA kept, and what its components are made of."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from gpu_unsup._core import parameters as allow
from gpu_unsup.plot._inputs import fitted
from gpu_unsup.plot._style import ACCENT, AS_TYPED, MAIN, axes_or_new, shortened

_MOST_BARS = 100


def explained_variance(pca: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each component's share of the variance, and their running total.

    Parameters
    ----------
    pca : PCA
        Fitted; this library's or scikit-learn's.
    ax : matplotlib Axes, optional
        By default, those of a new pyplot figure.

    Returns
    -------
    matplotlib Axes
    """
    shares = fitted(pca, "explained_variance_ratio_", "PCA")
    ax, numbers = axes_or_new(ax), np.arange(1, len(shares) + 1)
    total = f"running total, to {shares.sum():.1%}"
    marker = "o" if len(shares) <= _MOST_BARS / 2 else ""
    ax.plot(numbers, np.cumsum(shares), color=ACCENT, marker=marker, markersize=4, label=total)
    if len(shares) <= _MOST_BARS:
        ax.bar(numbers, shares, color=MAIN, label="each component")
    else:
        ax.stairs(shares, np.r_[0, numbers] + 0.5, fill=True, color=MAIN, label="each component")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel="component", ylabel="share of the variance")
    ax.set(xlim=(0.4, len(shares) + 0.6), ylim=(0, 1.03))
    ax.grid(axis="y", alpha=0.3)
    ax.legend(loc="best")
    return ax


def loadings(
    pca: Any,
    feature_names: Sequence[Any] | None = None,
    *,
    max_components: int = 8,
    max_features: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """Draw the weight of each column in each of the first components, from `components_`.

    Parameters
    ----------
    pca : PCA
        Fitted; this library's or scikit-learn's.
    feature_names : sequence, optional
        By default, the names of the columns that it was fitted on.
    max_components : int, default=8
    max_features : int, default=20
        Of more columns, those with the largest weight in any shown component are kept.
    ax : matplotlib Axes, optional
        By default, those of a new pyplot figure.

    Returns
    -------
    matplotlib Axes
    """
    rules = dict.fromkeys(("max_components", "max_features"), (allow.integer(1),))
    allow.check_parameters("loadings", locals(), rules)
    shares = fitted(pca, "explained_variance_ratio_", "PCA")[:max_components]
    weights = fitted(pca, "components_", "PCA")[:max_components].T
    if feature_names is None:
        feature_names = getattr(pca, "feature_names_in_", [f"x{i}" for i in range(len(weights))])
    if len(names := list(feature_names)) != len(weights):
        raise ValueError(f"feature_names has {len(names)} names for {len(weights)} columns.")
    kept = np.sort(np.argsort(-abs(weights).max(axis=1), kind="stable")[:max_features])
    ax, shown, limit = axes_or_new(ax), weights[kept], abs(weights).max()

    ax.imshow(shown, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto", interpolation="nearest")
    for (row, column), weight in np.ndenumerate(shown):
        ink = "white" if abs(weight) > 0.6 * limit else "black"
        ax.text(column, row, f"{weight:z.2f}", ha="center", va="center", color=ink, size="small")
    ax.set_xticks(range(len(shares)), [f"{i}\n{share:.0%}" for i, share in enumerate(shares, 1)])
    ax.set_yticks(range(len(kept)), [shortened(names[i]) for i in kept], **AS_TYPED)
    ax.set_xlabel("component, and its share of the variance")
    if len(kept) < len(weights):
        ax.set_ylabel(f"the {len(kept)} heaviest of {len(weights):,} columns")
    ax.tick_params(length=0)
    ax.grid(False)
    return ax
