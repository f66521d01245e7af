"""Scores the long-axis model on real views that it was neither trained nor tuned on.

    python benchmarks/long_axis.py DATA_DIR [--long_axis_dir=M]

DATA_DIR has `ukbb_demo` and `siemens_study`.
"""

import argparse
import csv
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine
from scipy import spatial
from skimage.measure import find_contours

import tf_cardio
from tf_cardio.experiments.folders import load_long_axis
from tf_cardio.imaging.metrics import dice
from tf_cardio.io.nifti import read_nifti
from tf_cardio.models.long_axis import agreement, naming

STRUCTURES = {"LV": 1, "wall": 2, "RV": 3, "left atrium": 4, "right atrium": 5}
# Each contour is the outline of these labels. The RV's epicardium has no label.
CONTOURS = {
    "LAX_LV_ENDOCARDIAL": (1,),
    "LAX_LV_EPICARDIAL": (1, 2),
    "LAX_RV_FREEWALL": (3,),
    "LAX_RV_SEPTUM": (3,),
}
LPS_TO_RAS = np.array([-1, -1, 1])


def score_ukbb(folder, labeller):
    """Dice in each frame of the four-chamber cine, against that project's model."""
    cine, truth, stack = (
        read_nifti(folder / f"{name}.nii.gz") for name in ("la_4ch", "seg4_la_4ch", "seg_sa")
    )
    for title, stack_labels in (("with the stack's pose", stack), ("alone", None)):
        started = time.perf_counter()
        found = labeller(cine, stack_labels)
        seconds = time.perf_counter() - started
        frames = list(zip(found.array.T, truth.array.T, strict=True))
        print(f"ukbb_demo {title}: {naming.name_from_labels(found)}, {seconds:.1f} s")
        for name, label in STRUCTURES.items():
            scores = [dice(a == label, b == label) for a, b in frames]
            area = np.sum(found.array == label) / np.sum(truth.array == label) - 1
            print(
                f"  {name}: Dice {np.mean(scores):.3f}, least {min(scores):.3f}, area {area:+.0%}"
            )
    print(f"  {agreement.disagreement_mm(found, stack):.1f} mm from the stack's labels")


def read_contours(folder, frame):
    """Points (n, 3) in RAS+ by plane and kind."""
    planes = defaultdict(lambda: defaultdict(list))
    with (folder / f"GPFile_{frame:03d}.txt").open() as file:
        for *point, kind, plane, _, _ in list(csv.reader(file, delimiter="\t"))[1:]:
            planes[plane][kind].append(LPS_TO_RAS * np.array(point, float))
    return list(planes.values())


def distances_mm(view, frame, contours):
    """From each point of the contours in the plane of the labels `view`, to their outline.

    It is infinite where a frame lacks that label.
    """
    for plane in contours:
        for kind in plane.keys() & CONTOURS.keys():
            voxels = apply_affine(np.linalg.inv(view.affine), plane[kind])
            if np.abs(voxels[:, 2]).max() * view.spacing_mm[2] < 1:
                lines = find_contours(np.isin(view.array[:, :, 0, frame], CONTOURS[kind]), 0.5)
                outline = np.vstack([*lines, np.zeros((0, 2))]) * view.spacing_mm[:2]
                yield kind, spatial.KDTree(outline).query(voxels[:, :2] * view.spacing_mm[:2])[0]


def score_siemens(folder, long_axis_dir, labeller):
    """Through `segment`, which must find and name the views, and then each view alone."""
    result = tf_cardio.segment(folder / "dicom", long_axis_dir=long_axis_dir)
    print("siemens_study: used", list(result.views), "left out", list(result.left_out_views))
    views = result.views | result.left_out_views
    contours = [read_contours(folder / "contours", f) for f in range(result.stack.array.shape[3])]
    in_study = {name: view.labels for name, view in views.items()}
    alone = {name: labeller(view.scan) for name, view in views.items()}
    for title, labels in (("in the study", in_study), ("alone", alone)):
        found = defaultdict(list)
        for name, view in labels.items():
            for frame, planes in enumerate(contours):
                for kind, distances in distances_mm(view, frame, planes):
                    for key in ("all", name, kind):
                        found[key] += list(distances)
            apart_mm = agreement.disagreement_mm(view, result.stack)
            print(f"  {name} looks like {naming.name_from_labels(view)}, {apart_mm:.1f} mm off")
        for key, distances in sorted(found.items()):
            is_met = np.isfinite(distances)
            mean_mm, missed = np.mean(distances, where=is_met), 1 - is_met.mean()
            print(f"  {title}, {key}: {mean_mm:.2f} mm; no label for {missed:.1%} of the points")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("--long_axis_dir")
    arguments = parser.parse_args()
    labeller = load_long_axis(arguments.long_axis_dir)
    score_ukbb(arguments.data_dir / "ukbb_demo/1", labeller)
    score_siemens(arguments.data_dir / "siemens_study", arguments.long_axis_dir, labeller)


if __name__ == "__main__":
    main()
