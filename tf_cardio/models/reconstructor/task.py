"""Training the recommended reconstruction on planes cut at random."""

import functools
import math
from collections.abc import Callable, Mapping

import keras
import numpy as np
from keras import ops

from tf_cardio.core import files, own_files
from tf_cardio.core.errors import CardioError
from tf_cardio.core.settings import Settings
from tf_cardio.core.storage import Place
from tf_cardio.datasets import sampling
from tf_cardio.datasets.cache import Arrays
from tf_cardio.datasets.cohorts import Cohort
from tf_cardio.imaging import rays
from tf_cardio.layers.replicas import Tensor, share_of_mean
from tf_cardio.models.reconstructor import acquisition, fit, prior, rv_rays
from tf_cardio.models.reconstructor.calibration import calibrate
from tf_cardio.models.reconstructor.evidence import RADIUS_UNIT_MM, all_evidence_of
from tf_cardio.models.reconstructor.posterior import NINETY_PERCENT, sound
from tf_cardio.models.reconstructor.serving import reconstructor_of
from tf_cardio.models.reconstructor.training_shapes import ShapePool, prepare_heart
from tf_cardio.models.reconstructor.varied_heart import VariedHeart
from tf_cardio.training.model_folder import INTERVALS, load_model
from tf_cardio.training.task import Task, Terms, Validation

PRIOR_EXAMPLES_PER_CASE = 2
MOST_PRIOR_EXAMPLES = 1000
VALIDATION_EXAMPLES_PER_CASE = 8
MOST_VALIDATED = 240
LEAST_TO_CALIBRATE = 10
# An example costs more to make than to learn from, so each is drawn several times from a window.
WINDOW = 4096
# In the opening the outer surface should lie this far inside the cavity, so that no lid forms.
OPENING_MARGIN_MM = 1.5
_PRIOR, _TRAINING, _VALIDATION = range(3)


def crps(error: Tensor, variance: Tensor) -> Tensor:
    """The continuous ranked probability score of a Gaussian: |error| if it is certain."""
    sigma = ops.sqrt(variance + 1e-4)
    z = error / sigma
    spread = math.sqrt(2 / math.pi) * ops.exp(-ops.square(z) / 2) - 1 / math.sqrt(math.pi)
    return error * ops.erf(z / math.sqrt(2)) + sigma * spread


def interval_loss(error: Tensor, sigma: Tensor) -> Tensor:
    """Least where nine errors in ten are within `NINETY_PERCENT` σ, however heavy their tails.

    It is the pinball loss of that quantile, on the logarithms.
    """
    over = ops.log(ops.stop_gradient(ops.abs(error)) + 1e-3) - ops.log(NINETY_PERCENT * sigma)
    return 5 * ops.maximum(0.9 * over, -0.1 * over)


def losses(truth: Tensor, outputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """For radii (batch, 2, ROWS, COLUMNS). Errors are in shares of the wall's volume, like Dice."""
    cavity, outer = ops.unstack(truth, axis=1)
    found_cavity, found_outer = ops.unstack(outputs["radii"], axis=1)
    cavity_loading, outer_loading = ops.unstack(outputs["loadings"], axis=2)
    target = ops.where(outer - cavity > 0.3, outer, cavity - OPENING_MARGIN_MM)

    def volumes_ml(cavity: Tensor, outer: Tensor) -> Tensor:
        inner, whole = (rays.enclosed_ml(radii, ops.sum) for radii in (cavity, outer))
        return ops.stack([inner, whole - inner], axis=1)

    true_ml = volumes_ml(cavity, ops.maximum(outer, cavity))
    error_ml = volumes_ml(found_cavity, ops.maximum(found_outer, found_cavity)) - true_ml

    def score(error: Tensor, loading: Tensor, radius: Tensor) -> Tensor:
        each = crps(error, ops.sum(ops.square(loading), axis=1)) * ops.square(radius)
        return share_of_mean(ops.sum(each * rays.SOLID_ANGLE, (1, 2)) / 2000 / true_ml[:, 1])

    errors = found_cavity - cavity, found_outer - target
    surfaces = score(errors[0], cavity_loading, cavity) + score(errors[1], outer_loading, outer)
    thickness = score(errors[1] - errors[0], outer_loading - cavity_loading, outer)
    coverage = share_of_mean(interval_loss(error_ml, outputs["sigmas_ml"]))
    volumes = share_of_mean(ops.abs(error_ml) / true_ml[:, 1:])
    loss = surfaces + 0.3 * thickness + 0.1 * volumes + 0.006 * coverage
    return {"loss": loss, "surface_loss": surfaces, "volume_error": volumes}


def rv_overlap(batch: Mapping[str, Tensor], outputs: Mapping[str, Tensor]) -> tuple[Tensor, ...]:
    """Each (batch,) in ml: the true RV, the one found, their overlap, and the cross-entropy."""
    truth = ops.cast(batch["rv"], "float32") / 255
    fit = RADIUS_UNIT_MM * ops.cast(batch["evidence"][..., :2], "float32")
    along = ops.max(fit, -1, keepdims=True) + rv_rays.DEPTHS_MM
    step_ml = ops.square(along) * rays.SOLID_ANGLE[..., None] * rv_rays.STEP_MM / 1000
    near, far, rim = ops.unstack(ops.expand_dims(outputs["rv"], -1), axis=1)
    near_scale, far_scale = ops.unstack(ops.expand_dims(outputs["rv_scales"], -1), axis=1)
    odds = (along - near) / near_scale, (far - along) / far_scale, rim
    log_inside = sum(map(ops.log_sigmoid, odds))
    entropy = -truth * log_inside - (1 - truth) * ops.log(1.0001 - ops.exp(log_inside))
    depth = ops.minimum(along - near, far - along)
    found = ops.clip(0.5 + depth / rv_rays.STEP_MM, 0, 1) * ops.sigmoid(2 * rim)
    parts = truth, found, ops.minimum(truth, found), entropy
    return tuple(ops.sum(part * step_ml, (1, 2, 3)) for part in parts)


def rv_loss(batch: Mapping[str, Tensor], outputs: Mapping[str, Tensor]) -> Tensor:
    """In shares of the RV's volume. Planes that don't show the RV count for nothing."""
    true_ml, found_ml, shared_ml, entropy = rv_overlap(batch, outputs)
    error_ml = found_ml - true_ml
    shape = 0.5 * entropy + (found_ml + true_ml) / 2 - shared_ml + 0.1 * ops.abs(error_ml)
    each = shape / (true_ml + 20) + 0.02 * interval_loss(error_ml, outputs["rv_sigma_ml"])
    return share_of_mean(each * ops.cast(true_ml > 0, "float32"))


class SurfaceTask(Task):
    prepare = staticmethod(prepare_heart)

    def __init__(self, network: type, settings: Settings, cohort: Cohort) -> None:
        super().__init__(network, settings, cohort)
        count = min(PRIOR_EXAMPLES_PER_CASE * len(self.training_data), MOST_PRIOR_EXAMPLES)
        if origin := self.settings.init_from:
            self.prior = load_model(origin).prior
        else:
            self.prior = prior.learn_prior([self._coefficients(index) for index in range(count)])

    @functools.cached_property
    def _example(self) -> Callable[[int], Arrays]:
        return functools.lru_cache(WINDOW + WINDOW // 4)(self._new_example)

    @functools.cached_property
    def _training_pool(self) -> ShapePool:
        return ShapePool(self.training_data)

    @functools.cached_property
    def _validation_pool(self) -> ShapePool:
        return ShapePool(self.validation_data)

    def _draw(self, purpose: int, index: int) -> tuple[fit.Observation, VariedHeart, np.ndarray]:
        """Random planes of a varied heart, that heart, and the pose in it of their frame."""
        rng = np.random.default_rng([self.settings.seed, purpose, index])
        pool = self._validation_pool if purpose == _VALIDATION else self._training_pool
        for _ in range(100):
            heart = VariedHeart(pool.draw(rng), rng)
            planes, position_mm = acquisition.random_planes(heart, rng)
            try:
                seen = fit.observe(planes)
            except CardioError:
                continue
            pose = seen.layout.pose.astype(np.float32)
            pose[:3, 3] -= position_mm
            if pose[2, 2] > 0.7 and heart.distances_mm(pose[:3, 3:])[0] < -1:
                return seen, heart, pose
        raise CardioError("These shapes give no usable planes; check their labels.")

    def _coefficients(self, index: int) -> np.ndarray:
        seen, heart, pose = self._draw(_PRIOR, index)
        _, bullets = fit.first_guess(seen, seen.layout.is_telling)
        truth = heart.radii(pose)
        return np.concatenate([b.coefficients(r) for b, r in zip(bullets, truth, strict=True)])

    def _new_example(self, index: int, purpose: int = _TRAINING) -> Arrays:
        """Each array has the rays' rows and columns first."""
        seen, heart, pose = self._draw(purpose, index)
        found = fit.fit_surfaces(seen, self.prior)
        steps = rv_rays.steps_mm(found.radii.max(0))
        points = pose[:3, :3] @ steps.reshape(3, -1) + pose[:3, 3:]
        rv = 255 * seen.layout.sees_rv * heart.rv_shares(points.reshape(steps.shape))
        return {
            "evidence": all_evidence_of(found).astype(np.float16),
            "radii": np.moveaxis(heart.radii(pose), 0, 2),
            "rv": rv_rays.on_all_rays(np.rint(rv).astype(np.uint8)),
        }

    def new_model(self, config: dict | None = None) -> keras.Model:
        model = super().new_model(config)
        model.prior_mean.assign(self.prior.mean.astype(np.float32))
        model.prior_precision.assign(self.prior.precision.astype(np.float32))
        return model

    def losses(self, model: keras.Model, batch: Terms) -> Terms:
        outputs = model(batch["evidence"], training=True)
        terms = losses(ops.transpose(batch["radii"], (0, 3, 1, 2)), outputs)
        if not model.has_rv:
            return terms
        rv = rv_loss(batch, outputs)
        return terms | {"loss": terms["loss"] + 0.3 * rv, "rv_loss": rv}

    def draws(self, step: int) -> list[tuple[int, np.ndarray]]:
        """The index of each example of a batch, and the order (COLUMNS,) of its columns.

        That mirrors it about the plane through the RV, and turns it against the network's strides.
        """
        size, rng = self.settings.batch_size, sampling.example_rng(self.settings.seed, step, 0)
        made = (step + 1) * size // self.settings.example_uses + size
        indices = rng.integers(max(0, made - WINDOW), made, size).tolist()
        columns = rng.choice([-1, 1], (size, 1)) * np.arange(rays.COLUMNS)
        columns += rng.integers(rays.COLUMNS, size=(size, 1))
        return list(zip(indices, columns % rays.COLUMNS, strict=True))

    def examples(self, step: int) -> list[Callable[[], Arrays]]:
        def example(index: int, columns: np.ndarray) -> Arrays:
            return {name: each.take(columns, axis=1) for name, each in self._example(index).items()}

        return [functools.partial(example, *draw) for draw in self.draws(step)]

    @functools.cached_property
    def _validation_examples(self) -> Arrays:
        count = min(VALIDATION_EXAMPLES_PER_CASE * len(self.validation_data), MOST_VALIDATED)
        examples = [self._new_example(index, _VALIDATION) for index in range(count)]
        return {name: np.stack([each[name] for each in examples]) for name in examples[0]}

    def validate(self, model: keras.Model) -> Validation:
        """On planes drawn as in training. The picture has the true and the found wall thickness."""
        examples = self._validation_examples
        truth = examples["radii"].transpose(0, 3, 1, 2)
        outputs = model.predict(examples["evidence"], verbose=0)
        found = np.stack([sound(radii) for radii in outputs["radii"]])
        found, truth = (np.maximum.accumulate(radii, axis=1) for radii in (found, truth))
        error_ml = np.diff(rays.enclosed_ml(found) - rays.enclosed_ml(truth), prepend=0)
        covered = (np.abs(error_ml) < NINETY_PERCENT * outputs["sigmas_ml"]).mean(0)
        scalars = {
            "dice": float(np.mean(list(map(rays.wall_dice, found, truth)))),
            "volume_coverage": float(covered[0]),
            "mass_coverage": float(covered[1]),
        }
        if model.has_rv and (shows_rv := examples["rv"].any((1, 2, 3))).any():
            true_ml, found_ml, shared_ml, _ = map(np.asarray, rv_overlap(examples, outputs))
            is_covered = np.abs(found_ml - true_ml) < NINETY_PERCENT * outputs["rv_sigma_ml"]
            scalars["rv_dice"] = float(np.mean((2 * shared_ml / (true_ml + found_ml))[shows_rv]))
            scalars["rv_coverage"] = float(is_covered[shows_rv].mean())
        thickness = np.block([list(np.diff(radii[:6], axis=1)[:, 0]) for radii in (truth, found)])
        grey = (12 * thickness).clip(0, 255).astype(np.uint8)
        return Validation(scalars, np.dstack([grey] * 3))

    def finish(self, folder: Place) -> None:
        """Calibrates the intervals. The few 3D hearts count as much as all the stacks."""
        data = self.validation_data
        if len(data) < LEAST_TO_CALIBRATE or own_files.is_users(folder, INTERVALS):
            return
        groups = [
            [case for i, case in enumerate(data.cases) if data[i]["is_stack"][0] == is_stack]
            for is_stack in (False, True)
        ]
        factors = calibrate(reconstructor_of(load_model(folder), {}), groups)
        with own_files.writing(folder) as draft:
            files.write_json(draft.path / INTERVALS, factors)
