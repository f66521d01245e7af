import numpy as np
import pytest

from tf_cardio.io import vitals
from tf_cardio.measuring.derived import with_derived
from tf_cardio.measuring.measurements import FrameMeasurements, measure_function
from tf_cardio.measuring.result import Provenance


def beat(count):
    """Volumes that fall by 90 ml along half a cosine in 0.4 of the beat, and rise in the rest."""
    return 105 + 45 * np.cos(np.interp(np.arange(count) / count, [0, 0.4, 1], [0, 1, 2]) * np.pi)


def derived(volumes, interval_ms, is_whole_beat=True):
    frames = [FrameMeasurements(frame, volume) for frame, volume in enumerate(volumes)]
    provenance = Provenance("", interval_ms, heart_rate_bpm=60)
    return with_derived(measure_function(frames), frames, provenance, is_whole_beat)


def test_peak_rates_are_the_slopes_of_a_known_curve():
    function = derived(beat(25), 40)
    assert function.lv_peak_ejection_rate_ml_s == pytest.approx(45 * np.pi / 0.4, rel=0.02)
    assert function.lv_peak_filling_rate_ml_s == pytest.approx(45 * np.pi / 0.6, rel=0.02)
    assert function.lv_cardiac_output_l_min == pytest.approx(5.4)


def test_a_beat_cut_short_by_gating_has_no_false_peak_at_its_end():
    function = derived(beat(25)[:20], 40)
    assert function.lv_peak_filling_rate_ml_s == pytest.approx(45 * np.pi / 0.6, rel=0.02)


@pytest.mark.parametrize(
    "arguments",
    [
        (beat(25), None),
        (beat(12), 83),
        (beat(2), 40),
        (beat(25), 6),
        ([*beat(25)[:-1], None], 40),
        (beat(25), 40, False),
    ],
    ids=["untimed", "coarse", "two_phases", "repetition_time", "gap", "partial"],
)
def test_rates_are_blank_unless_a_whole_beat_is_finely_timed(arguments):
    function = derived(*arguments)
    assert function.lv_peak_ejection_rate_ml_s is function.lv_peak_filling_rate_ml_s is None


def test_vitals_that_cannot_be_true_are_blank():
    assert vitals.heart_rate_bpm([0, 740, 750, 900], reach_ms=700) == 80
    assert vitals.heart_rate_bpm([0], 800) is vitals.heart_rate_bpm([500], reach_ms=1000) is None
    assert vitals.body_surface_m2(1.6, 90) == pytest.approx(2)
    for height_and_weight in ((0, 80), (1.8, 0), (180, 80), (1.8, 1), (1, 100)):
        assert vitals.body_surface_m2(*height_and_weight) is None
