"""The components of a Gaussian mixture, in the plane of two columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse
from matplotlib.patheffects import withStroke

from gpu_unsup._core import parameters as allow
from gpu_unsup._core.errors import ParameterError
from gpu_unsup.plot._inputs import fitted
from gpu_unsup.plot._style import AS_TYPED, axes_or_new, colours, shortened

_SHARE = allow.Allowed("above 0 and below 1", lambda v: allow.real(0).holds(v) and 0 < v < 1)


def ellipses(
    mixture: Any,
    columns: Sequence[int | str] = (0, 1),
    *,
    coverage: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Draw each component's mean and an ellipse around it, in the colours that `clusters` uses.

    Parameters
    ----------
    mixture : GaussianMixture
        Fitted, with any `covariance_type`; this library's or scikit-learn's.
    columns : two positions or names, default=(0, 1)
        The columns across and up. The others are integrated out.
    coverage : float, default=0.95
        The share of a component's probability that lies inside its ellipse.
    ax : matplotlib Axes, optional
        By default, those of a new pyplot figure.

    Returns
    -------
    matplotlib Axes
    """
    allow.check_parameters("ellipses", locals(), {"coverage": (_SHARE,)})
    means = fitted(mixture, "means_", "GaussianMixture")
    names = list(getattr(mixture, "feature_names_in_", []))
    pair = _positions(columns, names, means.shape[1])
    variances, directions = np.linalg.eigh(_covariances(mixture, pair, len(means)))
    # In two dimensions, the squared Mahalanobis distance is exponential with mean 2.
    diameters = 2 * np.sqrt(-2 * np.log1p(-coverage) * np.maximum(variances, 0))
    angles = np.degrees(np.arctan2(directions[:, 1, 0], directions[:, 0, 0]))

    ax, centres, rgb = axes_or_new(ax), means[:, pair], colours(range(len(means)))
    halo = [withStroke(linewidth=3, foreground="white")]  # Shows over points of the same colour
    for centre, size, angle, colour in zip(centres, diameters, angles, rgb, strict=True):
        outline = Ellipse(tuple(centre), *size, angle=angle, fill=False, edgecolor=colour)
        outline.set(linewidth=1.5, path_effects=halo, zorder=2)
        ax.add_patch(outline)
    ax.scatter(centres[:, 0], centres[:, 1], 60, rgb, marker="X", edgecolors="black", zorder=3)
    if names:
        ax.set_xlabel(shortened(names[pair[0]]), **AS_TYPED)
        ax.set_ylabel(shortened(names[pair[1]]), **AS_TYPED)
    return ax


def _positions(columns: Any, names: list[str], width: int) -> list[int]:
    given = [] if np.ndim(columns) != 1 else list(columns)
    pair = [names.index(column) if column in names else column for column in given]
    is_known = all(allow.integer(0).holds(column) and column < width for column in pair)
    if not is_known or len(pair) != 2 or pair[0] == pair[1]:
        raise ParameterError(
            f"columns must be two different columns of the {width} that the mixture was fitted on, "
            f"by position{' or name' if names else ''}. Got {columns!r} instead."
        )
    return pair


def _covariances(mixture: Any, pair: list[int], n_components: int) -> np.ndarray:
    """Each component's 2 x 2 matrix."""
    stored = fitted(mixture, "covariances_", "GaussianMixture")
    if mixture.covariance_type == "spherical":
        return stored[:, None, None] * np.eye(2)
    if mixture.covariance_type == "diag":
        return stored[:, pair, None] * np.eye(2)
    return np.broadcast_to(stored[..., pair, :][..., pair], (n_components, 2, 2))
