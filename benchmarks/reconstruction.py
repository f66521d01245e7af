"""Scores `reconstruct` and interpolation on hearts that no model here is trained or tuned on.

    python benchmarks/reconstruction.py DATA_DIR OUTPUT_DIR [--model_dir=M] [--cvae_dir=C]

DATA_DIR holds `whole_hearts`, `ukdhp_hr`, `acdc`, `ukbb_demo` and `siemens_study`, as
docs/model_card.md describes. With C, a trained CVAE_123, the paper's model joins the comparison on
three views.
"""

import argparse
import csv
import dataclasses
from pathlib import Path

import numpy as np
from scipy import spatial
from skimage.draw import polygon2mask

import tf_cardio
from tf_cardio.core import files
from tf_cardio.core.settings import ShapeSettings
from tf_cardio.datasets import cohorts, whole_hearts
from tf_cardio.experiments import text_tables
from tf_cardio.experiments.folders import load_reconstructor
from tf_cardio.imaging import rays
from tf_cardio.imaging.label_meaning import tidied
from tf_cardio.imaging.plane import Plane
from tf_cardio.measuring.result import Provenance
from tf_cardio.models.reconstructor import evaluation, label_maps
from tf_cardio.models.reconstructor.contours import find_contours
from tf_cardio.models.reconstructor.interface import interpolator
from tf_cardio.report import figures

DRAWS, BASELINE_DRAWS = 20, 4
SIEMENS_FRAMES = (0, 5, 10, 15, 20)
LPS_TO_RAS = np.array([-1, -1, 1])


def unseen_sets(data_dir):
    """By name: the cases, each in its group, and how often each is cut."""
    folder = data_dir / "whole_hearts"
    whole = cohorts.by_split(
        ShapeSettings(dataset="folder", data_dir=str(folder)), whole_hearts.find_shapes(folder)
    )["test"]
    fine = cohorts.find_cases(ShapeSettings(dataset="ukdhp", data_dir=str(data_dir / "ukdhp_hr")))
    real = [
        dataclasses.replace(case, group=group)
        for group, cases in (("whole_hearts", whole), ("ukdhp_hr", fine))
        for case in cases
    ]
    acdc = cohorts.load_cohort(ShapeSettings(data_dir=str(data_dir / "acdc")))["test"]
    return {"real_3d": (real, DRAWS), "acdc": (acdc, 1)}


def simulated(data_dir, models):
    """A row for each set, group, model and protocol. And the reliabilities."""
    table, reliability = [], {}
    for name, (cases, draws) in unseen_sets(data_dir).items():
        for model_name, model in models.items():
            if model_name != "recommended" and name != "real_3d":
                continue
            protocols = ["three_views"] if model_name == "CVAE_123" else ()
            count = draws if model_name == "recommended" else BASELINE_DRAWS
            scores, facts = evaluation.score(model, cases, protocols, count)
            rows = [vars(case) | score for case, score in zip(cases, scores, strict=True)]
            reliability[name, model_name] = facts["reliability"]
            for protocol, bins in facts["reliability"].items():
                keys = dict.fromkeys(k for s in scores for k in s if k.endswith(f"_{protocol}"))
                for group in ["all", *sorted({case.group for case in cases} - {""})]:
                    chosen = [row for row in rows if group in ("all", row["group"])]
                    row = {"data": name, "group": group, "model": model_name, "planes": protocol}
                    for key in keys:
                        values = [each[key] for each in chosen if key in each]
                        row[key.removesuffix(f"_{protocol}")] = float(np.mean(values))
                    if group == "all":
                        row["calibration_error"] = bins["expected_calibration_error"]
                    table.append(row)
    return table, reliability


def cine(data_dir, model_dir):
    """The function of the 50-frame cine in 3D, beside that of its labels' discs."""
    stack, view = (data_dir / f"ukbb_demo/1/{name}.nii.gz" for name in ("seg_sa", "seg4_la_4ch"))
    results = {"discs": tf_cardio.measure(stack)}
    for name, paths in {"stack": [stack], "stack_and_view": [stack, view], "view": [view]}.items():
        results[name] = tf_cardio.reconstruct(paths, model_dir)
    keys = [f"{side}_{key}" for side in ("lv", "rv") for key in ("edv_ml", "esv_ml", "ef_percent")]
    return [
        {"from": name}
        | {key: getattr(result.function, key) for key in (*keys, "lv_mass_g")}
        | {"flags": ";".join(flag.name for flag in result.flags)}
        for name, result in results.items()
    ]


def draw_reliability(reliability, path):
    figure, (axes,) = figures.panels(1, 2, 4.2)
    titles = {"real_3d": "Five real 3D hearts", "acdc": "ACDC's test shapes"}
    for panel, (data, title) in zip(axes, titles.items(), strict=True):
        panel.plot([0, 1], [0, 1], color="0.7")
        for (name, model), protocols in reliability.items():
            for protocol, bins in protocols.items() if name == data else ():
                if model != "interpolation":
                    used = np.array(bins["voxels"]) > 100
                    points = (np.array(bins[key])[used] for key in ("confidence", "share_of_wall"))
                    error = bins["expected_calibration_error"]
                    label = f"{model}, {protocol.replace('_', ' ')} ({error:.3f})"
                    panel.plot(*points, ".--k" if model == "CVAE_123" else ".-", label=label)
        ticks = np.linspace(0, 1, 6)
        panel.set(title=title, xticks=ticks, yticks=ticks, xlabel="Confidence")
        panel.legend(title="Model, planes (calibration error)", fontsize=7, title_fontsize=7)
    axes[0].set_ylabel("Share of voxels that are myocardium")
    figures.save(figure, path)


def ukbb_cases(folder):
    """The stack and the four-chamber view, which is the only labelled long-axis view."""
    for phase in ("ED", "ES"):
        paths = [folder / f"seg4_la_4ch_{phase}.nii.gz", folder / f"seg_sa_{phase}.nii.gz"]
        view, *stack = label_maps.read_planes(paths).frames[0]
        yield stack, view


def siemens_cases(folder):
    """Each of the three long-axis views of the LV is left out in turn."""
    for frame in SIEMENS_FRAMES:
        with (folder / f"GPFile_{frame:03d}.txt").open() as file:
            rows = list(csv.reader(file, delimiter="\t"))[1:]
        planes = {True: [], False: []}
        for line in (folder / "SliceInfoFile.txt").read_text().splitlines():
            cells = line.split("\t")
            mine = [row for row in rows if row[4] == cells[2]]
            origin, axes = np.array(cells[4:7], float), np.array(cells[8:14], float).reshape(2, 3).T
            steps = axes * float(cells[15])
            labels = _rasterised(mine, origin, steps)
            is_view = any(row[3].startswith("LAX") for row in mine)
            if labels.any() or not is_view:
                plane = Plane(labels, LPS_TO_RAS[:, None] * steps, LPS_TO_RAS * origin, cells[2])
                planes[is_view].append(plane)
        for view in planes[True]:
            yield planes[False] + [other for other in planes[True] if other is not view], view


def _rasterised(rows, origin, steps):
    """The contours are unordered points, and the septum's epicardium is named after the RV."""
    labels = np.zeros((300, 300), np.uint8)

    def pixels(*endings):
        points = np.array([row[:3] for row in rows if row[3].endswith(endings)], float)
        return (points.reshape(-1, 3) - origin) @ np.linalg.pinv(steps).T

    cavity = pixels("LV_ENDOCARDIAL", "MITRAL_VALVE")
    outer = pixels("LV_EPICARDIAL", "RV_SEPTUM", "MITRAL_VALVE")
    for points, label in ((outer, 2), (cavity, 1)) if len(cavity) > 5 else ():
        order = np.argsort(np.arctan2(*(points - cavity.mean(0)).T))
        labels[polygon2mask(labels.shape, points[order])] = label
    return tidied(labels, False)


def distances_mm(ventricle, view):
    """The mean distance from the view's contours to the surfaces: as placed, and after the in-plane
    shift that fits it best, since the view has a breath-hold of its own."""
    contours = find_contours([view])
    angles = np.linspace(0, np.pi, 300), np.linspace(-np.pi, np.pi, 400)[:-1]
    radii = rays.look_up(ventricle.posterior.radii, *np.meshgrid(*angles, indexing="ij"))
    cavity, outer = (ventricle.to_patient(rays.directions(*angles) * each).T for each in radii)
    trees = spatial.KDTree(cavity), spatial.KDTree(outer[(radii[1] > radii[0]).ravel()])
    points = [contours.points_mm.T[(contours.surface == s) & ~contours.is_open] for s in (0, 1)]
    shifts = np.indices((17, 17)).reshape(2, -1).T - 8
    shifts = shifts @ view.steps_mm.T / view.pixel_mm
    found = [tree.query(p + shifts[:, None])[0] for tree, p in zip(trees, points, strict=True)]
    means = np.concatenate(found, axis=1).mean(1)
    return means[len(means) // 2], means.min()


def acquired(data_dir, models):
    table = []
    for name, cases in (
        ("siemens_study", list(siemens_cases(data_dir / "siemens_study/contours"))),
        ("ukbb_demo", list(ukbb_cases(data_dir / "ukbb_demo/1"))),
    ):
        for model_name in ("recommended", "interpolation"):
            found = []
            for planes, view in cases:
                heart = label_maps.HeartPlanes([planes], np.ones(len(planes), bool), Provenance(""))
                found.append(distances_mm(models[model_name](heart).ventricles[0], view))
            placed, shifted = np.mean(found, axis=0).tolist()
            row = {"data": name, "model": model_name, "views": len(cases)}
            table.append(row | {"as_placed_mm": placed, "after_best_shift_mm": shifted})
    return table


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data_dir", "output_dir", "--model_dir", "--cvae_dir"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    models = {
        "recommended": load_reconstructor(arguments.model_dir),
        "interpolation": interpolator(),
    }
    if arguments.cvae_dir:
        models["CVAE_123"] = load_reconstructor(arguments.cvae_dir)
    real = acquired(arguments.data_dir, models)
    table, reliability = simulated(arguments.data_dir, models)
    draw_reliability(reliability, arguments.output_dir / "reliability.png")
    function = cine(arguments.data_dir, arguments.model_dir)
    for name, rows in (("acquired", real), ("cine", function), ("simulated", table)):
        columns = list(dict.fromkeys(key for row in rows for key in row))
        files.write_csv(arguments.output_dir / f"{name}.csv", rows, columns)
        shown = [{k: row.get(k, "") for k in columns} for row in rows]
        print(
            text_tables.markdown(
                [
                    {k: f"{v:.3f}" if type(v) is float else str(v) for k, v in r.items()}
                    for r in shown
                ]
            )
        )


if __name__ == "__main__":
    main()
