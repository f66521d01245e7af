"""A heart of half ellipsoids, whose atria, valves and strains have closed forms.

In its own frame x points at the RV, y at the anterior wall and z at the base. The apex is fixed.
"""

import functools

import numpy as np
from scipy import special

from tf_cardio.imaging import plane
from tf_cardio.imaging.volume import Volume
from tf_cardio.phantom.scanner import VIEW_DEGREES
from tf_cardio.phantom.scans import generate_heart

BEAT = (0, 0.5, 1, 0.6, 0.3, 0.1)
ES = 2
LENGTH_MM, MAPSE_MM, TAPSE_MM = 85.0, 13.0, 21.0
TO_PATIENT = generate_heart(0, "healthy").to_patient
_X, _Y, _Z = np.eye(3)
_RIGHT = 55 * np.array([np.cos(np.radians(-25)), np.sin(np.radians(-25)), 0])


def lv_mm(contraction):
    """The cavity's radius at the valve, and its length."""
    return 28 - 7 * contraction, LENGTH_MM - MAPSE_MM * contraction


def la_mm(contraction):
    """Its semi-axes in the 4-chamber view, across that, and from the valve."""
    return 20 + 1 * contraction, 17 + 4 * contraction, 35 + MAPSE_MM * contraction


def ra_mm(contraction):
    return 18, 18, 30 + TAPSE_MM * contraction


def volume_ml(semi_axes_mm):
    return 2 / 3 * np.pi * np.prod(semi_axes_mm) / 1000


def endocardium_mm(contraction):
    radius, length = lv_mm(contraction)
    return 2 * length * special.ellipe(1 - (radius / length) ** 2)


def labels_at(contraction, points):
    def half_ellipsoid(centre, semi_axes, side):
        offsets = np.moveaxis(points, 0, -1) - centre
        turned = offsets @ np.transpose([_RIGHT / 55, np.cross(_Z, _RIGHT / 55), _Z])
        return (((turned / semi_axes) ** 2).sum(-1) < 1) & (side * offsets[..., 2] > 0)

    radius, length = lv_mm(contraction)
    mitral, tricuspid = -MAPSE_MM * contraction * _Z, _RIGHT - TAPSE_MM * contraction * _Z
    outer = radius + 8 + 3 * contraction
    labels = np.zeros(points.shape[1:], np.uint8)
    labels[half_ellipsoid(tricuspid, (18, 18, ra_mm(contraction)[2]), 1)] = 5
    labels[half_ellipsoid(tricuspid, (18, 30, 70 - TAPSE_MM * contraction), -1)] = 3
    # The RV proper, which lies along the septum.
    labels[half_ellipsoid(tricuspid[2] * _Z + 25 * _X, (22, 32, 65 + tricuspid[2]), -1)] = 3
    labels[half_ellipsoid(mitral, (outer, outer, length + 7), -1)] = 2
    labels[half_ellipsoid(mitral, (radius, radius, length), -1)] = 1
    labels[half_ellipsoid(mitral, la_mm(contraction), 1)] = 4
    return labels


def _cine(centres, axes, beat, pixel_mm, reach_mm):
    def cut(contraction, centre):
        labeller = functools.partial(labels_at, contraction)
        return plane.cut(labeller, centre, np.transpose(axes), pixel_mm, reach_mm)

    array = np.array([[cut(c, centre).labels for centre in centres] for c in beat])
    return Volume(array.transpose(2, 3, 1, 0), TO_PATIENT @ cut(0, centres[0]).as_volume(10).affine)


@functools.cache
def stack(beat=BEAT):
    """Slices 10 mm apart, without the atria."""
    centres = [15 * _X + z * _Z for z in range(-105, 25, 10)]
    labels = _cine(centres, [_X, _Y], beat, 1.5, (70, 60))
    return labels.with_array(labels.array * (labels.array < 4))


@functools.cache
def view(name, beat=BEAT, pixel_mm=1.5, turn_degrees=35):
    """Turned within its plane, as a scanner's is."""
    angle, turn = np.radians([65 if name == "2ch" else VIEW_DEGREES[name], turn_degrees])
    across = np.cos(angle) * _X + np.sin(angle) * _Y
    axes = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]]) @ [across, _Z]
    return _cine([10.3 * across - 25.2 * _Z], axes, beat, pixel_mm, (95, 95))
