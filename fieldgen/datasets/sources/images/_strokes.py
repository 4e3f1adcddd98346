"""Draw QuickDraw's strokes at any size, in the manner of its own 28×28 bitmaps.

A drawing is scaled to 255 units, centred on a canvas of 304, drawn 16 wide, and averaged down.
"""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

_EXTENT, _CANVAS, _PEN = 255, 304, 16


def draw(strokes: Sequence[Sequence[Sequence[float]]], size: int) -> np.ndarray:
    """A picture (y, x) with ink 255 on 0, and row 0 at the top. A stroke is [xs, ys] or [xs, ys, times]."""
    lines = [np.array(stroke[:2], float).T for stroke in strokes]
    points = np.concatenate(lines)
    if points.ndim != 2 or points.shape[1] != 2 or not np.isfinite(points).all():
        raise ValueError("a stroke is not two lists of numbers")
    low, high = points.min(0), points.max(0)
    factor = max(2, math.ceil(_CANVAS / size))
    side = factor * size
    unit = side / _CANVAS
    scale, radius = unit * _EXTENT / max((high - low).max(), 1), unit * _PEN / 2
    canvas = Image.new("L", (side, side))
    pen = ImageDraw.Draw(canvas)
    for line in lines:
        path = (line - (low + high) / 2) * scale + side / 2
        pen.line(path.ravel().tolist(), 255, round(2 * radius))
        for x, y in path:
            pen.ellipse((x - radius, y - radius, x + radius - 1, y + radius - 1), 255)
    return np.asarray(canvas.reduce(factor))
