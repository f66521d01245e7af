"""A labelled long-axis view of a heart."""

import dataclasses

from tf_cardio.imaging.volume import Volume


@dataclasses.dataclass(frozen=True, eq=False)
class View:
    """
    Attributes:
        name: "2ch", "3ch" or "4ch"; "long_axis" for a view by itself whose kind is not known.
        labels: uint8 (x, y, 1, frames): 1 LV, 2 wall, 3 RV, 4 left atrium, 5 right atrium.
        scan: On the grid of `labels`, if it is at hand.
    """

    name: str
    labels: Volume = dataclasses.field(repr=False)
    frame_interval_ms: float | None = None
    scan: Volume | None = dataclasses.field(default=None, repr=False)

    @property
    def frame_count(self) -> int:
        return self.labels.array.shape[3]

    def frame_at(self, frame: int, frame_count: int) -> int:
        """The frame at the same phase of the beat as `frame` of another cine of `frame_count`."""
        return round(frame * self.frame_count / frame_count) % self.frame_count
