"""The hearts that the reconstructor learns from, and new ones made of their parts.

Only 3D label maps show a true base and outflow tracts, and there are few. Stacks show disease, but
end flat. So most training hearts have the body of one case and the base of another.
"""

import numpy as np
from scipy import ndimage

from tf_cardio.datasets import shapes
from tf_cardio.datasets.cache import Arrays, Prepared
from tf_cardio.datasets.case import Case
from tf_cardio.imaging import rays
from tf_cardio.imaging.axes import slices_last
from tf_cardio.imaging.pose import cavity_pose
from tf_cardio.models.reconstructor import rv_rays
from tf_cardio.models.reconstructor.varied_heart import Shape

WHOLE, LV_ALONE, STACK, DRAWN = range(4)
# How often a heart's body is of each of those kinds, and how often it then gets a true base.
SHARES = (0.3, 0.17, 0.47, 0.06)
GRAFT_SHARES = (0.6, 0.5, 0.6, 0.0)
# Stored lengths are multiples of these, so that they compress well.
_STEP_MM, _RV_STEP_MM = 1 / 32, 1 / 4


def prepare_heart(case: Case) -> dict[str, np.ndarray]:
    """`radii` and `rv`, float16 maps on the rays with x toward the RV, and `is_stack`."""
    is_stack = slices_last(case.read_labels()).spacing_mm[2] > shapes.THICK_SLICE_MM
    labels = shapes.fine_labels(case)
    pose = cavity_pose(labels)
    # A stack's RV comes in steps, a slice high.
    rv = rv_rays.maps_of(labels, pose, 3.5 if is_stack else 1)
    return {
        "radii": (np.rint(rays.radii_of(labels, pose) / _STEP_MM) * _STEP_MM).astype(np.float16),
        "rv": (np.rint(rv / _RV_STEP_MM) * _RV_STEP_MM).astype(np.float16),
        "is_stack": np.array([is_stack]),
    }


class ShapePool:
    def __init__(self, data: Prepared) -> None:
        self._data = data
        kinds = np.array([_kind(case, data[index]) for index, case in enumerate(data.cases)])
        self._kinds = [np.flatnonzero(kinds == kind) for kind in range(len(SHARES))]
        self._with_rv = np.flatnonzero([data[i]["rv"][2].max() > 0 for i in range(len(data))])

    def draw(self, rng: np.random.Generator) -> Shape:
        shares = np.multiply(SHARES, [len(cases) > 0 for cases in self._kinds])
        kind, whole = rng.choice(len(SHARES), p=shares / shares.sum()), self._kinds[WHOLE]
        body = self._one_of(self._kinds[kind], rng)
        if len(whole) and rng.random() < GRAFT_SHARES[kind]:
            return _grafted(body, self._one_of(whole, rng), rng)
        if body.rv[2].max() < 0 and len(self._with_rv):
            return body._replace(rv=self._one_of(whole if len(whole) else self._with_rv, rng).rv)
        return body

    def _one_of(self, indices: np.ndarray, rng: np.random.Generator) -> Shape:
        arrays = self._data[int(rng.choice(indices))]
        radii, rv = (arrays[name].astype(np.float32) for name in ("radii", "rv"))
        return Shape.of(radii, rv, arrays["is_stack"][0])


def _kind(case: Case, arrays: Arrays) -> int:
    if case.is_drawn:
        return DRAWN
    return STACK if arrays["is_stack"][0] else WHOLE if arrays["rv"][2].max() > 0 else LV_ALONE


def _grafted(body: Shape, donor: Shape, rng: np.random.Generator) -> Shape:
    """`body` with the base of `donor`, scaled to meet it, and an RV between theirs."""
    seam = int(rng.uniform(0.36, 0.5) * rays.ROWS)
    own, given = (np.stack([s.radii[0], s.radii[1] - s.radii[0]]) for s in (body, donor))
    ends = (
        np.maximum(each[:, seam - 3 : seam + 4].mean(1, keepdims=True), 2) for each in (own, given)
    )
    ratio = ndimage.gaussian_filter1d(np.divide(*ends), 2, mode="wrap")
    rows = np.arange(rays.ROWS, dtype=np.float32)[:, None]
    # All columns meet at the pole, where the length is what matters.
    at_pole = np.stack([own[0, -8:].mean() / given[0, -8:].mean(), ratio[1].mean()])[:, None, None]
    given = given * (
        at_pole + (ratio - at_pole) * np.sin(np.minimum(rows / seam, 1) * np.pi / 2) ** 3
    )
    share = (0.5 + (rows - seam) / 12).clip(0, 1)
    radii = np.cumsum(share * own + (1 - share) * given, axis=0)
    # A stack's RV has no outflow tract, so it counts for less near the base.
    rv_share = rng.uniform(0, 1) * (body.rv[2].max() > 0) * (1 - body.is_flat * (1 - share) * 0.7)
    rv = rv_share * body.rv + (1 - rv_share) * at_pole[0] * donor.rv
    return Shape(radii, rv.astype(np.float32), False)
