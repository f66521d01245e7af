"""From a stack to regions with the paper's networks: eq. 7, then a refinement."""

import json
from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from tf_cardio.core.errors import CardioError
from tf_cardio.datasets import stacks
from tf_cardio.datasets.cache import Prepared
from tf_cardio.datasets.case import Case
from tf_cardio.experiments.dnls.settings import RefinementSettings, VanillaSettings
from tf_cardio.experiments.dnls.ventricles import split_ventricles
from tf_cardio.imaging.resampling import Bilinear
from tf_cardio.models.segmenter.confidence import expected_dice
from tf_cardio.models.segmenter.interface import Prediction, Segmenter
from tf_cardio.papers.dnls import crf
from tf_cardio.papers.dnls.eq2_characteristic import regions_from
from tf_cardio.papers.dnls.eq7_features import probability_maps
from tf_cardio.papers.dnls.level_set import NestedLevelSet
from tf_cardio.papers.dnls.regions import BACKGROUND, CAVITIES, MYOCARDIUM, as_labels, regions_of
from tf_cardio.training.model_folder import TUNED_CRF, load_model

CRF_TUNING_CASES = 20
CRF_TUNING_SLICES_PER_CASE = 3
_SLICES_AT_ONCE = 16


class Refiner:
    """From probabilities on the network's grid to regions on the scan's."""

    def __init__(self, s: RefinementSettings, is_compiled: bool = True) -> None:
        self.settings = s
        terms = s.level_set_lambda, s.level_set_epsilon, (s.level_set_c1, s.level_set_c2)
        schedule = s.level_set_time_step, s.level_set_iterations
        self.level_set = NestedLevelSet(*terms, *schedule, is_compiled)

    def regions(self, P_R: np.ndarray, g: np.ndarray, back: Bilinear) -> np.ndarray:
        """(slices, H, W). What the network's grid doesn't cover is background."""
        if self.settings.refinement == "level_set":
            # Not φ itself: it is far steeper outside the wall, so interpolating it thins the wall.
            found = regions_from(self.level_set(P_R, g), self.level_set.levels).numpy()
            P_R = np.eye(P_R.shape[-1], dtype=np.float32)[found]
        found = back.image(np.moveaxis(P_R, -1, 0)).argmax(0)
        is_covered = back.image(np.ones(g.shape[1:], np.float32)) > 0.999
        return np.where(is_covered, found, BACKGROUND)


class PaperPipeline(Refiner):
    def __init__(self, model: keras.Model, s: VanillaSettings, is_compiled: bool = True) -> None:
        super().__init__(s, is_compiled)
        self.model = model
        self.tuned: crf.CrfParameters | None = None
        images = tf.TensorSpec((None, None, None, 1))
        self._maps = tf.function(lambda x: probability_maps(model, x), [images], autograph=False)

    def probabilities(self, images: np.ndarray) -> list[np.ndarray]:
        """P_R (slices, H, W, 3) and g, like `images`."""
        starts = range(0, len(images), _SLICES_AT_ONCE)
        parts = [self._maps(images[i : i + _SLICES_AT_ONCE, ..., None]) for i in starts]
        return [np.concatenate(outputs) for outputs in zip(*parts, strict=True)]

    def tune_crf(self, validation: Sequence[Case]) -> crf.CrfParameters:
        cases = sorted(validation, key=lambda case: (case.subject, case.frame))[:CRF_TUNING_CASES]
        rng, parts = np.random.default_rng(0), []
        for stack in Prepared(cases, stacks.prepare_stack, self.settings):
            images, labels = stacks.on_network_grid(stack)
            chosen = rng.permutation(len(images))[:CRF_TUNING_SLICES_PER_CASE]
            parts.append((images[chosen], regions_of(labels[chosen], self.settings.regions)))
        images, truth = (np.concatenate(part) for part in zip(*parts, strict=True))
        return crf.tune(images, self.probabilities(images)[0], truth)

    def __call__(self, image: np.ndarray, spacing_mm: np.ndarray) -> Prediction:
        """Normalised (frames, slices, H, W) to uint8 regions, and confidence (frames, slices)."""
        forth = stacks.to_network_grid(image.shape[2:], spacing_mm)
        back = stacks.from_network_grid(image.shape[2:], spacing_mm)
        regions = np.empty(image.shape, np.uint8)
        confidence = np.zeros(image.shape[:2], np.float32)
        for frame, slices in enumerate(image):
            images = forth.image(slices).clip(0, 1)
            P_R, g = self.probabilities(images)
            regions[frame] = self.regions(self._after_crf(images, P_R), g, back)
            confidence[frame] = expected_dice(np.moveaxis(P_R, -1, 0), BACKGROUND)
        confidence[(regions == BACKGROUND).all((2, 3))] = np.nan
        return Prediction(regions, confidence)

    def _after_crf(self, images: np.ndarray, P_R: np.ndarray) -> np.ndarray:
        if self.settings.refinement != "crf":
            return P_R
        if self.tuned is None:
            raise CardioError("This model's CRF is not tuned yet; run its `train` command again.")
        return crf.refine(images, P_R, self.tuned)


def load_pipeline(folder: Path, settings: VanillaSettings) -> PaperPipeline:
    pipeline = PaperPipeline(load_model(folder), settings)
    if (folder / TUNED_CRF).is_file():
        pipeline.tuned = crf.CrfParameters(**json.loads((folder / TUNED_CRF).read_bytes()))
    return pipeline


def load_segmenter(folder: Path, settings: VanillaSettings) -> Segmenter:
    pipeline, finds_rv = load_pipeline(folder, settings), settings.regions != "lv"

    def label(image: np.ndarray, spacing_mm: np.ndarray) -> Prediction:
        regions, confidence, _ = pipeline(image, spacing_mm)
        if not finds_rv:
            return Prediction(as_labels(regions), confidence)
        frames = [split_ventricles(r == CAVITIES, r == MYOCARDIUM, spacing_mm[:2]) for r in regions]
        return Prediction(np.stack(frames), confidence)

    return Segmenter(label, finds_rv)


def signatures(folder: Path, settings: VanillaSettings) -> tuple[keras.Model, dict]:
    if settings.refinement == "crf":
        raise CardioError("The CRF is not TensorFlow; export another model.")
    pipeline = PaperPipeline(load_model(folder), settings, is_compiled=False)

    @tf.function(input_signature=[tf.TensorSpec((None, stacks.IMAGE_SIZE, stacks.IMAGE_SIZE, 1))])
    def label(image: tf.Tensor) -> dict[str, tf.Tensor]:
        P_R, g = probability_maps(pipeline.model, image)
        outputs, regions = {"region_probabilities": P_R}, tf.argmax(P_R, axis=-1)
        if settings.refinement == "level_set":
            outputs["phi"] = pipeline.level_set(P_R, g)
            regions = regions_from(outputs["phi"], pipeline.level_set.levels)
        return {"labels": tf.cast(as_labels(regions), tf.uint8), **outputs}

    return pipeline.model, {"serving_default": label}
