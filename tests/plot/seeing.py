"""Reading a finished picture."""

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg


def pixels_at(ax, places):
    """The rendered RGB colours at these data coordinates."""
    canvas = FigureCanvasAgg(ax.figure)
    canvas.draw()
    x, y = ax.transData.transform(places).astype(int).T
    return np.asarray(canvas.buffer_rgba())[::-1][y, x, :3] / 255


def legend_of(ax):
    legend = ax.get_legend()
    pairs = zip(legend.get_texts(), legend.legend_handles, strict=True)
    return {text.get_text(): np.asarray(handle.get_color()) for text, handle in pairs}


def texts(labels):
    return [label.get_text() for label in labels]
