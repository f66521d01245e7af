"""Whether labels show a heart at all, and reasons to look at a case before using its numbers.

The limits on shape lie outside, or at the edge of, the range of the expert labels of ACDC's 55
training subjects, which include dilated and hypertrophic hearts.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from tf_cardio.core.errors import CardioError, Flag, Place
from tf_cardio.imaging.labels import MYOCARDIUM_G_PER_ML
from tf_cardio.imaging.volume import Volume
from tf_cardio.measuring import cycle_checks
from tf_cardio.measuring.result import joined
from tf_cardio.measuring.stack_profile import StackProfile

# Refusals: beyond any human heart, a child's included.
_POSSIBLE_DIAMETER_MM = (20, 160)
_POSSIBLE_CAVITY_ML = (2, 1000)
_POSSIBLE_MASS_G = (5, 1000)
# Validation subjects score 0.9 or more, and under this with noise that halves their Dice.
_REFUSED_CONFIDENCE = 0.85
# Beside the hearts of training and validation subjects, rings scored up to 0.905. Those over 0.85
# were 20 mm long, or up to 50 mm with no RV to speak of. True hearts cut short all kept their RV.
_STUB_MM = 25
_LONE_STUB_MM = 55
_LONE_RV_PER_LV = 0.12
_REFUSED_STUB_CONFIDENCE = 0.91

_LOW_CONFIDENCE = 0.915
_LOW_SLICE_CONFIDENCE = 0.85
# Of training subjects, 8% keep this much in every frame, and 95% with 20 mm cut from the base.
_BASE_AREA_FRACTION = 0.88
_SHORT_LENGTH_PER_DIAMETER = 0.95
_USUAL_LENGTH_PER_DIAMETER = (0.78, 2.0)
_APEX_DIAMETER_FRACTION = 0.65
_SHIFT_MM = 8.0
_END_MM = 20
_CLOSED_ENCLOSURE = 0.95
_USUAL_CAVITY_ML = (20, 500)
_USUAL_MASS_G = (35, 400)
_USUAL_MASS_PER_CAVITY = (0.3, 3.0)
_USUAL_RV_PER_LV = (0.2, 5.0)
_USUAL_MASS_CHANGE = (1.0, 1.6)
_USUAL_EF_PERCENT = (5, 90)


# What seldom changes the numbers, and so asks nobody to look.
NOTE_NAMES = ("shifted_slice", "image_jump", "no_view_fits")


def require_heart(profile: StackProfile, confidence: np.ndarray, name: str) -> None:
    """Raises CardioError unless the labels, with (slices, frames) confidence, are of a heart."""
    if doubt := next(_doubts(profile, confidence), None):
        raise CardioError(f"No heart found in {name}: {doubt}; give a short-axis cardiac MR scan.")


def mean_confidence(profile: StackProfile, confidence: np.ndarray) -> np.ndarray:
    """(frames,) mean over slices by labelled area, so that a doubtful apex counts little."""
    area = np.where(np.isnan(confidence), 0, profile.lv_mm2 + profile.rv_mm2)
    return (np.nan_to_num(confidence) * area).sum(axis=0) / np.maximum(area.sum(axis=0), 1e-9)


def quality_flags(
    profile: StackProfile,
    confidence: np.ndarray | None,
    finds_rv: bool,
    missing_slices: Sequence[int] = (),
    jumps: Sequence[int] = (),
    stack: Volume | None = None,
) -> list[Flag]:
    """Checks labels that passed `require_heart`. The result has the notes too: see NOTE_NAMES.

    Args:
        confidence: (slices, frames), or None for labels that no model of ours drew.
        missing_slices: Those that the input is known to lack.
        jumps: Those after which the image changes as if a slice were left out.
        stack: The scan under the labels, if there is one.
    """
    if profile.is_single_slice:
        flags = [Flag("single_slice", "One slice has areas, but no volumes or ejection fraction.")]
    else:
        flags = [
            *_base_faults(profile),
            *_apex_faults(profile),
            *_gaps(profile, missing_slices),
            *_shifts(profile),
            *_spacing_faults(profile),
            *_jumps(profile, jumps),
        ]
    flags += _cycle_faults(profile, stack)
    if confidence is not None:
        flags += _confidence_faults(profile, confidence)
    return joined([*flags, *_anatomy_faults(profile, finds_rv, confidence is None)])


def _doubts(profile: StackProfile, confidence: np.ndarray) -> Iterator[str]:
    if 2 * profile.shows_heart.sum() < len(profile.shows_heart):
        yield "there is no cavity with a wall around it"
        return
    ed = profile.ed_frame
    sizes = [("mm across", _diameters_mm(profile)[:, ed].max(), _POSSIBLE_DIAMETER_MM)]
    if not profile.is_single_slice:
        sizes += [
            ("ml in volume", profile.volume_ml(profile.cavity_mm2)[ed], _POSSIBLE_CAVITY_ML),
            ("g in mass", _mass_g(profile)[ed], _POSSIBLE_MASS_G),
        ]
    for unit, size, (smallest, largest) in sizes:
        if not smallest <= size <= largest:
            yield f"by the header's spacing, the likeliest left ventricle is {size:.0f} {unit}"
    rings = profile.is_ringed[:, ed].sum()
    if rings == 1 and len(profile.is_ringed) > 3:
        yield "only one slice of the stack looks like a ventricle"
    typical = np.median(mean_confidence(profile, confidence)[profile.shows_heart])
    is_lone = profile.rv_mm2[:, ed].sum() < _LONE_RV_PER_LV * profile.cavity_mm2[:, ed].sum()
    shortest_mm = _LONE_STUB_MM if is_lone else _STUB_MM
    is_stub = not profile.is_single_slice and rings * profile.slice_spacing_mm < shortest_mm
    if typical < (_REFUSED_STUB_CONFIDENCE if is_stub else _REFUSED_CONFIDENCE):
        yield f"the model's confidence is only {typical:.2f}"


def _base_faults(profile: StackProfile) -> Iterator[Flag]:
    """A stack often starts at the basal slice, so touching the edge is no fault in itself.

    The true base narrows or leaves its slice in systole. With one frame, which can't show that, the
    ventricle must be short for its width too.
    """
    area = profile.lv_mm2[:, profile.shows_heart]
    is_wide = (area[profile.base_to_apex[0]] >= _BASE_AREA_FRACTION * area.max(axis=0)).all()
    is_short = _length_per_diameter(profile) < _SHORT_LENGTH_PER_DIAMETER
    if is_wide and (is_short or area.shape[1] > 1):
        reason = "The LV has not narrowed by the most basal slice, so volumes may be too small."
        yield Flag("base_not_covered", reason, (Place(0, profile.ed_frame),))


def _apex_faults(profile: StackProfile) -> Iterator[Flag]:
    diameters, last = _diameters_mm(profile)[:, profile.ed_frame], profile.base_to_apex[-1]
    if (fraction := diameters[last] / diameters.max()) > _APEX_DIAMETER_FRACTION:
        reason = f"The LV still has {fraction:.0%} of its width in the most apical slice."
        yield _at_slices("apex_not_covered", reason, profile, [last])


def _spacing_faults(profile: StackProfile) -> Iterator[Flag]:
    ratio, (shortest, longest) = _length_per_diameter(profile), _USUAL_LENGTH_PER_DIAMETER
    if not shortest <= ratio <= longest:
        yield Flag(
            "doubtful_spacing",
            f"The LV is {ratio:.2f} times as long as it is wide. If the stack covers it, check "
            f"that the slices are {profile.slice_spacing_mm:.3g} mm apart, as the header says.",
        )


def _cycle_faults(profile: StackProfile, stack: Volume | None) -> Iterator[Flag]:
    if cycle_checks.is_partial(profile):
        reason = (
            "The LV does not return to its first size, so the frames cover only part of the cycle "
            "and may miss ED or ES."
        )
        yield Flag("partial_cycle", reason, (Place(frame=len(profile.shows_heart) - 1),))
    if astray := cycle_checks.slices_out_of_phase(profile):
        reason = (
            "The beat in {} is out of phase with the rest, so the ejection fraction may be too low."
        )
        yield _at_slices("slices_out_of_phase", reason, profile, astray, profile.es_frame)
    if spoilt := stack and cycle_checks.spoilt_images(stack, profile):
        places = tuple(Place(_from_base(profile, [i])[0], int(frame)) for i, frame in spoilt)
        named = " and of ".join(f"slice {p.slice} in frame {p.frame}" for p in places[:3])
        reason = f"The image of {named} is unlike the frames before and after it."
        yield Flag("spoilt_image", reason, places)


def _gaps(profile: StackProfile, missing_slices: Sequence[int]) -> Iterator[Flag]:
    spanned = profile.lv_slices(profile.ed_frame)
    if filled := [index for index in spanned if index in missing_slices]:
        reason = "The scan lacks {}, filled in from the neighbours."
        yield _at_slices("missing_slice", reason, profile, filled)
    for frame in dict.fromkeys((profile.ed_frame, profile.es_frame)):
        if empty := [i for i in profile.lv_slices(frame) if not profile.lv_mm2[i, frame]]:
            reason = f"The LV has a gap at {{}} in frame {frame}."
            yield _at_slices("missing_slice", reason, profile, empty, frame)


def _jumps(profile: StackProfile, jumps: Sequence[int]) -> Iterator[Flag]:
    """Whole stacks often jump between breath-holds, so a jump counts only if the LV is short."""
    is_short = _length_per_diameter(profile) < _SHORT_LENGTH_PER_DIAMETER
    for pair in ((index, index + 1) for index in jumps):
        if np.isin(pair, profile.lv_slices(profile.ed_frame)).all():
            reason = "The image jumps between {}, as if one were left out."
            yield _at_slices("missing_slice" if is_short else "image_jump", reason, profile, pair)


def _shifts(profile: StackProfile) -> Iterator[Flag]:
    """Compares each slice with the midpoint of its neighbours, which a tilted axis leaves alone."""
    spanned = profile.lv_slices(profile.ed_frame)
    centres = profile.centre_mm[spanned, profile.ed_frame]
    # A crescent at the base is off centre by its nature.
    centres[~profile.is_ringed[spanned, profile.ed_frame]] = np.nan
    offsets = np.nan_to_num(np.linalg.norm(np.diff(centres, 2, axis=0), axis=1) / 2)
    if offsets.max(initial=0) > _SHIFT_MM:
        reason = f"The LV in {{}} lies {offsets.max():.0f} mm out of line with its neighbours."
        yield _at_slices("shifted_slice", reason, profile, [spanned[offsets.argmax() + 1]])


def _confidence_faults(profile: StackProfile, confidence: np.ndarray) -> Iterator[Flag]:
    means = np.where(profile.shows_heart, mean_confidence(profile, confidence), 1)
    if means[frame := int(means.argmin())] < _LOW_CONFIDENCE:
        doubt_mm2 = np.nan_to_num(1 - confidence) * (profile.lv_mm2 + profile.rv_mm2)
        reason = f"The model's confidence falls to {means[frame]:.2f}."
        yield _at_slices("low_confidence", reason, profile, [doubt_mm2[:, frame].argmax()], frame)
    at_ed = confidence[:, profile.ed_frame]
    if doubtful := [i for i in _inner_slices(profile) if at_ed[i] < _LOW_SLICE_CONFIDENCE]:
        yield _at_slices("low_confidence", "The model is unsure of {}.", profile, doubtful)


def _anatomy_faults(profile: StackProfile, finds_rv: bool, is_given: bool) -> Iterator[Flag]:
    name, shown = "implausible_anatomy", np.flatnonzero(profile.shows_heart)
    # People often label ED and ES alone.
    is_labelled = (profile.lv_mm2 + profile.rv_mm2).any(axis=0)
    is_sparse = is_given and is_labelled.sum() == len(shown) == 2
    if (lost := np.flatnonzero(~profile.shows_heart).tolist()) and not is_sparse:
        reason = f"No heart was found in {len(lost)} of {len(profile.shows_heart)} frames."
        yield Flag(name, reason, tuple(Place(frame=frame) for frame in lost))
    if profile.is_single_slice:
        return
    ed, es = profile.ed_frame, profile.es_frame
    is_open = (profile.cavity_mm2[:, ed] > 0) & (profile.enclosure[:, ed] < _CLOSED_ENCLOSURE)
    if opened := [index for index in _inner_slices(profile) if is_open[index]]:
        yield _at_slices(name, "The LV wall is open below the base, in {}.", profile, opened)

    cavity, mass = profile.volume_ml(profile.cavity_mm2), _mass_g(profile)
    checks: list[tuple[str, float, tuple[float, float], int]] = [
        ("The LV holds {:.0f} ml.", cavity[ed], _USUAL_CAVITY_ML, ed),
        ("The LV weighs {:.0f} g.", mass[ed], _USUAL_MASS_G, ed),
    ]
    if finds_rv:
        ratio = profile.volume_ml(profile.rv_mm2)[ed] / cavity[ed]
        checks.append(("The RV has {:.2f} times the LV's volume.", ratio, _USUAL_RV_PER_LV, ed))
    # A lone frame may be of systole, when these ratios have other ranges.
    if len(shown) > 1:
        density, change = mass[ed] / cavity[ed], mass[shown].max() / mass[shown].min()
        furthest = int(shown[np.abs(mass[shown] - mass[ed]).argmax()])
        checks += [
            ("The LV has {:.2f} g of wall per ml.", density, _USUAL_MASS_PER_CAVITY, ed),
            ("The mass varies {:.1f}-fold.", change, _USUAL_MASS_CHANGE, furthest),
            ("The LV ejects {:.0f}%.", 100 * (1 - cavity[es] / cavity[ed]), _USUAL_EF_PERCENT, es),
        ]
    for sentence, value, (lowest, highest), frame in checks:
        if not lowest <= value <= highest:
            yield Flag(name, sentence.format(value), (Place(frame=frame),))


def _inner_slices(profile: StackProfile) -> np.ndarray:
    """The LV at ED without its ends, where even experts are unsure and the wall may be open."""
    end = max(1, round(_END_MM / profile.slice_spacing_mm))
    return profile.lv_slices(profile.ed_frame)[end:-end]


def _diameters_mm(profile: StackProfile) -> np.ndarray:
    """(slices, frames) diameter of the circle with the epicardium's area."""
    return 2 * np.sqrt(profile.lv_mm2 / np.pi)


def _length_per_diameter(profile: StackProfile) -> float:
    length_mm = len(profile.lv_slices(profile.ed_frame)) * profile.slice_spacing_mm
    return length_mm / _diameters_mm(profile)[:, profile.ed_frame].max()


def _mass_g(profile: StackProfile) -> np.ndarray:
    return profile.volume_ml(profile.wall_mm2) * MYOCARDIUM_G_PER_ML


def _from_base(profile: StackProfile, indices: Sequence[int]) -> list[int]:
    return np.flatnonzero(np.isin(profile.base_to_apex, indices)).tolist()


def _at_slices(
    name: str, reason: str, profile: StackProfile, indices: Sequence, frame: int | None = None
) -> Flag:
    """`reason` may name the slices with {}. The frame is ED unless it is given."""
    slices, frame = _from_base(profile, indices), profile.ed_frame if frame is None else frame
    named = f"slice{'s' * (len(slices) > 1)} {', '.join(map(str, slices))}"
    return Flag(name, reason.format(named), tuple(Place(index, frame) for index in slices))
