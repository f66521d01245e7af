"""Scores the long-axis model and its rules on views drawn from hearts that it never saw.

    python benchmarks/long_axis_drawn.py WHOLE_HEARTS [--split=test] [--long_axis_dir=M]

The images are drawn as in training, so they flatter the network. But every label, every view's kind
and the stack's base are known. The stack is the heart's own labels, in slices 10 mm apart.
"""

import argparse
import csv
from collections import defaultdict
from pathlib import Path

import numpy as np
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation

from tf_cardio.datasets import whole_hearts
from tf_cardio.experiments.folders import load_long_axis
from tf_cardio.imaging.metrics import dice
from tf_cardio.imaging.volume import Volume
from tf_cardio.models.long_axis import agreement, base, cuts, naming, painting, scenes, valves
from tf_cardio.models.long_axis.box import PIXEL_MM
from tf_cardio.models.long_axis.stack_axis import lv_mask

STUDIES_PER_HEART = 10
STRUCTURES = {"LV": 1, "wall": 2, "RV": 3, "left atrium": 4, "right atrium": 5}
KINDS = ("2ch", "3ch", "4ch")


def pose(degrees, shift_mm):
    return from_matvec(Rotation.from_euler("ZXY", degrees, True).as_matrix(), shift_mm)


def cut_stack(heart, rng):
    """Labels (x, y, slices, 1), from the apex to the atria."""
    grid = from_matvec(np.diag([1.5, 1.5, 10]), (-75, -90, rng.uniform(-130, -120)))
    affine = pose([0, *rng.normal(0, 4, 2)], (0, 0, 0)) @ grid
    labels = Volume(heart.array, np.linalg.inv(affine) @ heart.affine).at(
        np.indices((120, 120, 16))
    )
    return Volume((labels * (labels <= 3))[..., None], affine)


def cut_view(heart, degrees, rng):
    """An image and its labels (x, y, 1, 1), turned by some quarters, and a little off the plan."""
    plane = pose([degrees + rng.normal(0, 6), rng.normal(0, 3), 0], (0, 0, 0))
    placed = Volume(heart.array, np.linalg.inv(plane) @ heart.affine)
    labels = placed.at(np.stack([cuts.RIGHT_MM, 0 * cuts.DOWN_MM, cuts.DOWN_MM]))
    labels = valves.with_straight_valves(labels)
    image = painting.paint(labels, np.float32(0), np.float32(0), rng)
    grid = PIXEL_MM * np.array([[0, 1, 0], [0, 0, 6], [1, 0, 0]])
    affine = plane @ from_matvec(grid, -grid[:, :2] @ scenes.VALVE)
    for _ in range(rng.integers(4)):
        image, labels = np.rot90(image), np.rot90(labels)
        affine = affine @ from_matvec([[0, 1, 0], [-1, 0, 0], [0, 0, 1]], (0, len(image) - 1, 0))
    return [Volume(array[..., None, None], affine) for array in (image, labels)]


def moved(view, mm, axis):
    """Within its plane, and across the LV's `axis`."""
    across = np.cross(view.affine[:3, 2] / view.spacing_mm[2], axis)
    return Volume(view.array, from_matvec(np.eye(3), mm * across) @ view.affine)


def spoilt_bases(stack):
    """The stack as it is, with its LV one slice into the atrium, and with one slice too few."""
    whole = np.flatnonzero(np.sum(stack.array == 1, (0, 1, 3)) > 200)[-1]
    lv, extra, short = lv_mask(stack.array), stack.array.copy(), stack.array.copy()
    np.copyto(extra[:, :, whole + 1], extra[:, :, whole], where=lv[:, :, whole])
    short[:, :, whole:][lv[:, :, whole:]] = 0
    return {"true": stack.array, "one slice too many": extra, "one too few": short}


def score_study(heart, angles, to_patient, labeller, rng):
    """Yields the name and value of each score."""
    stack = cut_stack(heart, rng)
    images, truths = zip(*(cut_view(heart, degrees, rng) for degrees in angles), strict=True)
    stack, *images = (Volume(one.array, to_patient @ one.affine) for one in (stack, *images))
    named, agreeing = naming.name_views(images, stack), []
    for index, (kind, image, truth) in enumerate(zip(KINDS, images, truths, strict=True)):
        found = labeller(image, stack)
        yield f"{kind}: named by geometry", named.get(kind) == index
        yield f"{kind}: named alone", naming.name_from_labels(labeller(image)) == kind
        for name, label in STRUCTURES.items():
            if kind == "4ch" or label in (1, 2, 4):
                yield f"{kind}: Dice, {name}", dice(found.array == label, truth.array == label)
        for mm in (0, 3, 10):
            apart_mm = agreement.disagreement_mm(moved(found, mm, to_patient[:3, 2]), stack)
            agrees = apart_mm <= agreement.MOST_DISAGREEMENT_MM
            yield f"left out when moved {mm} mm", not agrees
            agreeing += [found] * (agrees and not mm)
    for title, labels in spoilt_bases(stack).items():
        settled = base.settle_base(stack.with_array(labels), agreeing).array
        for when, array in (("before", labels), ("settled", settled)):
            for name, label in (("LV", 1), ("RV", 3)):
                error = abs(np.sum(array == label) / np.sum(stack.array == label) - 1)
                yield f"{name} volume error, base {title}, {when}", error


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--long_axis_dir")
    arguments = parser.parse_args()
    labeller, rng = load_long_axis(arguments.long_axis_dir), np.random.default_rng(0)
    with (arguments.data_dir / "split.csv").open() as file:
        splits = {row["subject"]: row["split"] for row in csv.DictReader(file)}
    cases = {case.subject: case for case in whole_hearts.find_cases(arguments.data_dir)}
    scores = defaultdict(list)
    for case in (cases[subject] for subject in cases if splits[subject] == arguments.split):
        upright = cuts.whole_heart(case)
        heart = Volume(upright["labels"], upright["affine"])
        to_patient = case.read_labels().affine @ np.linalg.inv(heart.affine)
        for _ in range(STUDIES_PER_HEART):
            for name, value in score_study(heart, upright["angles"], to_patient, labeller, rng):
                scores[name].append(value)
    for name, values in scores.items():
        print(f"{name}: {np.mean(values):.3f} of {len(values)}")


if __name__ == "__main__":
    main()
