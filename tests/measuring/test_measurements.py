import numpy as np
import pytest
from label_stacks import AFFINE, cavity_ml, mass_g, ventricles

from tf_cardio.imaging.volume import Volume
from tf_cardio.measuring import doubt
from tf_cardio.measuring.measurements import (
    FrameMeasurements,
    measure_frames,
    measure_function,
    uncertainty_flags,
)
from tf_cardio.measuring.stack_profile import profile_stack


def test_volumes_mass_and_function_match_those_of_discs():
    frames = measure_frames(profile_stack(ventricles((0.8, 0.5, 1.0))), True, 40.0)
    function = measure_function(frames)
    assert [frame.time_ms for frame in frames] == [0, 40, 80]
    assert frames[0].lv_volume_ml == pytest.approx(cavity_ml(0.8), rel=0.01)
    assert [frame.lv_mass_g for frame in frames] == pytest.approx([mass_g()] * 3, rel=0.01)
    assert (function.ed_frame, function.es_frame) == (2, 1)
    assert function.lv_ef_percent == pytest.approx(75, abs=0.5)
    assert function.lv_stroke_volume_ml == pytest.approx(0.75 * cavity_ml(), rel=0.01)
    assert function.rv_edv_ml == pytest.approx(8 * 2 * 4 * 1)
    assert function.rv_ef_percent == pytest.approx(50)


def test_a_sheared_stack_has_the_same_volume():
    affine = AFFINE.copy()
    affine[0, 2] = 4
    frames = measure_frames(profile_stack(Volume(ventricles().array, affine)), True)
    assert frames[0].lv_volume_ml == pytest.approx(cavity_ml(), rel=0.01)


def test_one_slice_has_areas_and_no_volumes():
    frames = measure_frames(profile_stack(ventricles((1, 0.5), radii_mm=[20])), True)
    function = measure_function(frames)
    assert frames[0].lv_area_cm2 == pytest.approx(np.pi * 4, rel=0.01)
    assert function.lv_area_change_percent == pytest.approx(75, abs=1)
    assert frames[0].lv_volume_ml is frames[0].lv_mass_g is function.lv_ef_percent is None


def test_a_blank_frame_is_not_end_systole():
    labels = ventricles((1, 0.5, 0.8))
    labels.array[..., 2] = 0
    frames = measure_frames(profile_stack(labels), True)
    assert frames[2].lv_volume_ml is None
    assert measure_function(frames).es_frame == 1


def test_one_frame_has_no_function():
    assert measure_function(measure_frames(profile_stack(ventricles([1])), True)) is None


def sized(*volumes_ml):
    return [FrameMeasurements(frame, *pair) for frame, pair in enumerate(volumes_ml)]


def test_the_rv_has_its_own_ed_and_es():
    function = measure_function(sized((150, 140), (60, 90), (70, 64), (140, 160), (100, 0)))
    assert (function.ed_frame, function.es_frame) == (0, 1)
    assert (function.rv_ed_frame, function.rv_es_frame, function.rv_ef_percent) == (3, 2, 60)


def test_an_rv_that_is_labelled_once_has_no_ejection_fraction():
    function = measure_function(sized((150, 140), (60, 0)))
    assert (function.rv_edv_ml, function.rv_esv_ml, function.rv_ef_percent) == (140, None, None)


def test_the_interval_covers_nine_in_ten_if_the_volumes_err_as_doubted(monkeypatch):
    monkeypatch.setattr(doubt, "FLOOR_POINTS", 0)
    margins_ml = np.array([9.0, 4.0])
    unsure = doubt.Doubt(margins_ml / doubt.OUTLINE_WEIGHT, np.zeros(2))
    function = measure_function(sized((150, 0), (60, 0)), unsure)
    ed, es = np.random.default_rng(0).normal((150, 60), margins_ml / 1.645, (20000, 2)).T
    true = 100 * (1 - es / ed)
    is_covered = (function.lv_ef_low_percent < true) & (true < function.lv_ef_high_percent)
    assert is_covered.mean() == pytest.approx(0.9, abs=0.01)


def test_a_doubtful_base_widens_the_interval_until_it_is_flagged():
    frames, outline_ml = sized((150, 0), (60, 0)), np.full(2, 4.0)
    sure, unsure = (
        measure_function(frames, doubt.Doubt(outline_ml, np.array([0, ml]))) for ml in (0, 300)
    )
    assert 0 <= unsure.lv_ef_low_percent < sure.lv_ef_low_percent < 60 < sure.lv_ef_high_percent
    labels = ventricles()
    labels.array[:, :, 1, 1] = 0
    profile = profile_stack(labels.with_array(labels.array[:, :, ::-1]))
    assert not uncertainty_flags(sure, profile)
    (flag,) = uncertainty_flags(unsure, profile)
    assert (flag.name, [place[:2] for place in flag.places]) == ("uncertain_ef", [(2, 1), (1, 0)])
    assert measure_function(frames).lv_ef_low_percent is None
