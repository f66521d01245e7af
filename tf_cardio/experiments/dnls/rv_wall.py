"""An RV wall derived from the RV's cavity. The paper's patients have one, and no public set has."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np
from scipy import ndimage

from tf_cardio.datasets.case import Case
from tf_cardio.imaging.labels import BACKGROUND, RV_CAVITY, RV_WALL
from tf_cardio.imaging.volume import Volume

# Three of the paper's pixels.
THICKNESS_MM = 4.5


def with_rv_wall(labels: Volume) -> Volume:
    """A stack (x, y, slices), with the background beside the RV as wall, unless it has one."""
    if (labels.array == RV_WALL).any():
        return labels
    walled, pixel_mm = labels.array.copy(), labels.spacing_mm[:2]
    # Distances start at the centres of the cavity's pixels, a little inside its outline.
    reach_mm = THICKNESS_MM + pixel_mm.mean() / 3
    for one in np.moveaxis(walled, 2, 0):
        if (one == RV_CAVITY).any():
            is_near = ndimage.distance_transform_edt(one != RV_CAVITY, pixel_mm) <= reach_mm
            one[is_near & (one == BACKGROUND)] = RV_WALL
    return labels.with_array(walled)


def cases_for(problem: str, cases: Sequence[Case]) -> list[Case]:
    """`cases`, with the truth that --regions asks for."""
    if problem != "derived_rv_wall":
        return list(cases)
    return [
        dataclasses.replace(
            case,
            identity=f"{case.identity} with an RV wall of {THICKNESS_MM} mm",
            read_scan=case.read_scan and functools.partial(_read_walled, case.read_scan),
        )
        for case in cases
    ]


def _read_walled(read_scan: Callable[[], tuple[Volume, Volume]]) -> tuple[Volume, Volume]:
    image, labels = read_scan()
    return image, with_rv_wall(labels)
