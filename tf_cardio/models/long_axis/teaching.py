"""Whole labels for the real views, from an earlier model that learnt from their outlines."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage, special

from tf_cardio.core import storage
from tf_cardio.core.errors import CardioError
from tf_cardio.core.progress import say, tracked
from tf_cardio.datasets.cache import Arrays
from tf_cardio.models.long_axis import anatomy, scenes
from tf_cardio.models.long_axis.box import LABEL_COUNT
from tf_cardio.models.long_axis.network import LongAxisNetwork
from tf_cardio.training.model_folder import load_model

# Where the teacher is less sure than this, the student may choose between its likely labels.
SURE, LIKELY = 0.8, 0.15
# A teacher that fits an outline worse than this is wrong, or the picture shows another view.
LEAST_OUTLINE_DICE = 0.88
_BITS = (1 << np.arange(LABEL_COUNT)).astype(np.uint8)


def teach(views: Sequence[Arrays], teacher_dir: str) -> dict[int, np.ndarray]:
    """By the index of each `outlined_scene` that the teacher fits, the labels now allowed."""
    teacher = load_model(storage.place(teacher_dir))
    if not isinstance(teacher, LongAxisNetwork):
        raise CardioError(f"--teacher={teacher_dir} labels no views; give a long-axis model.")
    taught = {}
    for index, view in enumerate(tracked(views, "Labelling real views")):
        image = scenes.expanded(view["image"])
        logits = teacher.predict_on_batch(np.stack([image, image[:, ::-1]]))
        straight, mirrored = special.softmax(logits, -1)
        chances = (straight + mirrored[:, ::-1]) / 2
        if scenes.outline_dice(chances.argmax(-1), view["outline"]) >= LEAST_OUTLINE_DICE:
            taught[index] = allowed_by(chances)
    if not taught:
        raise CardioError(f"--teacher={teacher_dir} fits no outline; train it for longer.")
    say(f"The teacher labelled {len(taught)} of {len(views)} views. The rest are left out.")
    return taught


def allowed_by(chances: np.ndarray) -> np.ndarray:
    """From (H, W, labels) to a `Scene.allowed`. An outline is kept, but not a patch of doubt."""
    likely = ((chances > LIKELY) * _BITS).sum(-1, dtype=np.uint8)
    is_unsure = ndimage.binary_opening(chances.max(-1) < SURE, np.ones((3, 3)))
    return _BITS[anatomy.in_one_piece(chances.argmax(-1))] | likely * is_unsure
