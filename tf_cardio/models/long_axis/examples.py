"""Training examples: drawn views, real ones, halves of two joined, and real short-axis slices."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from tf_cardio.datasets.cache import Arrays
from tf_cardio.datasets.stacks import log_uniform
from tf_cardio.imaging.labels import BACKGROUND, LV_CAVITY, RIGHT_ATRIUM, RV_CAVITY
from tf_cardio.imaging.resampling import rotation_2d
from tf_cardio.models.long_axis import cuts, painting, scenes
from tf_cardio.models.long_axis.box import AORTA, PIXEL_MM, SCENE_SIZE, SIZE, VALVE_ROWS, Box
from tf_cardio.models.long_axis.scenes import VALVE, Scene, bits
from tf_cardio.models.segmenter.appearance import vary_appearance

# Of the examples. These are turned any way and far off centre, as in the search for the heart.
SEARCH_SHARE = 0.2
# The label of each `allowed` that leaves no choice.
_ONLY_LABEL = np.zeros(scenes.ANY + 1, np.uint8)
_ONLY_LABEL[1 << np.arange(AORTA + 1)] = np.arange(AORTA + 1)


@dataclasses.dataclass(frozen=True, eq=False)
class Sources:
    """What `cuts.whole_heart`, `scenes.outlined_scene` and `scenes.short_axis_scenes` gave."""

    hearts: Sequence[Arrays]
    views: Sequence[Arrays]
    slices: Sequence[Arrays]

    def real(self, rng: np.random.Generator) -> Scene:
        view = _any(self.views, rng)
        image = scenes.expanded(view["image"])
        blood = np.float32(np.percentile(image[view["outline"]], 70) or 1)
        return Scene(image / blood, view["allowed"])

    def drawn(self, rng: np.random.Generator) -> Scene:
        chambers = rng.choice([2, 3, 4], p=[0.32, 0.3, 0.38])
        labels = cuts.cut_view(_any(self.hearts, rng), chambers, rng)
        real = self.real(rng)
        if chambers < 4 and rng.random() < 0.5:
            real = _mirrored(real)
        is_chest = ndimage.minimum_filter(real.allowed == bits(BACKGROUND), 7)
        is_real = ndimage.uniform_filter(np.float32(is_chest), 7) * (rng.random() < 0.6)
        image = painting.paint(labels, real.image, is_real, rng)
        return Scene(image, np.uint8(1) << np.where(labels > AORTA, 0, labels).astype(np.uint8))

    def joined(self, drawn: Scene, rng: np.random.Generator) -> Scene:
        """A real lateral wall beside another half. Only these show real texture without an RA."""
        real = self.real(rng)
        if rng.random() < 0.55:
            return _joined(real, drawn, rng)
        other = _mirrored(self.real(rng))
        image, allowed = _joined(real, other, rng)
        right_heart = np.uint8(bits(RV_CAVITY, RIGHT_ATRIUM))
        return Scene(image, np.where(allowed & right_heart, allowed & ~right_heart | 1, allowed))

    def short_axis(self, rng: np.random.Generator) -> Arrays:
        """Mostly stretched, to look more like a long axis."""
        pair, index = _any(self.slices, rng), rng.integers(2)
        scene = Scene(scenes.expanded(pair["image"][index]), np.uint8(1) << pair["labels"][index])
        zoom = PIXEL_MM / scenes.SLICE_PIXEL_MM * log_uniform(rng, 1.2)
        steps = zoom * rotation_2d(rng.uniform(0, 7)) / (max(rng.uniform(0.8, 1.9), 1), 1)
        steps = steps @ rotation_2d(rng.normal(0, 0.3))
        return _seen(scene, Box(scenes.SLICE_SIZE / 2 + rng.normal(0, 6, 2), steps), rng)


def view_example(scene: Scene, rng: np.random.Generator) -> Arrays:
    """`image` and `allowed`, both (SIZE, SIZE), from a box that is a little off."""
    is_search = rng.random() < SEARCH_SHARE
    turn = rng.uniform(0, 7) if is_search else rng.normal(0, 0.17)
    zoom = np.exp(rng.normal(0.03, 0.22 if is_search else 0.1))
    steps = zoom * rotation_2d(turn) @ (np.eye(2) + rng.normal(0, 0.05, (2, 2)))
    centre = VALVE + rng.normal((-VALVE_ROWS, 6), 24 if is_search else 7, 2)
    return _seen(scene, Box(centre, steps), rng)


def _seen(scene: Scene, box: Box, rng: np.random.Generator) -> Arrays:
    positions = box._replace(steps=box.steps * (1, rng.choice([-1, 1]))).positions()
    bends = np.stack([cuts.noise(rng, 18)[:SIZE, :SIZE] for _ in range(2)])
    positions += np.float32(rng.uniform(0, 2.5)) * bends
    image = ndimage.map_coordinates(scene.image, positions, order=1)
    rows, columns = (positions + 1.5).clip(0, len(scene.image) + 1).astype(np.intp)
    allowed = np.pad(scene.allowed, 1, constant_values=bits(BACKGROUND))[rows, columns]
    # Some changes paint around the heart, and so need to know all of it.
    is_known = (allowed & (allowed - 1) == 0).mean() > 0.93
    image = vary_appearance(image[None] / (image.max() or 1), _ONLY_LABEL[allowed] * is_known, rng)
    return {"image": np.float16(image[0] / (image.max() or 1)), "allowed": allowed}


def _any(items: Sequence[Arrays], rng: np.random.Generator) -> Arrays:
    return items[int(rng.integers(len(items)))]


def _mirrored(scene: Scene) -> Scene:
    """About the LV's axis."""
    columns = np.abs(2 * VALVE[1] - np.arange(SCENE_SIZE))
    return Scene(scene.image[:, columns], scene.allowed[:, columns])


def _joined(left: Scene, right: Scene, rng: np.random.Generator) -> Scene:
    """Along the LV's axis. `left` is stretched until the apexes meet."""
    seam = VALVE[1] + int(rng.integers(-3, 4))
    lengths = [
        np.count_nonzero(scene.allowed[: VALVE[0], seam] & bits(LV_CAVITY)) + 1
        for scene in (left, right)
    ]
    rows = VALVE[0] + (np.arange(SCENE_SIZE) - VALVE[0]) * lengths[0] / lengths[1]
    rows = np.rint(rows).astype(int).clip(0, SCENE_SIZE - 1)
    image, allowed = left.image[rows], left.allowed[rows]
    share = np.float32((np.arange(SCENE_SIZE) - seam) / rng.uniform(5, 12) + 0.5).clip(0, 1)
    allowed = allowed * (share < 0.8) | right.allowed * (share > 0.2)
    return Scene(image + share * (right.image - image), allowed)
