"""Meshes of one topology for every frame and heart.

The wall and the RV each lie between two sheets that meet at an edge. Both sheets have their
vertices on the same rays, so they can't cross. The rays lie along meridians, which run from a
middle out to that edge, and at equal shares of each meridian's length.
"""

import itertools
from collections.abc import Callable

import numpy as np
from scipy import ndimage, spatial

from tf_cardio.imaging import rays
from tf_cardio.io.mesh import Mesh
from tf_cardio.models.reconstructor.ventricle import Ventricle

MERIDIANS = 64
WALL_RINGS, VALVE_RINGS, RV_RINGS = 36, 8, 18
# Surfaces that would touch are kept apart by this share of their distance from the origin.
_GAP_SHARE = 0.001
_THINNEST_MM = 0.3
# The sheets close in on one another over this share of a meridian.
_EDGE_SHARE = 0.02
_ALONG = np.linspace(0, 1, 161)[:, None]
_AROUND = np.arange(MERIDIANS) * 2 * np.pi / MERIDIANS
# Columns: where meridian 0 heads, a quarter turn on, and the middle.
_ABOUT_APEX = np.diag([1.0, -1, -1])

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
        "cavity": placed(*_sheet(cavity * (1 - _GAP_SHARE), is_closed=True)),
    }
    if ventricle.rv is not None:
        points, faces = _sheet(hull, is_closed=True)
        points, faces = _rv(ventricle.rv.maps, radii.max(0), points[faces])
        meshes["rv_cavity"] = placed(points, faces, has_wall=False)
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
    growth = _clearing(*_sheet(towards * inner), lv_triangles)
    moved = inner * np.vstack([np.full(MERIDIANS, growth[0]), growth[1:].reshape(-1, MERIDIANS)])
    outer = np.maximum(outer, moved + np.minimum(outer - inner, _THINNEST_MM))
    return _between(towards * moved, towards * outer)


def _clearing(points: np.ndarray, faces: np.ndarray, obstacles: np.ndarray) -> np.ndarray:
    """The factor on each vertex that lifts a sheet's faces over the triangles `obstacles`.

    A flat face would cut into the curved septum, even with its corners outside it. Seen from the
    origin, two triangles are nearest at a corner of one, or where their edges cross.
    """
    own = points[faces]
    a, b = _neighbours(own, obstacles)
    # The obstacle's corners as sums of the face's. Positive weights lie behind or before the face.
    theirs = obstacles[b] @ np.linalg.inv(own)[a]
    is_apart = (theirs < 0).all(1).any(1)
    a, theirs = a[~is_apart], theirs[~is_apart]
    step = np.roll(theirs, 1, axis=1) - theirs
    with np.errstate(all="ignore"):
        crossings = theirs[:, :, None] + (-theirs / step).clip(0, 1)[..., None] * step[:, :, None]
        under = np.linalg.inv(theirs)
        at_corners = np.where((under > -1e-9).all(2), 1 / under.sum(2), 0)
    weights = np.hstack([theirs, crossings.reshape(-1, 9, 3)])
    elsewhere = np.where((weights > -1e-9).all(2), weights.sum(2), 0)
    growth = np.ones(len(points))
    needed = np.maximum(at_corners.max(1), elsewhere.max(1)) * (1 + _GAP_SHARE)
    np.maximum.at(growth, faces[a], needed[:, None])
    return growth


def _neighbours(faces: np.ndarray, obstacles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Indices into both (n, 3, 3), of the pairs in which the obstacle may rise above the face."""

    def cones(triangles: np.ndarray) -> tuple[np.ndarray, ...]:
        """Each one's direction, the chord to its furthest corner, and its range of distances."""
        distances = np.linalg.norm(triangles, axis=2)
        corners = triangles / distances[..., None]
        middles = corners.sum(1) / np.linalg.norm(corners.sum(1), axis=1, keepdims=True)
        chords = np.linalg.norm(corners - middles[:, None], axis=2).max(1)
        return middles, chords, (triangles * middles[:, None]).sum(2).min(1), distances.max(1)

    (here, own_chords, lowest, _), (there, chords, _, highest) = cones(faces), cones(obstacles)
    found = spatial.KDTree(there).query_ball_point(
        here, own_chords + chords.max(), return_sorted=False
    )
    a = np.repeat(np.arange(len(faces)), list(map(len, found)))
    b = np.fromiter(itertools.chain.from_iterable(found), np.intp, len(a))
    is_near = np.linalg.norm(here[a] - there[b], axis=1) < own_chords[a] + chords[b]
    is_near &= highest[b] * (1 + _GAP_SHARE) > lowest[a]
    return a[is_near], b[is_near]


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
    """The vertices and faces around two sheets (3, rings, MERIDIANS), the outer one's first."""
    (inside, faces), outside = _sheet(inner), _sheet(outer)[0]
    own = len(inside) - MERIDIANS
    mirrored = np.where(faces < own, faces + len(outside), faces)[:, ::-1]
    return np.vstack([outside, inside[:own]]), np.vstack([faces, mirrored])


def _sheet(rings: np.ndarray, is_closed: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Of rings (3, n, MERIDIANS). The first is one point, and so is the last if `is_closed`."""
    index = np.arange(rings[0].size).reshape(-1, MERIDIANS) - (MERIDIANS - 1)
    index = index.clip(0, index[-1, 0] if is_closed else None)
    beside = np.roll(index, -1, axis=1)
    corners = [index[:-1], index[1:], beside[1:], index[:-1], beside[1:], beside[:-1]]
    faces = np.stack(corners, axis=-1).reshape(-1, 3)
    points = rings.reshape(3, -1).T[MERIDIANS - 1 :][: index.max() + 1]
    return points, faces[(faces != np.roll(faces, 1, axis=1)).all(1)]
