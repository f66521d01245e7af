"""The long axis's measures against hearts whose motion is known."""

import dataclasses

import known_motion as known
import numpy as np
import pytest

from tf_cardio.measuring.long_axis import with_long_axis
from tf_cardio.measuring.measure_stack import measure_stack
from tf_cardio.measuring.result import Provenance
from tf_cardio.measuring.view import View
from tf_cardio.phantom import motion, scans

BEAT = np.array(known.BEAT)


def measured(views, stack=None, **stated):
    result = measure_stack(stack or known.stack(), None, Provenance("", **stated), True, "labels")
    views = {name: View(name, labels) for name, labels in views.items()}
    return with_long_axis(dataclasses.replace(result, views=views))


def both(**how):
    return {name: known.view(name, **how) for name in ("2ch", "4ch")}


def curve(result, name):
    return [getattr(frame, name) for frame in result.measurements]


@pytest.mark.parametrize(("pixel_mm", "turn_degrees"), [(1.5, 35), (1.5, 0), (1.8, 110)])
def test_curves_and_peaks_match_their_closed_forms(pixel_mm, turn_degrees):
    result = measured(both(pixel_mm=pixel_mm, turn_degrees=turn_degrees), bsa_m2=2)
    function = result.function
    for side, semi_axes in (("la", known.la_mm), ("ra", known.ra_mm)):
        true_ml = [known.volume_ml(semi_axes(contraction)) for contraction in BEAT]
        most, least = max(true_ml), min(true_ml)
        assert curve(result, f"{side}_volume_ml") == pytest.approx(true_ml, rel=0.06)
        peaks = [
            getattr(function, f"{side}_{key}") for key in ("max_ml", "min_ml", "max_index_ml_m2")
        ]
        assert peaks == pytest.approx([most, least, most / 2], rel=0.05)
        emptied = getattr(function, f"{side}_ef_percent")
        assert emptied == pytest.approx(100 * (1 - least / most), abs=2)
    assert curve(result, "mitral_excursion_mm") == pytest.approx(known.MAPSE_MM * BEAT, abs=1.5)
    assert curve(result, "tricuspid_excursion_mm") == pytest.approx(known.TAPSE_MM * BEAT, abs=1.5)
    assert (function.mapse_mm, function.tapse_mm) == pytest.approx((13, 21), abs=1.1)
    strain = 100 * (known.endocardium_mm(BEAT) / known.endocardium_mm(0) - 1)
    assert curve(result, "lv_longitudinal_strain_percent") == pytest.approx(strain, abs=1.5)
    assert function.lv_gls_percent == pytest.approx(strain.min(), abs=1)


def test_circumferential_strain_is_that_of_the_fixed_slices():
    def radii_mm(contraction):
        radius, length = known.lv_mm(contraction)
        depths = np.arange(15, 85, 10) - known.MAPSE_MM * contraction
        return radius * np.sqrt(1 - (depths / length) ** 2)

    strain = [100 * (radii_mm(each).sum() / radii_mm(0).sum() - 1) for each in BEAT]
    result = measured({})
    assert curve(result, "lv_circumferential_strain_percent") == pytest.approx(strain, abs=0.7)
    assert result.function.lv_gcs_percent == pytest.approx(min(strain), abs=0.7)


def test_a_generated_heart_gives_back_the_motion_that_it_was_made_with():
    heart = scans.generate_heart(2, "hypertrophic")
    stack, view = scans.short_axis_cine(heart, 2)[1], scans.long_axis_cine(heart, "4ch", 2)[1]
    function = measured({"4ch": view}, stack).function
    ed, es = motion.shape_at(heart, 0.0), motion.shape_at(heart, 1.0)
    assert function.mapse_mm == pytest.approx(-es.base_z, abs=1)
    assert function.tapse_mm == pytest.approx(6 * heart.rv_ejection_fraction - es.base_z, abs=1)
    assert function.lv_gcs_percent == pytest.approx(
        100 * (es.lv_radius_mm / ed.lv_radius_mm - 1), abs=1
    )


def test_what_the_views_do_not_show_is_blank():
    four = measured({"4ch": known.view("4ch")}).function
    assert four.la_max_ml is four.la_ef_percent is four.ra_max_index_ml_m2 is None
    assert four.la_max_area_cm2 == pytest.approx(np.pi / 2 * 21 * 48 / 100, rel=0.03)
    two = measured({"2ch": known.view("2ch")}).function
    assert two.mapse_mm is two.tapse_mm is two.ra_max_ml is None
    assert (two.long_axis_views, round(two.lv_gls_percent)) in [("2ch", -16), ("2ch", -17)]

    whole = known.view("4ch", turn_degrees=0)
    cut_off = measured({"4ch": whole.with_array(whole.array[:, :90])}).function
    assert cut_off.ra_max_ml is cut_off.la_max_area_cm2 is None
    assert cut_off.mapse_mm == pytest.approx(13, abs=1.1)


@pytest.mark.parametrize(
    "beat", [(1, 0), tuple(np.interp(np.arange(12) / 2, range(6), BEAT))], ids=["ES, ED", "12"]
)
def test_a_view_may_have_other_frames_than_the_stack(beat):
    function = measured(both(beat=beat)).function
    assert function.la_max_ml == pytest.approx(known.volume_ml(known.la_mm(1)), rel=0.05)
    assert function.tapse_mm == pytest.approx(21, abs=1.1)


def test_a_view_whose_cavity_loses_its_apex_gives_no_strain():
    views = both(turn_degrees=0)
    array = views["2ch"].array.copy()
    apical = array[:, :42, 0, known.ES]
    apical[apical == 1] = 2
    result = measured(views | {"2ch": views["2ch"].with_array(array)})
    assert [(note.name, *note.places[0]) for note in result.notes] == [
        ("apex_lost", None, known.ES, "2ch")
    ]
    assert result.function.lv_gls_percent == pytest.approx(-16.8, abs=1)


@pytest.mark.parametrize(
    ("frames", "label", "words"),
    [
        ((), 5, ""),
        ((8,), 5, "right atrium is lost"),
        ((1, 7, 9), 4, "left atrium moves to and fro"),
    ],
)
def test_labels_that_do_not_move_as_a_heart_does_are_flagged(frames, label, words):
    beat = tuple(np.interp(np.arange(12) / 2, range(6), BEAT))
    view = known.view("4ch", beat, turn_degrees=0)
    array = view.array.copy()
    for frame in frames:
        cleared = array[:, 88 if label == 4 else 0 :, 0, frame]
        cleared[cleared == label] = 0
    result = measured({"4ch": view.with_array(array)}, known.stack(beat))
    assert [flag.name for flag in result.flags] == ["doubtful_view"] * bool(frames)
    for flag in result.flags:
        assert words in flag.reason and flag.places[0].frame in frames
