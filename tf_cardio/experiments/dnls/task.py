"""Training the DNLS network and the vanilla CNN."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np

from tf_cardio.core import files, own_files
from tf_cardio.datasets import stacks
from tf_cardio.datasets.cache import Arrays
from tf_cardio.datasets.cohorts import Cohort
from tf_cardio.experiments.dnls import rv_wall
from tf_cardio.experiments.dnls.pipeline import load_pipeline
from tf_cardio.papers.dnls import regions
from tf_cardio.papers.dnls.eq4_to_6_losses import objective
from tf_cardio.training.model_folder import TUNED_CRF
from tf_cardio.training.task import Task, Terms, Validation, validate_stacks


class SegmentationTask(Task):
    prepare = staticmethod(stacks.prepare_stack)

    def __init__(self, network: type[keras.Model], settings: Any, cohort: Cohort) -> None:
        cohort = {name: rv_wall.cases_for(settings.regions, part) for name, part in cohort.items()}
        super().__init__(network, settings, cohort)

    def losses(self, model: keras.Model, batch: Terms) -> Terms:
        alpha = getattr(self.settings, "alpha", 0)
        return objective(batch["R"], model(batch["U"], training=True), alpha)

    def examples(self, step: int) -> list[Callable[[], Arrays]]:
        """Every slice of one frame of each of `batch_size` subjects, or a random few."""
        makers: list[Callable[[], Arrays]] = []
        for index, rng in self.draw_cases(step):
            stack, count = self.training_data[index], self.settings.slices_per_subject or None
            chosen = rng.permutation(len(stack["image"]))[:count]
            pairs = zip(chosen, rng.spawn(len(chosen)), strict=True)
            makers += [functools.partial(self._slice, stack, *pair) for pair in pairs]
        return makers

    def _slice(self, stack: Arrays, index: int, rng: np.random.Generator) -> Arrays:
        image, labels, size = stack["image"][index], stack["labels"][index], self.settings.crop_size
        U, labels = stacks.augment_slice(image, labels, stack["spacing_mm"], size, rng)
        return {"U": U[..., None], "R": regions.regions_of(labels, self.settings.regions)}

    def validate(self, model: keras.Model) -> Validation:
        """The network's argmax on its own grid, without the level set."""

        def labelled(stack: Arrays) -> tuple[np.ndarray, ...]:
            images, labels = stacks.on_network_grid(stack)
            truth = regions.regions_of(labels, self.settings.regions)
            found = model.predict_on_batch(images[..., None])["regions"].argmax(-1)
            return images, regions.as_labels(truth), regions.as_labels(found)

        structures = {name: regions.as_labels(r) for name, r in regions.STRUCTURES.items()}
        return validate_stacks(map(labelled, self.validation_data), structures)

    def finish(self, folder: Path) -> None:
        """Tunes the CRF for `segment`, which has no validation subjects."""
        is_wanted = self.settings.refinement == "crf" and not self.settings.missing_extra()
        if is_wanted and not own_files.is_users(folder, TUNED_CRF):
            tuned = load_pipeline(folder, self.settings).tune_crf(self.validation_data.cases)
            with own_files.writing(folder) as draft:
                files.write_json(draft.path / TUNED_CRF, tuned._asdict())
