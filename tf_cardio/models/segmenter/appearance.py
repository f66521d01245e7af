"""How other scanners, protocols and diseases might have shown the same slices."""

import numpy as np
from scipy import ndimage

from tf_cardio.datasets.stacks import log_uniform
from tf_cardio.imaging.labels import LV_CAVITY, MYOCARDIUM, RV_CAVITY
from tf_cardio.imaging.resampling import centred_grid


def vary_appearance(image: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Random contrast, shading, resolution, artefacts and noise.

    Args:
        image: (3, size, size), about 0 to 1: a slice between its neighbours.
        labels: (size, size), of the middle slice.
    """
    for chance, change in _CHANGES:
        if rng.random() < chance:
            # A magnitude image, and `_gamma` has no answer below 0.
            image = np.maximum(change(image, labels, rng), 0, dtype=np.float32)
    return image


def _tissue_contrast(image: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    blood = (labels == LV_CAVITY) | (labels == RV_CAVITY)
    gain = 1 + blood * rng.uniform(-0.3, 0.2) + (labels == MYOCARDIUM) * rng.uniform(-0.2, 0.3)
    # Blurred widely, or the outline itself would give the answer away.
    return image * ndimage.uniform_filter(gain.astype(np.float32), 9)


def _enhancement(image: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """After gadolinium, muscle is nearly as bright as blood, all over or on one side."""
    if not (cavity := labels == LV_CAVITY).any():
        return image
    near_lv = ndimage.uniform_filter((cavity | (labels == MYOCARDIUM)).astype(np.float32), 9)
    share = near_lv * (rng.uniform(0.2, 0.5) + rng.uniform(0, 0.25) * _one_side(cavity, rng))
    return image + share * np.maximum(np.percentile(image[len(image) // 2][cavity], 80) - image, 0)


def _effusion(image: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A crescent of bright fluid or fat around the heart, which is no ventricle."""
    if not (cavity := labels == LV_CAVITY).any():
        return image
    # The RV's wall has no label, so the crescent keeps further from its cavity.
    heart = (labels > 0) | ndimage.maximum_filter(labels == RV_CAVITY, 5)
    distance = ndimage.distance_transform_edt(~heart) - rng.uniform(0.5, 4)
    width = rng.uniform(3, 10) * (_one_side(cavity, rng) + rng.uniform(-0.4, 0.6))
    share = (np.minimum(distance, width - distance) / 1.5).clip(0, 1)
    return image + share * (
        rng.uniform(0.8, 1.6) * np.median(image[len(image) // 2][cavity]) - image
    )


def _one_side(cavity: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The cosine of the angle about the LV, from a random direction."""
    centre = np.argwhere(cavity).mean(0)
    u, v = np.indices(cavity.shape) - centre[:, None, None]
    return np.cos(np.arctan2(v, u) - rng.uniform(0, 2 * np.pi))


def _gamma(image: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return image ** np.float32(log_uniform(rng, 1.7))


def _saturation(image: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.minimum(image, np.float32(rng.uniform(0.55, 1)) * image.max())


def _bias_field(image: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    u, v = centred_grid(labels.shape) / (len(labels) / 2)
    terms = np.stack([u, v, u * v, u * u, v * v])
    return image * np.exp(np.tensordot(rng.normal(0, 0.25, 5).astype(np.float32), terms, 1))


def _dark_band(image: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Off-resonance in a balanced steady-state sequence."""
    u, v = centred_grid(labels.shape) / len(labels) - rng.normal(0, 0.7, (2, 1, 1))
    distance = np.hypot(u, v) - np.hypot(u, v).mean() + rng.normal(0, 0.2)
    return image * (
        1 - rng.uniform(0.3, 0.8) * np.exp(-((distance / rng.uniform(0.01, 0.04)) ** 2))
    )


def _ghost(image: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    shift = rng.integers(-len(labels) // 3, len(labels) // 3, 2)
    return np.abs(image + np.float32(rng.uniform(-0.2, 0.2)) * np.roll(image, shift, (1, 2)))


def _resolution(image: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    blurred = ndimage.gaussian_filter(image, (0, *rng.uniform(0.4, 1.4, 2)), truncate=2.5)
    return blurred if rng.random() < 0.7 else np.abs(2 * image - blurred)


def _rician_noise(image: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    sigma = np.float32(rng.uniform(0, 0.22) * image.std())
    real, imaginary = sigma * rng.standard_normal((2, *image.shape), np.float32)
    return np.sqrt((image + real) ** 2 + imaginary**2)


_CHANGES = (
    (0.25, _tissue_contrast),
    (0.12, _enhancement),
    (0.08, _effusion),
    (0.7, _gamma),
    (0.15, _saturation),
    (0.5, _bias_field),
    (0.08, _dark_band),
    (0.12, _ghost),
    (0.4, _resolution),
    (0.35, _rician_noise),
)
