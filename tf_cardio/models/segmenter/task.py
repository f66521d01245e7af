"""Training the recommended networks."""

import keras
import numpy as np
from keras import ops

from tf_cardio.core.settings import Settings
from tf_cardio.datasets import stacks
from tf_cardio.datasets.cache import Arrays, Prepared
from tf_cardio.datasets.cohorts import Cohort
from tf_cardio.imaging.labels import LV_CAVITY, MYOCARDIUM, RV_CAVITY
from tf_cardio.models.segmenter import box_examples, heart_box
from tf_cardio.models.segmenter.losses import objective
from tf_cardio.models.segmenter.network import as_planes
from tf_cardio.training.task import Task, Terms, Validation, validate_stacks

STRUCTURES = {"lv": LV_CAVITY, "myocardium": MYOCARDIUM, "rv": RV_CAVITY}
# Of the examples, however many drawn stacks there are. They teach where the ventricles end.
DRAWN_SHARE = 0.18


class RecommendedTask(Task):
    """Each example is one slice for the labeller and one for the locator."""

    prepare = staticmethod(stacks.prepare_stack)

    def __init__(self, network: type, settings: Settings, cohort: Cohort) -> None:
        real = [case for case in cohort["train"] if not case.is_drawn]
        super().__init__(network, settings, cohort | {"train": real})
        drawn = [case for case in cohort["train"] if case.is_drawn]
        self.drawn = Prepared(drawn, stacks.prepare_stack, settings)

    def losses(self, model: keras.Model, batch: Terms) -> Terms:
        alpha, weights = self.settings.alpha, (batch["is_by_expert"], batch["is_undisputed"])
        boxes = ops.moveaxis(heart_box.standardise(batch["box"]), 1, -1)
        planes = as_planes(model.labeller(boxes, training=True))
        box = objective(batch["box_labels"], planes, alpha, *weights)
        coarse = as_planes(model.locator(batch["coarse"], training=True))
        locator_loss = objective(batch["coarse_labels"], coarse, alpha)["loss"]
        return box | {"loss": box["loss"] + locator_loss, "locator_loss": locator_loss}

    def example(self, index: int, rng: np.random.Generator) -> Arrays:
        is_drawn = len(self.drawn) > 0 and rng.random() < DRAWN_SHARE
        if is_drawn:
            stack = self.drawn[int(rng.integers(len(self.drawn)))]
        else:
            stack = self.training_data[index]
        box, box_labels, place = box_examples.box_example(stack, rng)
        coarse, coarse_labels = box_examples.coarse_example(stack, rng)
        is_anatomy = is_drawn or self.settings.base_labels == "trusted"
        is_undisputed = is_anatomy or not box_examples.is_disputed(stack, place)
        return {
            "box": box,
            "is_by_expert": np.full((1, 1), not is_anatomy, np.float32),
            "is_undisputed": np.full((1, 1), is_undisputed, np.float32),
            "box_labels": box_labels.astype(np.int32),
            "coarse": coarse,
            "coarse_labels": coarse_labels.astype(np.int32),
        }

    def validate(self, model: keras.Model) -> Validation:
        """The labeller alone, in the true heart's box."""

        def labelled(stack: Arrays) -> tuple[np.ndarray, ...]:
            spacing_mm = stack["spacing_mm"].astype(np.float32)
            pose = heart_box.HeartPose.from_labels(stack["labels"], spacing_mm)
            sampler = pose.box_sampler(stack["labels"].shape[1:], spacing_mm[:2])
            boxes = heart_box.standardise(sampler(np.float32(stack["image"])))
            shares = [sampler(np.float32(stack["labels"] == v)) for v in STRUCTURES.values()]
            images = heart_box.with_neighbours(boxes, heart_box.neighbour_reach(spacing_mm[2]))
            truth = np.argmax([1 - sum(shares), *shares], axis=0)
            return boxes.numpy(), truth, np.argmax(model(images)["regions"], axis=-1)

        return validate_stacks(map(labelled, self.validation_data), STRUCTURES)
