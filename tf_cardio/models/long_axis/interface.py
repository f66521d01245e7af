"""What a long-axis model does, without TensorFlow."""

from typing import Protocol

from tf_cardio.imaging.volume import Volume


class ViewLabeller(Protocol):
    def __call__(self, view: Volume, stack_labels: Volume | None = None) -> Volume:
        """A cine (x, y, 1, frames) to uint8 labels on its grid, all 0 if it shows no heart.

        Args:
            stack_labels: (x, y, slices, frames) in the same patient space. They say where to look.
        """
