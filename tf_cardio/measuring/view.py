"""A labelled long-axis view of a heart."""

import dataclasses

import nibabel as nib
import numpy as np

from tf_cardio.imaging.labels import LV_CAVITY
from tf_cardio.imaging.volume import Volume
from tf_cardio.io import nifti
from tf_cardio.io.study.assembly import Sources


@dataclasses.dataclass(frozen=True, eq=False)
class View:
    """
    Attributes:
        name: "2ch", "3ch" or "4ch"; "long_axis" for a view by itself whose kind is not known.
        labels: uint8 (x, y, 1, frames): 1 LV, 2 wall, 3 RV, 4 left atrium, 5 right atrium.
        scan: On the grid of `labels`, if it is at hand.
        is_edited: Whether the labels were corrected after they were written.
        dicom_sources: The images behind `scan`, while it is being segmented from DICOM.
    """

    name: str
    labels: Volume = dataclasses.field(repr=False)
    frame_interval_ms: float | None = None
    scan: Volume | None = dataclasses.field(default=None, repr=False)
    is_edited: bool = False
    dicom_sources: Sources | None = dataclasses.field(default=None, repr=False)

    @property
    def frame_count(self) -> int:
        return self.labels.array.shape[3]

    @property
    def image(self) -> nib.Nifti1Image:
        """The labels as they are written."""
        return self.as_image(self.labels.array)

    def as_image(self, array: np.ndarray) -> nib.Nifti1Image:
        image = nifti.to_image(
            self.labels.with_array(array if self.frame_count > 1 else array[..., 0])
        )
        image.header.set_xyzt_units("mm", "sec")
        image.header["pixdim"][4] = (self.frame_interval_ms or 0) / 1000
        return image

    def frame_at(self, frame: int, frame_count: int) -> int:
        """The frame at the same share of the beat as `frame` of another cine of `frame_count`."""
        return round(frame * self.frame_count / frame_count) % self.frame_count

    def paired_frames(self, stack: Volume) -> list[int | None]:
        """For each frame of labels (x, y, slices, frames), the view's at that phase, if it has one.

        Two cines pair by their share of the beat. Where either has only two frames labelled, or
        one, the largest LVs pair, and the smallest.
        """
        own, other = cavity_sizes(self.labels), cavity_sizes(stack)
        fewest = min(len(own), len(other))
        count = stack.array.shape[3]
        if fewest > 2:
            pairs = {frame: self.frame_at(frame, count) for frame in other}
        else:
            pairs = {
                pick(other, key=other.__getitem__): pick(own, key=own.__getitem__)
                for pick in (max, min)[:fewest]
            }
        return [pairs[frame] if pairs.get(frame) in own else None for frame in range(count)]


def cavity_sizes(labels: Volume) -> dict[int, int]:
    """The LV cavity's voxels, for each frame that has any."""
    sizes = (int(np.count_nonzero(frame == LV_CAVITY)) for frame in labels.array.T)
    return {frame: size for frame, size in enumerate(sizes) if size}
