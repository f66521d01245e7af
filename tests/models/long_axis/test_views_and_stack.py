"""Naming views, their agreement with the stack, and its base, on a heart of known shape."""

import known_motion
import numpy as np
import pytest
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation

from tf_cardio.imaging.volume import Volume
from tf_cardio.models.long_axis import agreement, anatomy, base, naming, valves
from tf_cardio.models.long_axis.stack_axis import stack_axis

BEAT = (0, 1)


@pytest.fixture
def stack():
    labels = known_motion.stack(BEAT)
    return labels.with_array(labels.array.copy())


def view(name):
    return known_motion.view(name, BEAT)


def moved(volume, degrees=(0, 0, 0), shift_mm=(0, 0, 0)):
    """About and along the heart's own axes."""
    change = from_matvec(Rotation.from_euler("xyz", degrees, True).as_matrix(), shift_mm)
    pose = known_motion.TO_PATIENT
    return Volume(volume.array, pose @ change @ np.linalg.inv(pose) @ volume.affine)


def plane(degrees, aside_mm=0):
    """A blank one along the LV's axis, turned from the RV toward the anterior wall."""
    upright = np.array([[2, 0, 0, -100], [0, 0, 8, aside_mm], [0, 2, 0, -120], [0, 0, 0, 1]])
    blank = Volume(np.zeros((100, 100, 1, 1)), known_motion.TO_PATIENT @ upright)
    return moved(blank, (0, 0, degrees))


@pytest.mark.parametrize("slices", [slice(None), slice(None, None, -1), slice(0, None, 2)])
def test_views_are_named_by_their_turn_whatever_the_order_and_gap_of_the_slices(stack, slices):
    start, _, step = slices.indices(stack.array.shape[2])
    affine = stack.affine @ from_matvec(np.diag([1, 1, step]), (0, 0, start))
    planes = [plane(85), plane(-20, aside_mm=35), plane(35), plane(160)]
    named = naming.name_views(planes, Volume(stack.array[:, :, slices], affine))
    assert named == {"2ch": 0, "3ch": 2, "4ch": 3}


def test_a_sliver_of_wall_above_the_base_does_not_turn_the_heart_over(stack):
    stack.array[:, :, :5], stack.array[40:43, 40:43, 11] = 0, 2
    areas = np.isin(stack.array[..., 0], (1, 2)).sum((0, 1))
    assert np.average(range(len(areas)), weights=areas) < (5 + 11) / 2
    assert stack_axis(stack).to_base @ known_motion.TO_PATIENT[:3, 2] > 0.9


def test_an_apex_that_points_to_the_right_is_still_the_narrow_end(stack):
    turned = moved(stack, (180, 0, 0))
    assert stack_axis(turned).to_base @ known_motion.TO_PATIENT[:3, 2] < -0.9


def test_a_repeat_replaces_its_view_and_takes_no_other_name(stack):
    assert naming.name_views([plane(-8), plane(-8)], stack) == {"4ch": 1}


def test_planes_that_miss_the_axis_have_no_name(stack):
    across, far = moved(plane(0), (90, 0, 0), (0, 0, -40)), moved(plane(0), shift_mm=(300, 0, 0))
    assert naming.name_views([across, far, plane(90, aside_mm=40)], stack) == {}
    assert naming.name_views([plane(0)], stack.with_array(0 * stack.array)) == {}


def test_a_lone_view_is_named_by_its_chambers():
    four, two = view("4ch"), view("2ch")
    assert [naming.name_from_labels(one) for one in (four, two)] == ["4ch", "2ch"]
    assert naming.name_from_labels(four.with_array(four.array * (four.array != 5))) == "3ch"
    lost_at_ed = four.array * ((four.array != 5) | np.array([False, True]))
    assert naming.name_from_labels(four.with_array(lost_at_ed)) == "4ch"
    assert naming.name_from_labels(four.with_array(four.array * (four.array < 4))) is None


def test_disagreement_is_the_shift_between_breath_holds(stack):
    along = np.array([np.cos(np.radians(65)), np.sin(np.radians(65)), 0])
    found = [
        agreement.disagreement_mm(moved(view("2ch"), shift_mm=mm * along), stack)
        for mm in (0, 3, 9)
    ]
    np.testing.assert_allclose(found, (0, 3, 9), atol=1.3)
    assert found[1] < agreement.MOST_DISAGREEMENT_MM < found[2]


@pytest.mark.parametrize("shift_mm", [(0, 0, 20), (0, 0, -20), (200, 430, 0), (0, 0, 400)])
def test_a_view_that_lies_elsewhere_disagrees(stack, shift_mm):
    found = agreement.disagreement_mm(moved(view("2ch"), shift_mm=shift_mm), stack)
    assert found > agreement.MOST_DISAGREEMENT_MM


def test_a_view_without_a_ventricle_disagrees(stack):
    blank = view("4ch").with_array(0 * view("4ch").array)
    assert agreement.disagreement_mm(blank, stack) == np.inf


def test_a_true_base_is_left_alone(stack):
    settled = base.settle_base(stack, [view("2ch"), view("4ch")])
    np.testing.assert_array_equal(settled.array, stack.array)


def test_a_view_that_was_read_upside_down_leaves_the_stack_alone(stack):
    inverted = moved(view("4ch"), (180, 0, 0), (0, 0, -80))
    np.testing.assert_array_equal(base.settle_base(stack, [inverted]).array, stack.array)


def test_an_atrium_that_was_taken_for_the_ventricle_is_dropped(stack):
    truth = stack.array.copy()
    stack.array[:, :, 10, 1] = np.where(truth[:, :, 9, 1] < 3, truth[:, :, 9, 1], 0)
    # Where the four-chamber view shows the right atrium, at ES.
    tricuspid = np.linalg.inv(stack.affine) @ known_motion.TO_PATIENT @ (50, -23, -15, 1)
    x, y, index, _ = np.rint(tricuspid).astype(int)
    stack.array[x - 5 : x + 5, y - 5 : y + 5, index, 1] = 3
    np.testing.assert_array_equal(base.settle_base(stack, [view("4ch")]).array, truth)


def test_a_slice_well_inside_the_valve_is_filled_in(stack):
    truth = stack.array.copy()
    stack.array[:, :, 9:, 0] = 0
    settled = base.settle_base(stack, [view("2ch")]).array
    # The slice 5 mm from the valve could go either way. That at 15 mm can't.
    assert not settled[:, :, 10, 0].any()
    assert np.sum(settled[:, :, 9, 0] == 1) == pytest.approx(np.sum(truth[:, :, 9, 0] == 1), 0.1)


def test_tidying_leaves_one_of_each_chamber_and_a_closed_wall():
    truth = known_motion.view("4ch", BEAT, turn_degrees=0).array[:, :, 0, 0]
    ends = valves.valve_ends(truth, 1, 4)
    assert 1.5 * np.linalg.norm(ends[1] - ends[0]) == pytest.approx(40, abs=3)
    spoilt, (row, column) = truth.copy(), np.argwhere(truth == 1).mean(0).astype(int)
    spoilt[2:6, 2:6], spoilt[row, column] = 4, 2
    spoilt[:row, column - 1] *= truth[:row, column - 1] != 2
    tidy = anatomy.in_one_piece(spoilt)
    assert not tidy[2:6, 2:6].any() and np.sum(tidy != truth) < 10
    np.testing.assert_array_equal(tidy == 1, truth == 1)
    assert tidy[np.flatnonzero(truth[:, column - 1] == 1)[0] - 1, column - 1] == 2
