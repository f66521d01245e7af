from pathlib import Path

import numpy as np
import pytest
from label_stacks import AFFINE, ventricles

from tf_cardio.core.errors import CardioError
from tf_cardio.imaging.volume import Volume
from tf_cardio.measuring import quality
from tf_cardio.measuring.stack_profile import profile_stack

MANUAL = (Path(__file__).parents[2] / "docs" / "segment.md").read_text("utf-8")


def check(array, confidence=0.95, missing=(), affine=AFFINE):
    profile = profile_stack(Volume(array, affine))
    confidence = np.where(array.any(axis=(0, 1)), confidence, np.nan)
    quality.require_heart(profile, confidence, "the scan")
    flags = quality.quality_flags(profile, confidence, True, missing)
    assert all(f"| `{flag.name}` |" in MANUAL for flag in flags)
    return {flag.name: flag.reason for flag in flags}


def shifted(array):
    array[:, :, 4] = np.roll(array[:, :, 4], 10, axis=1)
    return array


def opened(array):
    plane = array[80:, 43:53, 4]
    plane[plane == 2] = 0
    return array


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize(
    ("corrupt", "expected", "words"),
    [
        (lambda a: a, [], ""),
        (lambda a: a[:, :, 1:-1], [], ""),
        (lambda a: a[:, :, 3:], ["base_not_covered"], "basal"),
        (lambda a: a.repeat(2, 2), ["doubtful_spacing"], "10 mm apart"),
        (lambda a: a * (np.arange(20).reshape(10, 2) != 7), ["missing_slice"], "3 in frame 1"),
        (lambda a: a[:, :, 3:, :1], ["base_not_covered"], "basal"),
        (lambda a: a[:, :, :7], ["apex_not_covered"], "79%"),
        (lambda a: a * (np.arange(10) != 3)[:, None], ["missing_slice"], "slice 3"),
        (shifted, ["shifted_slice"], "slice 4"),
        (opened, ["implausible_anatomy"], "open below the base, in slice 4"),
        (lambda a: a % 3, ["implausible_anatomy"], "RV has 0.00 times"),
        (lambda a: a[..., [0, 0]], ["implausible_anatomy"], "ejects 0%"),
        (lambda a: a[..., [0, 1, 1]] * [1, 1, 0], ["implausible_anatomy"], "1 of 3 frames"),
        (lambda a: a[:, :, 4:5], ["single_slice"], "no volumes"),
    ],
)
def test_each_fault_raises_its_own_flag_from_either_end(corrupt, expected, words, direction):
    flags = check(
        corrupt(ventricles(radii_mm=(0, 22, 26, 25, 24, 22, 19, 14, 7, 0)).array)[:, :, ::direction]
    )
    assert list(flags) == expected
    assert words in " ".join(flags.values())


def test_a_tilted_ventricle_is_not_shifted():
    array = ventricles().array
    tilted = [np.roll(array[:, :, index], 4 * index - 20, axis=1) for index in range(10)]
    assert not check(np.stack(tilted, axis=2))


def test_a_crescent_at_the_base_is_neither_shifted_nor_implausible():
    array = ventricles().array
    array[:80, :, 1] = 0
    assert not check(array)


def test_a_slice_that_the_input_lacks_matters_only_within_the_heart():
    assert list(check(ventricles().array, missing=[5])) == ["missing_slice"]
    assert not check(ventricles().array, missing=[9])


def test_doubt_counts_except_at_the_ends():
    def doubting(index):
        return np.where(np.arange(10) == index, 0.8, 0.97)[:, None]

    assert list(check(ventricles().array, 0.9)) == ["low_confidence"]
    assert "slice 4" in check(ventricles().array, doubting(4))["low_confidence"]
    assert not check(ventricles().array, doubting(8))


@pytest.mark.parametrize(
    ("corrupt", "options", "words"),
    [
        (np.zeros_like, {}, "no cavity"),
        (lambda a: a * (a != 2), {}, "no cavity"),
        (lambda a: a * (a != 1), {}, "no cavity"),
        (lambda a: a * (np.arange(10) == 3)[:, None], {}, "only one slice"),
        (lambda a: a, {"affine": AFFINE * [4, 4, 1, 1]}, "272 mm across"),
        (lambda a: a, {"affine": AFFINE * [1, 1, 0.01, 1]}, "1 ml"),
        (lambda a: a, {"confidence": 0.4}, "only 0.40"),
        (lambda a: a * (np.arange(10) < 3)[:, None], {"confidence": 0.9}, "only 0.90"),
        (lambda a: a % 3 * (np.arange(10) < 5)[:, None], {"confidence": 0.9}, "only 0.90"),
    ],
)
def test_what_is_no_heart_is_refused(corrupt, options, words):
    with pytest.raises(CardioError, match=words):
        check(corrupt(ventricles().array), **options)


def test_a_short_doubtful_ventricle_beside_an_rv_is_flagged_and_not_refused():
    assert "low_confidence" in check(ventricles().array * (np.arange(10) < 5)[:, None], 0.9)


@pytest.mark.parametrize(("spacing", "name"), [(1, "image_jump"), (0.75, "missing_slice")])
def test_a_jump_in_the_image_is_a_flag_only_if_the_lv_is_short(spacing, name):
    profile = profile_stack(Volume(ventricles().array, AFFINE * [1, 1, spacing, 1]))
    (found,) = quality.quality_flags(profile, None, True, jumps=[4])
    assert found.name == name
    assert (name in quality.NOTE_NAMES) == (spacing == 1)


@pytest.mark.parametrize("direction", [1, -1])
def test_a_flag_points_at_its_slice_from_the_base_and_its_frame(direction):
    array = ventricles().array * (np.arange(20).reshape(10, 2) != 7)
    profile = profile_stack(Volume(array[:, :, ::direction], AFFINE))
    assert [flag.places for flag in quality.quality_flags(profile, None, True)] == [((3, 1, None),)]


def test_a_cut_base_is_flagged_though_the_rv_has_left_its_slice_in_systole():
    array = ventricles().array[:, :, 2:]
    array[:, :, 0, 1] %= 3
    assert list(check(array)) == ["base_not_covered"]
