import nibabel as nib
import numpy as np
import pytest

from tf_cardio.imaging.axes import base_to_apex, slice_axis, slices_last
from tf_cardio.imaging.volume import Volume


def test_the_wider_end_is_the_base_however_many_slices_are_empty():
    areas = np.array([0, 0, 0, 0, 0, 9, 10, 7, 3, 0])
    assert list(base_to_apex(areas)) == list(range(10))
    assert list(base_to_apex(areas[::-1])) == list(range(10))[::-1]
    assert list(base_to_apex(np.zeros(3))) == [0, 1, 2]


def test_the_patients_axes_decide_only_where_neither_end_is_wider():
    to_apex_mm = np.array([-6.0, 6, -5])
    cut_at_valves = np.array([1.0, 5, 8, 9, 9, 8, 6, 2])
    assert base_to_apex(cut_at_valves, to_apex_mm)[0] == 0
    assert base_to_apex(cut_at_valves[::-1], -to_apex_mm)[0] == 7
    # In dextrocardia the apex points the other way.
    assert base_to_apex(np.array([9.0, 9, 8, 7, 6, 4, 2, 1]), -to_apex_mm)[0] == 0


@pytest.mark.parametrize(
    ("shape", "spacing_mm", "axis"),
    [
        ((40, 10, 40), (1, 1, 8), 2),
        ((40, 10, 40), (1, 1, 1), 1),
        ((40, 1, 40), (1, 1, 8), 1),
        ((40, 40, 40), (1, 1, 1), 0),
    ],
    ids=["thick_before_few", "few", "single_before_thick", "towards_the_apex"],
)
def test_slice_axis(shape, spacing_mm, axis):
    assert slice_axis(Volume(np.zeros(shape), np.diag([*spacing_mm, 1.0]))) == axis


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_turning_the_slices_last_moves_no_voxel_in_space(axis):
    array, spacing_mm = np.zeros((7, 8, 9, 2)), np.roll([8.0, 1.0, 1.2], axis)
    array[1, 2, 3, 1] = 1
    turned = slices_last(Volume(array, np.diag([*spacing_mm, 1])))
    ((*voxel, frame),) = np.argwhere(turned.array)
    assert (turned.spacing_mm[2], frame) == (8, 1)
    np.testing.assert_allclose(
        nib.affines.apply_affine(turned.affine, voxel), spacing_mm * (1, 2, 3)
    )
