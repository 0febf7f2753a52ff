"""Very many points as one image. A marker for each would take ten seconds a million."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from scipy import ndimage

_DOT = 1.3  # Width in typographic points
_FAINTEST = 0.5  # Opacity of a point that lies alone


class Dust(Artist):
    """Later points lie on top, and crowded spots are more opaque.

    The image is made at each draw, so it stays sharp under zooming and at any resolution.
    """

    zorder = 1  # As a scatter's

    def __init__(self, points: np.ndarray, codes: np.ndarray, palette: np.ndarray) -> None:
        super().__init__()
        self._points, self._codes = points, codes
        self._palette = np.round(255 * palette).astype(np.uint8)
        self.set_in_layout(False)

    def draw(self, renderer: RendererBase) -> None:
        if not self.get_visible() or self.axes is None:
            return
        box, zoom = self.axes.bbox, renderer.get_image_magnification()
        corner = np.round(box.min)
        width, height = np.maximum(zoom * (box.max - corner), 1).astype(int)
        x, y = ((self.get_transform().transform(self._points) - corner) * zoom).T
        shown = np.flatnonzero((x >= 0) & (x < width) & (y >= 0) & (y < height))
        pixels = y[shown].astype(np.intp) * width + x[shown].astype(np.intp)
        dot = max(1, round(zoom * _DOT * self.axes.figure.dpi / 72))

        top = np.full(height * width, -1)
        np.maximum.at(top, pixels, shown)
        top = ndimage.maximum_filter(top.reshape(height, width), dot)
        counts = np.bincount(pixels, minlength=height * width).reshape(height, width)
        crowding = np.log(np.maximum(ndimage.uniform_filter(counts * float(dot**2), dot), 1))
        is_inked = top >= 0
        # One pile of equal points must not make all the rest faint.
        full = np.quantile(crowding[is_inked], 0.9) if is_inked.any() else 0
        opacity = np.interp(crowding, [0, full], [_FAINTEST, 1])

        alpha = (255 * opacity * is_inked).astype(np.uint8)
        # PDF viewers blend in the colour of clear pixels, so those take their neighbours'.
        top = np.where(is_inked, top, ndimage.maximum_filter(top, 3))
        image = np.dstack([self._palette[self._codes[top]], alpha])
        context = renderer.new_gc()
        context.set_clip_rectangle(box)
        renderer.draw_image(context, corner[0], corner[1], image)
        context.restore()
        self.stale = False
