"""Where a curve bends."""

import numpy as np


def knee(x: np.ndarray, y: np.ndarray) -> int | None:
    """The place that lies farthest below the straight line between the ends, if any does."""
    if len(x) < 3 or not np.isfinite(y).all():
        return None
    sag = np.interp(x, x[[0, -1]], y[[0, -1]]) - y
    return int(sag.argmax()) if sag.max() > 0 else None
