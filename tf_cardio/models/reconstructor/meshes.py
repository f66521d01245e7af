"""Meshes of one topology for every frame and heart.

The wall and the RV each lie between two sheets that meet at an edge. Both sheets have their
vertices on the same rays, so they can't cross. The rays lie along meridians, which run from a
middle out to that edge, and at equal shares of each meridian's length.
"""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from tf_cardio.imaging import rays
from tf_cardio.io.mesh import Mesh
from tf_cardio.models.reconstructor.ventricle import Ventricle

MERIDIANS = 64
WALL_RINGS, VALVE_RINGS, RV_RINGS = 36, 8, 18
# Surfaces that would touch are kept this far apart.
_CAVITY_GAP_MM, _RV_GAP_MM = 0.01, 0.3
_THINNEST_MM = 0.3
# The sheets close in on one another over this share of a meridian.
_EDGE_SHARE = 0.02
_ALONG = np.linspace(0, 1, 161)[:, None]
_AROUND = np.arange(MERIDIANS) * 2 * np.pi / MERIDIANS
# Columns: where meridian 0 heads, a quarter turn on, and the middle.
_ABOUT_APEX = np.diag([1.0, -1, -1])
# Where on each of its triangles the RV is held clear of the LV.
_PROBES = np.array([(a, b, 3 - a - b) for a in range(4) for b in range(4 - a)]) / 3

# From directions (3, ...) to the (2, ...) distances of the inner and the outer sheet.
Sheets = Callable[[np.ndarray], np.ndarray]


def meshes_of(ventricle: Ventricle) -> dict[str, Mesh]:
    """The closed surfaces `myocardium`, `cavity` and, if there is an RV, `rv_cavity`."""
    radii = ventricle.posterior.radii

    def wall(directions: np.ndarray) -> np.ndarray:
        return _read(radii, directions)

    def placed(points: np.ndarray, faces: np.ndarray, has_wall: bool = True) -> Mesh:
        thickness = has_wall * _read(ventricle.thickness_mm[None], points.T)[0]
        return Mesh(ventricle.to_patient(points.T).T, faces, thickness.astype(np.float32))

    rim = _edge(_ABOUT_APEX, np.diff(radii, axis=0)[0], np.pi)
    angles, inner, outer = _rings(_ABOUT_APEX, rim, wall, WALL_RINGS, closes_at=0)
    shares = np.linspace(0, 1, VALVE_RINGS + 1)[1:, None]
    over_valves = _directions(_ABOUT_APEX, rim + shares * (np.pi - rim))
    towards = np.hstack([_directions(_ABOUT_APEX, angles), over_valves])
    lid = wall(over_valves)[0]
    cavity, hull = (towards * np.vstack([each, lid]) for each in (inner, outer))
    meshes = {
        "myocardium": placed(*_between(cavity[:, : WALL_RINGS + 1], hull[:, : WALL_RINGS + 1])),
        "cavity": placed(*_closed(cavity - _CAVITY_GAP_MM * towards)),
    }
    if ventricle.rv is not None:
        points, faces = _closed(hull)
        meshes["rv_cavity"] = placed(*_rv(ventricle.rv.maps, radii.max(0), points[faces]), False)
    return meshes


def _rv(maps: np.ndarray, lv_mm: np.ndarray, lv_triangles: np.ndarray) -> tuple[np.ndarray, ...]:
    near, far, rim = np.maximum(maps[0], lv_mm), maps[1], maps[2]
    inside = np.minimum(2 * rim, far - near)
    weights = np.sqrt(inside.clip(0, 20)) * rays.SOLID_ANGLE
    middle = (rays.DIRECTIONS * weights).sum((1, 2))
    across = np.cross(middle, [0, 0, 1])
    axes = np.column_stack([np.cross(across, middle), across, middle])
    axes /= np.linalg.norm(axes, axis=0)

    def sheets(directions: np.ndarray) -> np.ndarray:
        return _read(np.stack([near, far]), directions)

    edge = _edge(axes, inside, 0.6 * np.pi)
    angles, inner, outer = _rings(axes, edge, sheets, RV_RINGS, closes_at=0.5)
    towards = _directions(axes, angles)
    # A flat triangle would cut into the curved septum, even with its corners outside it.
    corners = _faces(RV_RINGS + 1, is_closed=False)
    probes = _PROBES @ _vertices(towards * inner, is_closed=False)[corners]
    distances = np.linalg.norm(probes, axis=2)
    reach = rays.reach_mm(lv_triangles, (probes / distances[..., None]).reshape(-1, 3), 12)
    highest = _read(ndimage.maximum_filter(lv_mm, 3, mode="wrap")[None], probes.T)[0].T
    reach = np.minimum(reach.reshape(distances.shape), highest + 1)
    growth = np.ones(corners.max() + 1)
    np.maximum.at(growth, corners, ((reach + _RV_GAP_MM) / distances).max(1, keepdims=True))
    moved = inner * np.vstack([np.full(MERIDIANS, growth[0]), growth[1:].reshape(-1, MERIDIANS)])
    outer = np.maximum(outer, moved + np.minimum(outer - inner, _THINNEST_MM))
    return _between(towards * moved, towards * outer)


def _read(maps: np.ndarray, directions: np.ndarray) -> np.ndarray:
    return rays.look_up(maps, *rays.spherical(directions)[1:])


def _directions(axes: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """(3, rings, MERIDIANS), at `angles` (rings, MERIDIANS) from the third of `axes`."""
    local = [np.sin(angles) * np.cos(_AROUND), np.sin(angles) * np.sin(_AROUND), np.cos(angles)]
    return np.tensordot(axes, local, 1)


def _edge(axes: np.ndarray, inside_mm: np.ndarray, furthest: float) -> np.ndarray:
    """(MERIDIANS,): the angle over which each stays where the map is positive."""
    angles = furthest * _ALONG * np.ones(MERIDIANS)
    share = (_read(inside_mm[None], _directions(axes, angles))[0] / _THINNEST_MM).clip(0, 1).mean(0)
    return furthest * ndimage.gaussian_filter1d(share, 0.6, mode="wrap").clip(0.01, 0.97)


def _rings(
    axes: np.ndarray, edge: np.ndarray, sheets: Sheets, count: int, closes_at: float
) -> np.ndarray:
    """(3, count + 1, MERIDIANS): each vertex's angle, and its distance on either sheet.

    Args:
        closes_at: Where the sheets meet at the edge, from 0 on the inner one to 1 on the outer.
    """
    along = np.sin(_ALONG * np.pi / 2)
    towards = _directions(axes, along * edge)
    inner, outer = sheets(towards)
    apart = np.maximum(outer - inner, _THINNEST_MM)
    lost = apart * (1 - np.sqrt(((1 - along) / _EDGE_SHARE).clip(0, 1)))
    both = np.stack([inner + closes_at * lost, inner + apart - (1 - closes_at) * lost])
    steps = np.linalg.norm(np.diff(towards[:, None] * both, axis=2, prepend=np.nan), axis=0)
    lengths = np.nan_to_num(steps).max(0).cumsum(0)
    shares = np.linspace(0, 1, count + 1)
    return np.array(
        [
            [np.interp(shares * at[-1], at, row) for at, row in zip(lengths.T, each.T, strict=True)]
            for each in (along * edge, *both)
        ]
    ).transpose(0, 2, 1)


def _between(inner: np.ndarray, outer: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Out along one sheet (3, rings, MERIDIANS) to their shared edge, and back along the other."""
    return _closed(np.hstack([outer, inner[:, -2::-1]]))


def _closed(rings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The vertices and faces of rings (3, n, MERIDIANS), whose first and last are each a point."""
    return _vertices(rings, is_closed=True), _faces(rings.shape[1], is_closed=True)


def _vertices(rings: np.ndarray, is_closed: bool) -> np.ndarray:
    points = rings.reshape(3, -1).T[MERIDIANS - 1 :]
    return points[: 1 - MERIDIANS] if is_closed else points


def _faces(rings: int, is_closed: bool) -> np.ndarray:
    index = np.arange(rings * MERIDIANS).reshape(rings, MERIDIANS) - (MERIDIANS - 1)
    index = index.clip(0, index[-1, 0] if is_closed else None)
    beside = np.roll(index, -1, axis=1)
    corners = [index[:-1], index[1:], beside[1:], index[:-1], beside[1:], beside[:-1]]
    faces = np.stack(corners, axis=-1).reshape(-1, 3)
    return faces[(faces != np.roll(faces, 1, axis=1)).all(1)]
