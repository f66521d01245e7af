"""Volumes, mass and function by summation of discs."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tf_cardio.core.errors import Flag, Place
from tf_cardio.imaging.labels import MYOCARDIUM_G_PER_ML
from tf_cardio.measuring.doubt import WIDEST_INTERVAL_POINTS, Doubt
from tf_cardio.measuring.stack_profile import StackProfile

# The wall keeps its volume through the cycle, so a frame with less of it is not whole.
_WHOLE_SHARE = 0.65


@dataclasses.dataclass(frozen=True)
class FrameMeasurements:
    """One frame's sizes; None marks what was not measured.

    A stack has volumes and mass. A single slice has areas instead, as it holds no ventricle's
    volume. A frame that shows no heart has neither. The fields from `la_volume_ml` to the
    longitudinal strain need long-axis views.
    """

    frame: int
    lv_volume_ml: float | None = None
    rv_volume_ml: float | None = None
    lv_mass_g: float | None = None
    lv_area_cm2: float | None = None
    rv_area_cm2: float | None = None
    myocardium_area_cm2: float | None = None
    time_ms: float | None = None
    la_volume_ml: float | None = None
    ra_volume_ml: float | None = None
    la_area_cm2: float | None = None
    ra_area_cm2: float | None = None
    mitral_excursion_mm: float | None = None
    tricuspid_excursion_mm: float | None = None
    lv_longitudinal_strain_percent: float | None = None
    lv_circumferential_strain_percent: float | None = None


@dataclasses.dataclass(frozen=True)
class VentricularFunction:
    """A cine's function. Each ventricle is measured at its own largest and smallest frames.

    A single slice has only the frames and the LV's fractional area change. The ends of the
    90% interval are None unless the recommended model drew the labels. The fields from
    `heart_rate_bpm` on are None unless the input states the timing, or the height and weight, or
    has the long-axis views that they need.
    """

    ed_frame: int
    es_frame: int
    lv_ef_percent: float | None
    rv_ef_percent: float | None
    lv_edv_ml: float | None
    lv_esv_ml: float | None
    lv_stroke_volume_ml: float | None
    rv_edv_ml: float | None
    rv_esv_ml: float | None
    rv_stroke_volume_ml: float | None
    lv_mass_g: float | None
    lv_area_change_percent: float | None
    lv_ef_low_percent: float | None
    lv_ef_high_percent: float | None
    rv_ed_frame: int | None
    rv_es_frame: int | None
    heart_rate_bpm: float | None = None
    lv_cardiac_output_l_min: float | None = None
    lv_peak_ejection_rate_ml_s: float | None = None
    lv_peak_filling_rate_ml_s: float | None = None
    bsa_m2: float | None = None
    lv_edv_index_ml_m2: float | None = None
    lv_esv_index_ml_m2: float | None = None
    lv_stroke_volume_index_ml_m2: float | None = None
    lv_mass_index_g_m2: float | None = None
    lv_cardiac_index_l_min_m2: float | None = None
    rv_edv_index_ml_m2: float | None = None
    rv_esv_index_ml_m2: float | None = None
    rv_stroke_volume_index_ml_m2: float | None = None
    la_max_ml: float | None = None
    la_min_ml: float | None = None
    la_ef_percent: float | None = None
    la_max_index_ml_m2: float | None = None
    la_max_area_cm2: float | None = None
    ra_max_ml: float | None = None
    ra_min_ml: float | None = None
    ra_ef_percent: float | None = None
    ra_max_index_ml_m2: float | None = None
    ra_max_area_cm2: float | None = None
    mapse_mm: float | None = None
    tapse_mm: float | None = None
    lv_gls_percent: float | None = None
    lv_gcs_percent: float | None = None
    long_axis_views: str | None = None


def measure_frames(
    profile: StackProfile, finds_rv: bool, frame_interval_ms: float | None = None
) -> list[FrameMeasurements]:
    if profile.is_single_slice:
        sizes = {
            "lv_area_cm2": profile.cavity_mm2[0] / 100,
            "rv_area_cm2": profile.rv_mm2[0] / 100,
            "myocardium_area_cm2": profile.wall_mm2[0] / 100,
        }
    else:
        sizes = {
            "lv_volume_ml": profile.volume_ml(profile.cavity_mm2),
            "rv_volume_ml": profile.volume_ml(profile.rv_mm2),
            "lv_mass_g": profile.volume_ml(profile.wall_mm2) * MYOCARDIUM_G_PER_ML,
        }
    sizes = {name: size for name, size in sizes.items() if finds_rv or not name.startswith("rv_")}
    # People often draw the epicardium at ED alone.
    lacks_wall = (profile.cavity_mm2.sum(axis=0) > 0) & (profile.wall_mm2.sum(axis=0) == 0)
    return [
        FrameMeasurements(
            frame=frame,
            time_ms=None if frame_interval_ms is None else frame * frame_interval_ms,
            **{
                name: float(size[frame])
                for name, size in sizes.items()
                if shows_heart
                or (lacks_wall[frame] and name not in ("lv_mass_g", "myocardium_area_cm2"))
            },
        )
        for frame, shows_heart in enumerate(profile.shows_heart)
    ]


def incomplete_frames(cavity_mm2: np.ndarray, wall_mm2: np.ndarray) -> list[int]:
    """The frames of areas (slices, frames) that are labelled in part, and would pass for ES."""
    has_cavity, wall = cavity_mm2 > 0, wall_mm2.sum(axis=0)
    ed = int((cavity_mm2.sum(axis=0) * (wall > 0)).argmax())
    is_short = np.where(
        wall > 0,
        wall < _WHOLE_SHARE * wall[ed],
        has_cavity.sum(axis=0) < _WHOLE_SHARE * has_cavity[:, ed].sum(),
    )
    # A stray patch beyond the base is no reason to call the slices before it skipped.
    is_large = cavity_mm2 > 0.2 * cavity_mm2.max(axis=0)
    is_inner = (is_large.cumsum(axis=0) > 0) & (is_large[::-1].cumsum(axis=0)[::-1] > 0)
    skips = (is_inner & ~has_cavity & has_cavity[:, [ed]]).any(axis=0)
    # The widest slices keep a cavity as long as they keep their wall.
    is_wide = cavity_mm2[:, [ed]] > 0.7 * cavity_mm2[:, ed].max()
    is_hollow = (is_wide & ~has_cavity & (wall_mm2 > 0.7 * wall_mm2[:, [ed]])).sum(axis=0) > 1
    is_labelled = (cavity_mm2 + wall_mm2).any(axis=0)
    return np.flatnonzero((is_short | skips | is_hollow) & is_labelled).tolist()


def incomplete_flag(frames: Sequence[int]) -> Flag:
    return Flag(
        "incomplete_frames",
        f"The LV is labelled only in part, and not measured, in frame{'s' * (len(frames) > 1)} "
        f"{', '.join(map(str, frames))}. If ES is among them, the ejection fraction is too low.",
        tuple(Place(frame=frame) for frame in frames),
    )


def measure_function(
    frames: Sequence[FrameMeasurements], doubt: Doubt | None = None
) -> VentricularFunction | None:
    """None unless at least two frames were measured."""
    measured = [frame for frame in frames if _lv_size(frame)]
    if len(measured) < 2:
        return None
    ed, es = max(measured, key=_lv_size), min(measured, key=_lv_size)
    with_rv = sorted(filter(_rv_size, measured), key=_rv_size)
    has_rv = len(with_rv) > 1
    unmeasured = FrameMeasurements(frame=0)
    rv_ed, rv_es = (with_rv[-1], with_rv[0]) if has_rv else (ed, unmeasured)
    ef_percent = fall_percent(ed.lv_volume_ml, es.lv_volume_ml)
    low = high = None
    if doubt and ef_percent is not None:
        margin = doubt.ef_margin_points(ed.frame, es.frame, _lv_size(ed), _lv_size(es))
        low, high = max(ef_percent - margin, 0.0), min(ef_percent + margin, 100.0)
    return VentricularFunction(
        ed_frame=ed.frame,
        es_frame=es.frame,
        lv_ef_percent=ef_percent,
        rv_ef_percent=fall_percent(rv_ed.rv_volume_ml, rv_es.rv_volume_ml),
        lv_edv_ml=ed.lv_volume_ml,
        lv_esv_ml=es.lv_volume_ml,
        lv_stroke_volume_ml=_fall(ed.lv_volume_ml, es.lv_volume_ml),
        rv_edv_ml=rv_ed.rv_volume_ml,
        rv_esv_ml=rv_es.rv_volume_ml,
        rv_stroke_volume_ml=_fall(rv_ed.rv_volume_ml, rv_es.rv_volume_ml),
        lv_mass_g=ed.lv_mass_g,
        lv_area_change_percent=fall_percent(ed.lv_area_cm2, es.lv_area_cm2),
        lv_ef_low_percent=low,
        lv_ef_high_percent=high,
        rv_ed_frame=rv_ed.frame if has_rv else None,
        rv_es_frame=rv_es.frame if has_rv else None,
    )


def uncertainty_flags(function: VentricularFunction, profile: StackProfile) -> list[Flag]:
    low, high = function.lv_ef_low_percent, function.lv_ef_high_percent
    if low is None or high is None or high - low <= WIDEST_INTERVAL_POINTS:
        return []
    from_base = profile.base_to_apex.tolist()
    bases = tuple(
        Place(from_base.index(profile.lv_slices(frame)[0]), frame)
        for frame in (function.es_frame, function.ed_frame)
    )
    return [
        Flag("uncertain_ef", f"The ejection fraction could be {low:.0f} to {high:.0f}%.", bases)
    ]


def _lv_size(frame: FrameMeasurements) -> float:
    return frame.lv_volume_ml or frame.lv_area_cm2 or 0.0


def _rv_size(frame: FrameMeasurements) -> float:
    return frame.rv_volume_ml or frame.rv_area_cm2 or 0.0


def _fall(ed: float | None, es: float | None) -> float | None:
    return None if ed is None or es is None else ed - es


def fall_percent(ed: float | None, es: float | None) -> float | None:
    return None if not ed or es is None else 100 * (ed - es) / ed
