"""What the plots share in looks: axes, colours and the users' own text."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import hsv_to_rgb, to_rgba_array

from gpu_unsup._core.errors import ParameterError

NOISE = "#b4b4b4"
GUIDE = "#555555"  # Lines that are no cluster's
MAIN = "tab:blue"
ACCENT = "tab:orange"
AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}  # "$5 to $9" is no formula.

_FIRST_COLOURS = to_rgba_array(
    [f"tab:{name}" for name in ("blue", "orange", "green", "red", "purple", "brown", "pink")]
    + ["tab:olive", "tab:cyan", "#1b2a6b", "#f2c200", "#00695c", "#b0127a", "#8fd16a"]
    + ["#9dbcf5", "#ff9d8a", "#5b1a8f", "#5c6b12", "#6fe0c0", "#7a1020"]
)[:, :3]
# Irrational steps in hue, saturation and value never repeat, and keep consecutive colours apart.
_STEPS = np.array([0.618034, 0.414214, 0.732051])
_LONGEST_NAME = 28


def colours(indices: Any) -> np.ndarray:
    """RGB rows for clusters. A colour depends on its index alone, and is never grey."""
    indices = np.asarray(indices)
    rgb = hsv_to_rgb([0, 0.5, 0.55] + [1, 0.45, 0.4] * (indices[:, None] * _STEPS % 1))
    is_early = indices < len(_FIRST_COLOURS)
    rgb[is_early] = _FIRST_COLOURS[indices[is_early]]
    return rgb


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot  # Only here: servers draw on a Figure without it.

        return pyplot.subplots(layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise ParameterError(f"ax must be one matplotlib Axes, or None. Got {type(ax).__name__}.")
    return ax


def shortened(name: Any) -> str:
    """One line that leaves room for the plot. Names often differ only at their ends."""
    text, half = " ".join(str(name).split()), _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[:half]}…{text[1 - half :]}"
