"""Any segmentation model as a function from a scan to the package's labels."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tf_cardio.datasets import stacks
from tf_cardio.imaging.volume import Volume
from tf_cardio.measuring.doubt import Doubt


class Prediction(NamedTuple):
    """uint8 labels, each image's confidence in [0, 1], and the doubt if the model can tell it."""

    labels: np.ndarray
    confidence: np.ndarray
    doubt: Doubt | None = None


# From a normalised (frames, slices, H, W) and its spacing in mm.
Pipeline = Callable[[np.ndarray, np.ndarray], Prediction]


@dataclasses.dataclass(frozen=True)
class Segmenter:
    pipeline: Pipeline
    finds_rv: bool = True

    def __call__(self, stack: Volume) -> Prediction:
        """(x, y, slices, frames) to labels of that shape, and confidence (slices, frames)."""
        image = stacks.normalise(stack.array.transpose(3, 2, 0, 1))
        labels, confidence, doubt = self.pipeline(image, stack.spacing_mm)
        return Prediction(labels.transpose(2, 3, 1, 0), confidence.T, doubt)
