"""Label stacks whose sizes have closed forms, and a stand-in for the model."""

import numpy as np

from tf_cardio.imaging.volume import Volume

PIXEL_MM, SLICE_MM, WALL_MM = 1.25, 10.0, 8.0
# From above the base to below the apex.
CAVITY_RADII_MM = (0, 25, 26, 25, 24, 22, 19, 14, 7, 0)
RV_MM = (20, 40)
AFFINE = np.diag([PIXEL_MM, PIXEL_MM, SLICE_MM, 1])


def ventricles(scales=(1.0, 0.6), radii_mm=CAVITY_RADII_MM, wall_mm=lambda x, y: WALL_MM):
    """(x, y, slices, frames) discs in rings. Frame f has `scales[f]` times the cavities' radii.

    The wall keeps its area. The RV is a rectangle at low x, which moves to low y towards the apex.
    """
    x, y = (np.mgrid[:112, :96] - np.array([70.3, 48.1])[:, None, None]) * PIXEL_MM
    distance = np.hypot(x, y)
    labels = np.zeros((*x.shape, len(radii_mm), len(scales)), np.uint8)
    for (index, frame), _ in np.ndenumerate(labels[0, 0]):
        if radius := radii_mm[index]:
            plane, scale = labels[:, :, index, frame], scales[frame]
            outer = np.sqrt((radius + wall_mm(x, y)) ** 2 - radius**2 * (1 - scale**2))
            across = np.abs(y + index - len(radii_mm) / 2)
            plane[(x < -45) & (x > -45 - RV_MM[0] * scale) & (across < RV_MM[1] / 2)] = 3
            plane[distance < outer] = 2
            plane[distance < radius * scale] = 1
    return Volume(labels, AFFINE)


def cavity_ml(scale=1.0):
    return sum(np.pi * (radius * scale) ** 2 for radius in CAVITY_RADII_MM) * SLICE_MM / 1000


def mass_g():
    rings = [np.pi * ((r + WALL_MM) ** 2 - r**2) for r in CAVITY_RADII_MM if r]
    return sum(rings) * SLICE_MM / 1000 * 1.05


def as_scan(labels):
    """An image that `Thresholder` turns back into `labels`."""
    return labels.with_array(labels.array.astype(np.float32) * 100)


def threshold_view(view, stack_labels=None):
    return view.with_array(np.rint(view.array / 100).astype(np.uint8))


class Thresholder:
    def __init__(self, finds_rv=True, confidence=0.95):
        self.finds_rv, self.confidence, self.calls = finds_rv, confidence, 0

    def __call__(self, stack):
        self.calls += 1
        labels = np.rint(stack.array / 100).astype(np.uint8) % (4 if self.finds_rv else 3)
        return labels, np.where(labels.any(axis=(0, 1)), self.confidence, np.nan), None
