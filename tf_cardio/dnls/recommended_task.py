"""Training the recommended networks."""

import functools
from collections.abc import Callable, Mapping

import keras
import numpy as np

from tf_cardio.analysis import metrics
from tf_cardio.analysis.overlay import side_by_side
from tf_cardio.data import box_examples, heart_box, stacks
from tf_cardio.data.cache import Arrays, Prepared
from tf_cardio.data.datasets import Cohort
from tf_cardio.dnls import losses
from tf_cardio.dnls.unet import RecommendedNetwork
from tf_cardio.imaging.labels import LV_CAVITY, MYOCARDIUM, RV_CAVITY, RV_WALL
from tf_cardio.layers.replicas import Tensor
from tf_cardio.settings import Settings
from tf_cardio.training.task import Stage, Task, Validation

STRUCTURES = {"lv": LV_CAVITY, "myocardium": MYOCARDIUM, "rv": RV_CAVITY}
# Of the examples, however many --extra_phantoms there are. They teach what an atrium is.
PHANTOM_SHARE = 0.12


class RecommendedTask(Task):
    """Each example is one slice for the labeller and one for the locator."""

    def __init__(self, settings: Settings, cohort: Cohort) -> None:
        own = [case for case in cohort["train"] if not case.is_extra_phantom]
        super().__init__(settings, cohort | {"train": own}, stacks.prepare_stack)
        phantoms = [case for case in cohort["train"] if case.is_extra_phantom]
        self.phantoms = Prepared(phantoms, stacks.prepare_stack, settings)

    def new_model(self) -> keras.Model:
        return RecommendedNetwork()

    def stages(self, model: keras.Model) -> list[Stage]:
        def terms(batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
            box = self._terms(batch["box_labels"], model(batch["box"], training=True))
            coarse = model.locate(batch["coarse"], training=True)
            locator_loss = self._terms(batch["coarse_labels"], coarse)["loss"]
            return box | {"loss": box["loss"] + locator_loss, "locator_loss": locator_loss}

        return [Stage(terms, model.trainable_variables)]

    def _terms(self, labels: Tensor, logits: dict[str, Tensor]) -> dict[str, Tensor]:
        terms = losses.objective(labels, logits, self.settings.alpha)
        dice_loss = losses.batch_dice_loss(labels, logits["regions"])
        return terms | {"loss": terms["loss"] + dice_loss, "dice_loss": dice_loss}

    def examples(self, step: int) -> list[Callable[[], Arrays]]:
        return [functools.partial(self._example, *draw) for draw in self.draw_cases(step)]

    def _example(self, index: int, rng: np.random.Generator) -> Arrays:
        if len(self.phantoms) and rng.random() < PHANTOM_SHARE:
            stack = self.phantoms[int(rng.integers(len(self.phantoms)))]
        else:
            stack = self.training_data[index]
        box, box_labels = box_examples.box_example(stack, rng)
        coarse, coarse_labels = box_examples.coarse_example(stack, rng)
        return {
            "box": box,
            "box_labels": box_labels.astype(np.int32),
            "coarse": coarse,
            "coarse_labels": coarse_labels.astype(np.int32),
        }

    def validate(self, model: keras.Model) -> Validation:
        """The labeller alone, in the true heart's box."""
        scores, shown = [], []
        for index in range(len(self.validation_data)):
            stack = self.validation_data[index]
            spacing_mm = stack["spacing_mm"]
            pose = heart_box.HeartPose.from_labels(stack["labels"], spacing_mm)
            sampler = pose.box_sampler(stack["labels"].shape[1:], spacing_mm)
            boxes = heart_box.standardise(sampler.image(stack["image"]))
            truth = sampler.labels(stack["labels"])
            truth[truth == RV_WALL] = 0
            logits = model(heart_box.with_neighbours(boxes, spacing_mm[2]))["regions"]
            labels = np.argmax(logits, axis=-1)
            scores.append([metrics.dice(labels == v, truth == v) for v in STRUCTURES.values()])
            shown += [[a[len(a) // 2] for a in (boxes, truth, labels)]] if index < 6 else []
        each = {f"dice_{n}": float(s) for n, s in zip(STRUCTURES, np.mean(scores, 0), strict=True)}
        picture = side_by_side(*zip(*shown, strict=True))
        return Validation({"dice": float(np.mean(scores)), **each}, picture)
