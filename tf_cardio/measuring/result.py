"""The one result that goes from `segment` to `measure` to `reconstruct`."""

import dataclasses
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import nibabel as nib
import numpy as np

from tf_cardio.core.errors import Flag, Place
from tf_cardio.imaging.volume import Volume
from tf_cardio.imaging.voxel_grid import VoxelGrid
from tf_cardio.io.scan import Scan
from tf_cardio.measuring import segments, slice_gaps
from tf_cardio.measuring.measurements import FrameMeasurements, VentricularFunction
from tf_cardio.measuring.stack_profile import StackProfile
from tf_cardio.measuring.view import View


@dataclasses.dataclass(frozen=True)
class ViewOrigin:
    """What a long-axis view was made from. `grid` is that of its labels too."""

    checksum: str
    grid: VoxelGrid
    frame_interval_ms: float | None

    @classmethod
    def of(cls, volume: Volume, frame_interval_ms: float | None) -> "ViewOrigin":
        return cls(checksum(volume), VoxelGrid.of(volume), frame_interval_ms)


@dataclasses.dataclass(frozen=True)
class Provenance:
    """What the input told, and labels alone can't. It outlasts their correction.

    Attributes:
        description: What was read.
        series: A line for the series that were used, and for those that were left.
        concerns: Flags raised while reading.
        missing_slices: Those of `stack_grid` that the input lacks.
        jumps: Those after which the image changes as if a slice were left out.
        checksum: Of the input's voxels. It and the grids are None in results of version 0.1.
        file_grid: That of the labels as they are written.
        stack_grid: That of the labels as they are measured.
        first_sizes: In place of a checksum: the LV in each frame, as version 0.1 measured it.
        heart_rate_bpm: None unless the input states it, as is `bsa_m2`, the body's surface area.
        views: Of the stack's long-axis views, by name.
        lone_view: If the input is one long-axis view, its kind.
    """

    description: str
    frame_interval_ms: float | None = None
    series: Sequence[str] = ()
    concerns: Sequence[Flag] = ()
    missing_slices: Sequence[int] = ()
    jumps: Sequence[int] = ()
    checksum: str | None = None
    file_grid: VoxelGrid | None = None
    stack_grid: VoxelGrid | None = None
    first_sizes: Sequence[float] = ()
    heart_rate_bpm: float | None = None
    bsa_m2: float | None = None
    views: Mapping[str, ViewOrigin] = dataclasses.field(default_factory=dict)
    lone_view: str | None = None

    @classmethod
    def of_scan(cls, scan: Scan) -> "Provenance":
        return cls(
            description=scan.description,
            frame_interval_ms=scan.frame_interval_ms,
            series=[str(use) for use in scan.series],
            concerns=list(scan.concerns),
            missing_slices=[int(index) for index in scan.missing_slices],
            # Positions say for certain whether a slice is missing.
            jumps=[] if scan.has_slice_positions else slice_gaps.find_jumps(scan.stack),
            checksum=checksum(scan.stack),
            file_grid=scan.file_grid,
            stack_grid=VoxelGrid.of(scan.stack),
            heart_rate_bpm=scan.heart_rate_bpm,
            bsa_m2=scan.bsa_m2,
        )

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Provenance":
        grids = {k: VoxelGrid(**content[k]) for k in ("file_grid", "stack_grid") if content.get(k)}
        concerns = [_flag(**concern) for concern in content.get("concerns", ())]
        views = {
            name: ViewOrigin(**origin | {"grid": VoxelGrid(**origin["grid"])})
            for name, origin in content.get("views", {}).items()
        }
        fields: dict[str, Any] = content | grids | {"concerns": concerns, "views": views}
        return cls(**fields)


@dataclasses.dataclass(frozen=True, eq=False)
class Segmentation:
    """One heart's labels and what they measure, whoever made them.

    Attributes:
        labels: On the input's grid.
        label_values: What they mean: {"lv": 1, "wall": 2, "rv": 3}, "rv" only if it was sought.
            A long-axis view by itself also has "la" and "ra", the atria.
        stack: The same labels as they were measured, (x, y, slices, frames).
        measurements: One for each frame.
        function: None unless two frames were measured.
        flags: Reasons to look at the labels before using the numbers.
        notes: What else was noticed, and seldom changes them.
        confidence: (frames,) the Dice that the model expects of its labels; None for people's.
        wall_thickness_mm: (17,) at ED, in the order of the AHA's segments; NaN where not measured.
        profile: Of `stack`, without the frames that are labelled only in part.
        orientation: Where the septum and the anterior wall lie in `stack`; None without an RV.
        assembled_scan: For a scan in several files, that scan on the grid of `labels`.
        views: The long-axis views by name, such as "4ch", if they agree with the stack.
        left_out_views: Those that don't. Nothing is measured from them.
        is_edited: Whether the labels were corrected after they were written.
        name: The case's name, as the commands give it. Empty for an image in memory.
        source: The input's path. Empty for an image in memory.
    """

    labels: nib.Nifti1Image = dataclasses.field(repr=False)
    label_values: dict[str, int] = dataclasses.field(repr=False)
    stack: Volume = dataclasses.field(repr=False)
    measurements: list[FrameMeasurements] = dataclasses.field(repr=False)
    function: VentricularFunction | None
    flags: list[Flag]
    notes: list[Flag]
    confidence: np.ndarray | None = dataclasses.field(repr=False)
    wall_thickness_mm: np.ndarray = dataclasses.field(repr=False)
    provenance: Provenance = dataclasses.field(repr=False)
    profile: StackProfile = dataclasses.field(repr=False)
    orientation: segments.Orientation | None = dataclasses.field(repr=False)
    assembled_scan: nib.Nifti1Image | None = dataclasses.field(default=None, repr=False)
    views: dict[str, View] = dataclasses.field(default_factory=dict, repr=False)
    left_out_views: dict[str, View] = dataclasses.field(default_factory=dict, repr=False)
    is_edited: bool = False
    name: str = ""
    source: str = ""

    @property
    def description(self) -> str:
        """What was read from the input."""
        return self.provenance.description

    @property
    def is_lone_view(self) -> bool:
        """Whether the case is one long-axis view. `stack` is then that view's slice."""
        return self.provenance.lone_view is not None

    @property
    def all_views(self) -> dict[str, View]:
        return dict(sorted((self.views | self.left_out_views).items()))

    def is_users_view(self, name: str) -> bool:
        """Whether that view's labels were corrected, or were given to `measure` as labels."""
        view, origin = self.all_views[name], self.provenance.views.get(name)
        is_given = origin is not None and origin.checksum == checksum(view.labels)
        return view.is_edited or (is_given and self.confidence is None)

    def with_flags(self, flags: Iterable[Flag]) -> "Segmentation":
        return dataclasses.replace(self, flags=joined([*self.flags, *flags]))

    def to_json(self) -> dict[str, Any]:
        """Everything but the images."""
        confidence = [None] * len(self.measurements)
        if self.confidence is not None:
            confidence = self.confidence.tolist()
        frames = zip(self.measurements, confidence, strict=True)
        views = {} if self.is_lone_view else self.all_views
        edited_views = [name for name, view in views.items() if view.is_edited]
        return table_content(
            [vars(frame) | {"confidence": value} for frame, value in frames],
            self.function,
            self.flags,
            self.provenance,
            self.is_edited or bool(edited_views),
            self.notes,
        ) | {
            "segments": segments.rows(self.wall_thickness_mm, self.orientation is not None),
            "label_values": self.label_values,
            "labels_checksum": checksum(self.stack),
            "views_checksum": " ".join(checksum(view.labels) for view in views.values()),
            "edited_stack": self.is_edited,
            "edited_views": edited_views,
        }


def table_content(
    frames: list[dict[str, Any]],
    function: Any,
    flags: Sequence[Flag],
    provenance: Provenance,
    is_edited: bool,
    notes: Sequence[Flag] = (),
) -> dict[str, Any]:
    """What the tables need of any command's case. `function` is a dataclass, or None."""
    return {
        "frames": frames,
        "function": function and vars(function),
        "flags": {flag.name: flag.reason for flag in flags},
        "notes": {note.name: note.reason for note in notes},
        "places": {flag.name: flag.places for flag in (*flags, *notes) if flag.places},
        "edited": is_edited,
        "provenance": dataclasses.asdict(provenance),
    }


def stored_flags(content: dict[str, Any], key: str = "flags") -> list[Flag]:
    """Those that `table_content` was given as `key`, which may be "notes"."""
    places, reasons = content.get("places", {}), content.get(key, {})
    return [_flag(name, reason, places.get(name, ())) for name, reason in reasons.items()]


def _flag(name: str, reason: str, places: Iterable[Sequence] = ()) -> Flag:
    return Flag(name, reason, tuple(Place(*place) for place in places))


def joined(flags: Iterable[Flag]) -> list[Flag]:
    """One flag of each name, with all of its reasons and places."""
    by_name: dict[str, Flag] = {}
    for flag in flags:
        first = by_name.setdefault(flag.name, flag)
        if flag.reason not in first.reason:
            places = tuple(dict.fromkeys(first.places + flag.places))
            by_name[flag.name] = Flag(flag.name, f"{first.reason} {flag.reason}", places)
    return list(by_name.values())


def checksum(volume: Volume) -> str:
    """Tells one volume (x, y, slices, frames) from another, whatever file it came from."""
    value = zlib.crc32(np.rint(100 * volume.spacing_mm).astype(np.int64).tobytes())
    for frame in volume.array.T:
        value = zlib.crc32(np.ascontiguousarray(frame).data, value)
    return f"{'x'.join(map(str, volume.array.shape))}:{value:08x}"
