"""`segment` on whole generated studies, against the same measures of their exact labels.

python benchmarks/study_measures.py
"""

import tempfile
from pathlib import Path

import numpy as np

import tf_cardio
from tf_cardio.io import nifti
from tf_cardio.io.output_names import VIEW_NAMES
from tf_cardio.phantom import scans

SEEDS, FRAMES = range(9000, 9012), 2
STACK = ("lv_edv_ml", "lv_esv_ml", "lv_ef_percent", "rv_ef_percent")
VIEWS = (
    *("la_max_ml", "la_ef_percent", "ra_max_ml", "ra_ef_percent"),
    *("mapse_mm", "tapse_mm", "lv_gls_percent", "lv_gcs_percent"),
)


def results(seed):
    """Of the exact labels, of the whole study, and of its stack alone."""
    heart = scans.generate_heart(seed, scans.GROUPS[seed % len(scans.GROUPS)])
    cines = {name: scans.long_axis_cine(heart, name, FRAMES) for name in VIEW_NAMES}
    with tempfile.TemporaryDirectory() as folder:
        for name, (scan, labels) in (cines | {"sa": scans.short_axis_cine(heart, FRAMES)}).items():
            nifti.write_nifti(Path(folder, f"{name}.nii"), scan)
            nifti.write_nifti(Path(folder, f"{name}_gt.nii"), labels)
        exact = tf_cardio.measure(folder, {"lv": 1, "wall": 2, "rv": 3})
        return exact, tf_cardio.segment(folder), tf_cardio.segment(Path(folder, "sa.nii"))


def values(cases, column):
    return np.array([getattr(case.function, column) for case in cases], float)


def main():
    exact, whole, alone = zip(*map(results, SEEDS), strict=True)
    for title, cases, columns in (("Stack", alone, STACK), ("Study", whole, STACK + VIEWS)):
        for column in columns:
            true = values(exact, column)
            errors = values(cases, column) - true
            print(
                f"{title} {column}: mean {np.nanmean(true):.1f}, bias {np.nanmean(errors):+.1f}, "
                f"mean error {np.nanmean(abs(errors)):.1f}, n = {np.isfinite(errors).sum()}"
            )
    for seed, case in zip(SEEDS, whole, strict=True):
        print(seed, *case.views, *(flag.name for flag in case.flags + case.notes))


if __name__ == "__main__":
    main()
