"""Table I's metrics, and ours for a confidence map. Every array is (80, 80, 80)."""

from collections.abc import Iterable

import numpy as np
from scipy import ndimage

from tf_cardio.datasets.shapes import VOXEL_MM
from tf_cardio.imaging import metrics
from tf_cardio.imaging.labels import MYOCARDIUM_G_PER_ML

VOXEL_ML = float(np.prod(VOXEL_MM)) / 1000
# A voxel is uncertain if its confidence lies strictly between these.
UNCERTAIN = (0.05, 0.95)
BLURS_MM = (0.6, 0.9, 1.3, 1.8, 2.5, 3.5, 5.0)


def shape_metrics(result: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    hausdorff, unmatched = metrics.slicewise_hausdorff_mm(result.T, truth.T, VOXEL_MM[:2])
    mass_difference = metrics.mass_difference_percent(result, truth)
    return {
        "dice": metrics.dice(result, truth),
        "hausdorff_mm": hausdorff,
        "unmatched_slices": unmatched,
        "hd95_mm": metrics.hausdorff_mm(result, truth, VOXEL_MM, 95),
        "mass_g": float(result.sum()) * VOXEL_ML * MYOCARDIUM_G_PER_ML,
        "true_mass_g": float(truth.sum()) * VOXEL_ML * MYOCARDIUM_G_PER_ML,
        "mass_difference_percent": mass_difference,
        "absolute_mass_difference_percent": abs(mass_difference),
    }


def uncertainty_metrics(
    confidence: np.ndarray, result: np.ndarray, truth: np.ndarray
) -> dict[str, float]:
    """Error rates count only voxels that the truth or any sample takes for wall."""
    uncertain = (confidence > UNCERTAIN[0]) & (confidence < UNCERTAIN[1])
    certain = ~uncertain & (truth | result | (confidence > 0))
    wrong = result != truth

    def share(of: np.ndarray, among: np.ndarray) -> float:
        return float(of[among].mean()) if among.any() else float("nan")

    return {
        "uncertain_ml": float(uncertain.sum()) * VOXEL_ML,
        "error_rate_where_uncertain": share(wrong, uncertain),
        "error_rate_where_certain": share(wrong, certain),
        "errors_marked_uncertain": share(uncertain, wrong),
    }


def map_metrics(confidence: np.ndarray, result: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """How right the map's probabilities are, and how well it points at the errors of `result`.

    `error_precision` is the share of errors among the most doubted voxels, taking as many as
    there are errors. It depends only on their order, so an overconfident map isn't punished.
    """
    wrong, doubt = result != truth, np.abs(confidence - result)
    count, precision = int(wrong.sum()), float("nan")
    if count:
        least = np.sort(doubt, axis=None)[-count]
        tied = (count - np.sum(doubt > least)) * wrong[doubt == least].mean()
        precision = float(wrong[doubt > least].sum() + tied) / count
    return {"brier_ml": _brier_ml(confidence, truth), "error_precision": precision}


def blurred(result: np.ndarray, sigma_mm: float) -> np.ndarray:
    """The control for a confidence map: it knows only where the one prediction's surface is."""
    return ndimage.gaussian_filter(result.astype(np.float32), sigma_mm / VOXEL_MM)


def best_blur_mm(results_and_truths: Iterable[tuple[np.ndarray, np.ndarray]]) -> float:
    errors = [
        [_brier_ml(blurred(result, sigma_mm), truth) for sigma_mm in BLURS_MM]
        for result, truth in results_and_truths
    ]
    return BLURS_MM[np.sum(errors, axis=0).argmin()]


def _brier_ml(confidence: np.ndarray, truth: np.ndarray) -> float:
    """The squared error, summed over the box. For a map of 0s and 1s, the wrong volume."""
    return float(np.square(confidence - truth).sum()) * VOXEL_ML
