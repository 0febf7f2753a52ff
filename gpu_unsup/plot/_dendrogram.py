"""The top of a tree of merges."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_hex
from scipy.cluster import hierarchy

from gpu_unsup._core import parameters as allow
from gpu_unsup.plot._inputs import fitted, host_floats, refuse_rows
from gpu_unsup.plot._style import AS_TYPED, GUIDE, MAIN, axes_or_new, colours, shortened

_LEAF_SPACING = 10  # SciPy's
_MOST_LEAVES = 500  # SciPy recurses once for each level.
_MOST_NAMES = 60


def dendrogram(
    tree: Any,
    row_names: Sequence[Any] | None = None,
    *,
    max_leaves: int = 30,
    ax: Axes | None = None,
) -> Axes:
    """Draw the last merges of a hierarchy, however many rows it has.

    Parameters
    ----------
    tree : AgglomerativeClustering, or array of shape (n_samples - 1, 4)
        A fitted model, whose clusters get their colours and whose cut is marked; or a matrix from
        `linkage`, from SciPy or from HDBSCAN's `single_linkage_tree_`.
    row_names : sequence of length n_samples, optional
        For leaves that are single rows. By default, their numbers.
    max_leaves : int, default=30
        From 2 to 500. A leaf that stands for several rows shows their count in brackets.
    ax : matplotlib Axes, optional
        By default, those of a new pyplot figure.

    Returns
    -------
    matplotlib Axes
    """
    few = allow.Allowed(
        f"an integer from 2 to {_MOST_LEAVES}",
        lambda value: allow.integer(2).holds(value) and value <= _MOST_LEAVES,
    )
    allow.check_parameters("dendrogram", locals(), {"max_leaves": (few,)})
    is_model = hasattr(tree, "fit")
    merges = _checked(
        fitted(tree, "linkage_matrix_", "gpu_unsup.AgglomerativeClustering") if is_model else tree
    )
    n_rows = len(merges) + 1
    names = range(n_rows) if row_names is None else list(row_names)
    if len(names) != n_rows:
        raise ValueError(f"row_names has {len(names):,} names for {n_rows:,} rows.")
    labels = host_floats(tree.labels_).astype(int) if is_model else None

    def colour_of(node: int) -> str:
        if labels is None:
            return MAIN
        if node >= 2 * n_rows - tree.n_clusters_:
            return GUIDE
        return to_hex(colours([labels[_a_row_under(node, merges)]])[0])

    def name_of(node: int) -> str:
        return shortened(names[node]) if node < n_rows else f"({merges[node - n_rows, 3]:,.0f})"

    shape = hierarchy.dendrogram(
        merges, max_leaves, "lastp", no_plot=True, link_color_func=colour_of
    )
    ax, leaves = axes_or_new(ax), shape["leaves"]
    links = list(np.dstack([shape["icoord"], shape["dcoord"]]))
    ax.add_collection(LineCollection(links, colors=shape["color_list"]))
    if is_model and 1 < tree.n_clusters_ < n_rows:
        cut = merges[n_rows - tree.n_clusters_ - 1 :][:2, 2].mean()
        ax.axhline(cut, color=GUIDE, linestyle="--", linewidth=0.8)

    named = leaves if len(leaves) <= _MOST_NAMES else []
    places = _LEAF_SPACING * (np.arange(len(named)) + 0.5)
    ax.set_xticks(places, list(map(name_of, named)), rotation=90, size="small", **AS_TYPED)
    ax.set(xlim=(0, _LEAF_SPACING * len(leaves)), ylim=(0, 1.05 * merges[:, 2].max() or 1))
    ax.set(xlabel="row" if len(leaves) == n_rows else "row, or (number of rows)", ylabel="height")
    return ax


def _checked(matrix: Any) -> np.ndarray:
    merges = host_floats(matrix)
    if not hierarchy.is_valid_linkage(merges):
        raise ValueError(
            f"tree, of shape {merges.shape}, is not a linkage matrix. Give linkage(X, 'ward'), or "
            "a fitted AgglomerativeClustering."
        )
    remedy = "Drop the rows of X that hold NaN or infinity, and fit again."
    refuse_rows(~np.isfinite(merges[:, 2]), "tree", "a height that is not finite", remedy)
    return merges


def _a_row_under(node: int, merges: np.ndarray) -> int:
    """Taking the smaller side reaches a row in log2(n) steps, even in one long chain."""
    n_rows = len(merges) + 1
    while node >= n_rows:
        children = merges[node - n_rows, :2].astype(int)
        node = min(children, key=lambda child: 1 if child < n_rows else merges[child - n_rows, 3])
    return node
