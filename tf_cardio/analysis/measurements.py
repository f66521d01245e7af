"""Volumes, mass and function by summation of discs."""

import dataclasses
from collections.abc import Sequence

from tf_cardio.analysis.stack_profile import StackProfile
from tf_cardio.imaging.labels import MYOCARDIUM_G_PER_ML


@dataclasses.dataclass(frozen=True)
class FrameMeasurements:
    """One frame's sizes; None marks what was not measured.

    A stack has volumes and mass. A single slice has areas instead, as it holds no ventricle's
    volume. A frame that shows no heart has neither.
    """

    frame: int
    lv_volume_ml: float | None = None
    rv_volume_ml: float | None = None
    lv_mass_g: float | None = None
    lv_area_cm2: float | None = None
    rv_area_cm2: float | None = None
    myocardium_area_cm2: float | None = None
    time_ms: float | None = None


@dataclasses.dataclass(frozen=True)
class Function:
    """A cine's function. Both ventricles are measured at the LV's largest and smallest frames.

    A single slice has only the frames and the LV's fractional area change.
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
    return [
        FrameMeasurements(
            frame=frame,
            time_ms=None if frame_interval_ms is None else frame * frame_interval_ms,
            **{name: float(size[frame]) for name, size in sizes.items() if shows_heart},
        )
        for frame, shows_heart in enumerate(profile.shows_heart)
    ]


def measure_function(frames: Sequence[FrameMeasurements]) -> Function | None:
    """None unless at least two frames were measured."""
    measured = [frame for frame in frames if _lv_size(frame)]
    if len(measured) < 2:
        return None
    ed, es = max(measured, key=_lv_size), min(measured, key=_lv_size)
    return Function(
        ed_frame=ed.frame,
        es_frame=es.frame,
        lv_ef_percent=_fall_percent(ed.lv_volume_ml, es.lv_volume_ml),
        rv_ef_percent=_fall_percent(ed.rv_volume_ml, es.rv_volume_ml),
        lv_edv_ml=ed.lv_volume_ml,
        lv_esv_ml=es.lv_volume_ml,
        lv_stroke_volume_ml=_fall(ed.lv_volume_ml, es.lv_volume_ml),
        rv_edv_ml=ed.rv_volume_ml,
        rv_esv_ml=es.rv_volume_ml,
        rv_stroke_volume_ml=_fall(ed.rv_volume_ml, es.rv_volume_ml),
        lv_mass_g=ed.lv_mass_g,
        lv_area_change_percent=_fall_percent(ed.lv_area_cm2, es.lv_area_cm2),
    )


def _lv_size(frame: FrameMeasurements) -> float:
    return frame.lv_volume_ml or frame.lv_area_cm2 or 0.0


def _fall(ed: float | None, es: float | None) -> float | None:
    return None if ed is None or es is None else ed - es


def _fall_percent(ed: float | None, es: float | None) -> float | None:
    return None if not ed or es is None else 100 * (ed - es) / ed
