"""What the long-axis views measure: the atria, the valves' descent and longitudinal strain.

docs/columns.md has the definitions. Curves are (frames,), and NaN where they are not measured.
"""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from tf_cardio.core.errors import Flag, Place
from tf_cardio.imaging.plane import unit
from tf_cardio.measuring import view_checks
from tf_cardio.measuring.landmarks import Landmarks, find_landmarks
from tf_cardio.measuring.measurements import fall_percent
from tf_cardio.measuring.result import Segmentation, joined
from tf_cardio.measuring.strain import strain_percent
from tf_cardio.measuring.view import View

_APEX_LOST = "apex_lost"
# Of the cavity's length. A true apex hardly moves.
_MOST_RETREAT = 0.2

_Cycle = Sequence[Landmarks]


def with_long_axis(result: Segmentation) -> Segmentation:
    """Adds what `result.views` measure to its frames and its function."""
    if not result.all_views:
        return result
    pairs = {name: view.paired_frames(result.stack) for name, view in result.views.items()}
    cycles = {name: _landmarks(view, pairs[name]) for name, view in result.views.items()}
    function = result.function
    flags = [flag for flag in result.flags if flag.name != view_checks.DOUBTFUL]
    notes = [note for note in result.notes if note.name != _APEX_LOST]
    unseen = [Landmarks()] * len(result.measurements)
    two, four = (cycles.get(name, unseen) for name in ("2ch", "4ch"))
    curves = _atria(two, four)
    if function:
        lost = {name: _apex_lost(cycle, function.ed_frame) for name, cycle in cycles.items()}
        notes += [_apex_note(name, frame) for name, frame in lost.items() if frame is not None]
        whole = [cycle for name, cycle in cycles.items() if lost[name] is None]
        curves |= _excursions(four, function.ed_frame)
        curves["lv_longitudinal_strain_percent"] = _strain(whole or [unseen], function.ed_frame)
        function = dataclasses.replace(
            function,
            long_axis_views=";".join(sorted(cycles)) or None,
            **_peaks(curves, function.es_frame, function.bsa_m2),
        )
        flags += view_checks.range_flags(function)
        for name, cycle in cycles.items():
            is_labelled = np.array([frame is not None for frame in pairs[name]])
            descents_mm = _excursions(cycle, function.ed_frame)
            flags += view_checks.cycle_flags(name, cycle, is_labelled, descents_mm)
    frames = [dataclasses.replace(row, **_at(curves, row.frame)) for row in result.measurements]
    return dataclasses.replace(
        result, measurements=frames, function=function, flags=joined(flags), notes=joined(notes)
    )


def area_length_ml(
    area_mm2: np.ndarray, other_mm2: np.ndarray, length_mm: np.ndarray
) -> np.ndarray:
    """The volume of the ellipsoid that has these two long-axis sections."""
    return 8 / (3 * np.pi) * area_mm2 * other_mm2 / length_mm / 1000


def _landmarks(view: View, frames: Sequence[int | None]) -> _Cycle:
    labels, pixel_mm = view.labels.array[:, :, 0], view.labels.spacing_mm[:2]
    return [
        Landmarks() if frame is None else find_landmarks(labels[..., frame], pixel_mm)
        for frame in frames
    ]


def _curve(cycle: _Cycle, name: str) -> np.ndarray:
    return np.array([getattr(frame, name) for frame in cycle])


def _atria(two: _Cycle, four: _Cycle) -> dict[str, np.ndarray]:
    left, right = _curve(four, "la_area_mm2"), _curve(four, "ra_area_mm2")
    shorter_mm = np.minimum(_curve(two, "la_length_mm"), _curve(four, "la_length_mm"))
    return {
        "la_volume_ml": area_length_ml(left, _curve(two, "la_area_mm2"), shorter_mm),
        "ra_volume_ml": area_length_ml(right, right, _curve(four, "ra_length_mm")),
        "la_area_cm2": left / 100,
        "ra_area_cm2": right / 100,
    }


def _apex_lost(cycle: _Cycle, ed: int) -> int | None:
    """The frame in which the cavity ends furthest from the apex, if the walls have met there."""
    axis = cycle[ed].apex - cycle[ed].mitral.mean(axis=0)
    retreat = np.nan_to_num((cycle[ed].apex - _curve(cycle, "apex")) @ axis / (axis @ axis))
    return int(retreat.argmax()) if retreat.max() > _MOST_RETREAT else None


def _apex_note(name: str, frame: int) -> Flag:
    reason = f"In {name} the cavity stops far short of the apex, so that view gives no strain."
    return Flag(_APEX_LOST, reason, (Place(frame=frame, plane=name),))


def _strain(cycles: Sequence[_Cycle], ed: int) -> np.ndarray:
    strains = [strain_percent(_curve(cycle, "endocardium_mm"), ed) for cycle in cycles]
    # A view that shows no motion, such as one of ED alone, must not blank the others.
    moving = [strain for strain in strains if np.isfinite(strain).sum() > 1]
    return np.mean(moving, axis=0) if moving else np.full(len(strains[0]), np.nan)


def _excursions(cycle: _Cycle, ed: int) -> dict[str, np.ndarray]:
    mitral, tricuspid = _curve(cycle, "mitral").mean(axis=1), _curve(cycle, "tricuspid")
    to_apex = unit(cycle[ed].apex - mitral[ed])
    return {
        "mitral_excursion_mm": (mitral - mitral[ed]) @ to_apex,
        "tricuspid_excursion_mm": (tricuspid - tricuspid[ed]) @ to_apex,
    }


def _peaks(curves: Mapping[str, np.ndarray], es: int, bsa_m2: float | None) -> dict:
    def extremes(name: str) -> tuple[float | None, float | None]:
        """The least and the most. Without ES and another frame, they are not those of the beat."""
        curve = curves[name]
        if np.isnan(curve[es]) or np.isfinite(curve).sum() < 2:
            return None, None
        return float(np.nanmin(curve)), float(np.nanmax(curve))

    peaks = {
        "mapse_mm": extremes("mitral_excursion_mm")[1],
        "tapse_mm": extremes("tricuspid_excursion_mm")[1],
        "lv_gls_percent": extremes("lv_longitudinal_strain_percent")[0],
    }
    for side in ("la", "ra"):
        least, most = extremes(f"{side}_volume_ml")
        peaks |= {
            f"{side}_max_ml": most,
            f"{side}_min_ml": least,
            f"{side}_ef_percent": fall_percent(most, least),
            f"{side}_max_index_ml_m2": most / bsa_m2 if most and bsa_m2 else None,
            f"{side}_max_area_cm2": extremes(f"{side}_area_cm2")[1],
        }
    return peaks


def _at(curves: Mapping[str, np.ndarray], frame: int) -> dict:
    return {name: float(c[frame]) if np.isfinite(c[frame]) else None for name, c in curves.items()}
