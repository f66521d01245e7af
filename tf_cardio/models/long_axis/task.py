"""Training the long-axis network."""

import functools

import keras
import numpy as np

from tf_cardio.core.errors import CardioError
from tf_cardio.datasets import four_chamber
from tf_cardio.datasets.cache import Arrays, Prepared
from tf_cardio.datasets.cohorts import Cohort
from tf_cardio.imaging.labels import LV_CAVITY, MYOCARDIUM, RV_CAVITY
from tf_cardio.imaging.metrics import dice
from tf_cardio.models.long_axis import cuts, examples, scenes, teaching
from tf_cardio.models.long_axis.box import SCENE_SIZE, SIZE
from tf_cardio.models.long_axis.network import objective
from tf_cardio.models.long_axis.settings import LongAxisSettings
from tf_cardio.training.task import Task, Terms, Validation, side_by_side

SHARES = {"drawn": 0.42, "real": 0.26, "joined": 0.2, "short_axis": 0.12}
# Drawing is slow, so each place in the batch keeps its kind and its drawing for this many steps.
REUSES = 5
_MARGIN = (SCENE_SIZE - SIZE) // 2


class LongAxisTask(Task):
    prepare = staticmethod(scenes.outlined_scene)

    def __init__(self, network: type, settings: LongAxisSettings, cohort: Cohort) -> None:
        views = {
            split: [case for case in cases if case.group == four_chamber.GROUP]
            for split, cases in cohort.items()
        }
        hearts = {case.subject: case for case in cohort["train"] if case.is_drawn}
        if not hearts:
            raise CardioError("This model draws its views; add --extra_data=whole_hearts:DIR.")
        super().__init__(network, settings, views)
        self.hearts = Prepared(list(hearts.values()), cuts.whole_heart, settings)
        self.slices, self.validation_slices = (
            Prepared(
                [c for c in cohort[split] if not c.is_drawn and c.group != four_chamber.GROUP],
                scenes.short_axis_scenes,
                settings,
            )
            for split in ("train", "validation")
        )
        self.taught = (
            teaching.teach(self.training_data, settings.teacher) if settings.teacher else {}
        )

    @functools.cached_property
    def sources(self) -> examples.Sources:
        views = list(self.training_data)
        taught = [{**views[index], "allowed": allowed} for index, allowed in self.taught.items()]
        return examples.Sources(list(self.hearts), taught or views, list(self.slices))

    def examples(self, step: int) -> list:
        return [
            functools.partial(self.example, (self.settings.seed, step // REUSES, place), rng)
            for place, (_, rng) in enumerate(self.draw_cases(step))
        ]

    def example(self, key: tuple[int, ...], rng: np.random.Generator) -> Arrays:
        kind = np.random.default_rng([*key, 1]).choice(list(SHARES), p=list(SHARES.values()))
        sources = self.sources
        if kind == "short_axis" and sources.slices:
            return sources.short_axis(rng)
        if kind == "real":
            return examples.view_example(sources.real(rng), rng)
        scene = _drawn(sources, key)
        return examples.view_example(sources.joined(scene, rng) if kind == "joined" else scene, rng)

    def losses(self, model: keras.Model, batch: Terms) -> Terms:
        return objective(batch["allowed"], model(batch["image"], training=True))

    def validate(self, model: keras.Model) -> Validation:
        """Against the real views' outlines, in the box that those give, and on any real slices.

        The outlines are loose, so early weights fit them as well as good ones do.
        """
        views = list(self.validation_data)
        images, outlines = (
            np.stack([view[name][_MARGIN:-_MARGIN, _MARGIN:-_MARGIN] for view in views])
            for name in ("image", "outline")
        )
        images = scenes.expanded(images)
        found = np.argmax(model.predict_on_batch(images), axis=-1)
        scores = {"dice_outline": float(np.mean(list(map(scenes.outline_dice, found, outlines))))}
        if pairs := list(self.validation_slices):
            scores["dice_short_axis"] = _short_axis_dice(model, pairs)
        shown = images[:6], outlines[:6] * 1, np.where(found <= RV_CAVITY, found, 0)[:6]
        mean = sum(scores.values()) / len(scores)
        return Validation({"dice": mean, **scores}, side_by_side(*map(list, shown)))


def _short_axis_dice(model: keras.Model, pairs: list[Arrays]) -> float:
    """Of both cavities and the wall, in the first slice of each of `scenes.short_axis_scenes`."""
    images = scenes.expanded(np.stack([pair["image"][0] for pair in pairs]))
    margin = (SIZE - scenes.SLICE_SIZE) // 2
    logits = model.predict_on_batch(np.pad(images, ((0, 0), (margin,) * 2, (margin,) * 2)))
    found = np.argmax(logits, axis=-1)[:, margin:-margin, margin:-margin]
    truth = np.stack([pair["labels"][0] for pair in pairs])
    return float(
        np.mean([dice(found == k, truth == k) for k in (LV_CAVITY, MYOCARDIUM, RV_CAVITY)])
    )


@functools.lru_cache(maxsize=256)
def _drawn(sources: examples.Sources, key: tuple[int, ...]) -> scenes.Scene:
    return sources.drawn(np.random.default_rng([*key, 2]))
