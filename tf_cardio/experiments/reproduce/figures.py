"""The papers' figures.

Each is drawn from a test subject and from a phantom: pictures of real scans carry their
dataset's terms, and those of a phantom can be shared.
"""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from tf_cardio.core import own_files
from tf_cardio.core.settings import Settings
from tf_cardio.datasets import cohorts, shapes, stacks
from tf_cardio.datasets.cache import Arrays
from tf_cardio.datasets.case import Case
from tf_cardio.experiments import evaluation, folders
from tf_cardio.experiments.cvae import task
from tf_cardio.experiments.cvae.serving import wall_confidence
from tf_cardio.experiments.dnls import rv_wall
from tf_cardio.experiments.dnls.pipeline import PaperPipeline, Refiner, load_pipeline
from tf_cardio.experiments.reproduce.rows import PROBLEMS, TABLE_1, TABLE_I, Row
from tf_cardio.imaging import metrics
from tf_cardio.papers.cvae.fig1_cvae import CVAE
from tf_cardio.papers.cvae.views import cut_views
from tf_cardio.papers.dnls import crf, regions
from tf_cardio.papers.dnls.eq2_characteristic import regions_from
from tf_cardio.papers.dnls.eq3_energy import energy
from tf_cardio.papers.dnls.eq7_features import region_features
from tf_cardio.report import figures
from tf_cardio.training import model_folder

_SNAPSHOTS = (0, 0.05, 0.25, 1)
_ENERGY_POINTS = 40


def draw_paper_figures(output_dir: Path, settings: Mapping[Row, Any], samples: int) -> None:
    """Whichever figures the models in `output_dir` allow."""

    def trained(rows: list[Row]) -> dict[Row, Path]:
        return {
            row: folder
            for row in rows
            if ((folder := row.model_in(output_dir)) / model_folder.BEST_MODEL).is_file()
            and (row.scores_in(output_dir) / evaluation.SUMMARY).is_file()
        }

    if models := trained([Row("cvae_1"), Row("cvae_123")]):
        for source, case in _cases(*next((f, settings[r]) for r, f in models.items())).items():
            titled = {TABLE_I[row.flagfile][0]: folder for row, folder in models.items()}
            figure, _ = figure_2(titled, case, samples)
            _save(figure, output_dir / f"figure_2_{source}.png")
    for problem in PROBLEMS:
        if not (models := trained([Row(name, problem) for name in TABLE_1])):
            continue
        pipelines = {row: load_pipeline(folder, settings[row]) for row, folder in models.items()}
        for row, pipeline in pipelines.items():
            summary = evaluation.read_evaluation(row.scores_in(output_dir)).summary
            if "crf" in summary:
                pipeline.tuned = crf.CrfParameters(**summary["crf"])
        first = next(iter(models))
        for source, case in _cases(models[first], settings[first]).items():
            figure = _figure_4(pipelines, case, settings[first].regions)
            _save(figure, output_dir / f"figure_4_{problem}_{source}.png")
            if dnls := pipelines.get(Row("dnls", problem)):
                _save(_evolution(dnls, case), output_dir / f"phi_{problem}_{source}.png")


def _save(figure: Figure, path: Path) -> None:
    with own_files.writing(path.parent) as draft:
        figures.save(figure, draft.path / path.name)


def _cases(model_dir: Path, settings: Settings) -> dict[str, Case]:
    """The first test subject, not one chosen for its looks."""
    case = evaluation.choose_cases(folders.read_record(model_dir), settings, "test")[0]
    if settings.dataset == "phantom":
        return {"phantom": case}
    phantoms = cohorts.find_cases(dataclasses.replace(settings, dataset="phantom", frames=()))
    return {settings.dataset: case, "phantom": phantoms[0]}


def _title(case: Case) -> str:
    kind = "Phantom" if case.group and case.subject.startswith(f"{case.group}_") else "Subject"
    return f"{kind} {case.subject}, {case.frame}".replace("$", r"\$")


def figure_2(
    models: Mapping[str, Path], case: Case, samples: int
) -> tuple[Figure, dict[str, float]]:
    """The CVAE paper's Fig. 2 for the model folders with these titles, and each one's Dice."""
    truth, shown, dice = shapes.prepare_shape(case)["distance"] < 0, {}, {}
    for title, folder in models.items():
        model = model_folder.load_model(folder)
        views = vars(folders.read_record(folder).settings)["views"]
        wall = task.wall_probability(model, truth, views) > 0.5
        has_z = isinstance(model, CVAE)
        confidence = cut_views(wall_confidence(model, truth, views, samples)) if has_z else None
        shown[title], dice[title] = (cut_views(wall), confidence), metrics.dice(wall, truth)
    title = f"{_title(case)}; {samples:,} samples"
    return figures.reconstruction_figure(cut_views(truth), shown, shapes.VOXEL_MM, title), dice


def stages_figure(pipeline: PaperPipeline, case: Case) -> tuple[Figure, dict[str, float]]:
    """The middle slice from regions and edges through φ to contours, and the stack's Dice."""
    problem = pipeline.settings.regions
    images, labels = stacks.on_network_grid(_stack(case, problem))
    P_R, g = pipeline.probabilities(images)
    phi, levels = pipeline.level_set(P_R, g).numpy(), pipeline.level_set.levels
    found, truth = regions_from(phi, levels).numpy(), regions.regions_of(labels, problem)
    dice = {name: metrics.dice(found == r, truth == r) for name, r in regions.STRUCTURES.items()}
    window = figures.heart_window(labels > 0)
    fields = (field[len(images) // 2][window] for field in (images, P_R, g, phi))
    return figures.level_set_figure(*fields, levels=levels, title=_title(case)), dice


def _stack(case: Case, problem: str) -> Arrays:
    return stacks.prepare_stack(rv_wall.cases_for(problem, [case])[0])


def _figure_4(pipelines: Mapping, case: Case, problem: str) -> Figure:
    stack = _stack(case, problem)
    image = stack["image"].astype(np.float32)
    found = {
        TABLE_1[row.flagfile][0]: pipeline(image[None], stack["spacing_mm"]).labels[0]
        for row, pipeline in pipelines.items()
    }
    found["Truth"] = regions.regions_of(stack["labels"], problem)
    masks = {name: (r == regions.CAVITIES, r == regions.MYOCARDIUM) for name, r in found.items()}
    return figures.segmentation_figure(image.clip(0, 1), masks, _title(case))


def _evolution(pipeline: PaperPipeline, case: Case) -> Figure:
    """φ and its two levels on the middle slice, above the energy of eq. 3."""
    images, labels = stacks.on_network_grid(stacks.prepare_stack(case))
    middle = slice(len(images) // 2, len(images) // 2 + 1)
    P_R, g = pipeline.probabilities(images[middle])
    whole = pipeline.level_set
    iterations = max(1, whole.iterations // _ENERGY_POINTS)
    leg = Refiner(dataclasses.replace(pipeline.settings, level_set_iterations=iterations)).level_set
    phis = [whole.start(P_R)]
    for _ in range(_ENERGY_POINTS):
        phis.append(leg.evolve(phis[-1], P_R, g))
    f = region_features(list(np.moveaxis(P_R, -1, 0)))
    terms = f, g, whole.levels, whole.lambda_, whole.epsilon
    figure = Figure((10, 5), layout="constrained")
    axes = figure.subplot_mosaic([list(_SNAPSHOTS), ["energy"] * len(_SNAPSHOTS)])  # type: ignore
    window = figures.heart_window(labels > 0)
    for share in _SNAPSHOTS:
        index = round(share * _ENERGY_POINTS)
        shown = figures.draw_phi(axes[share], np.asarray(phis[index])[0][window], whole.levels)
        axes[share].set(title=f"Iteration {index * leg.iterations}", xticks=[], yticks=[])
    figure.colorbar(shown, ax=axes[1], label="φ [pixels]")
    energies = [float(energy(phi, *terms)[0]) for phi in phis]
    axes["energy"].plot(np.arange(len(phis)) * leg.iterations, energies)
    axes["energy"].set(xlabel="Iteration", ylabel="Energy, eq. 3")
    figure.suptitle(_title(case), fontsize=10)
    return figure
