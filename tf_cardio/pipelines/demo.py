"""A generated heart from scan to 3D ventricle, with the shipped weights."""

from pathlib import Path

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from mpl_toolkits.mplot3d.art3d import Poly3DCollection

from tf_cardio.core import files, own_files
from tf_cardio.core.errors import CardioError
from tf_cardio.core.progress import say
from tf_cardio.imaging import metrics
from tf_cardio.imaging.labels import LV_CAVITY, MYOCARDIUM, MYOCARDIUM_G_PER_ML, RV_CAVITY
from tf_cardio.imaging.resampling import labels_on_grid_of
from tf_cardio.imaging.volume import Volume
from tf_cardio.io import nifti
from tf_cardio.models.reconstructor.result import Reconstruction
from tf_cardio.phantom import scans
from tf_cardio.pipelines import demo_papers
from tf_cardio.pipelines.case_folder import CaseFolder
from tf_cardio.pipelines.cohort.output_folder import CohortFolder
from tf_cardio.pipelines.reconstruct import reconstruct, reconstruct_cohort
from tf_cardio.pipelines.segment import segment_cohort
from tf_cardio.report import figures, page, plots

SEED = 0
FRAMES = 12
_SCAN = "phantom.nii.gz"
_FAILED = "The phantom failed, as the line above says; install tf_cardio again."
_STRUCTURES = {"LV cavity": LV_CAVITY, "myocardium": MYOCARDIUM, "RV cavity": RV_CAVITY}


def run_demo(output_dir: Path) -> Path:
    """Writes the phantom's cine, what the two commands make of it, and a page. Returns the page."""
    heart = scans.generate_heart(SEED, "healthy")
    cine, true_labels = scans.short_axis_cine(heart, FRAMES)
    with own_files.writing(output_dir) as draft:
        nifti.write_nifti(draft.path / _SCAN, cine)
    scan = output_dir / draft.placed[_SCAN]
    segmented, reconstructed = output_dir / "segmented", output_dir / "reconstructed"
    say("Segmenting a generated cine, and reconstructing it from those labels")
    if segment_cohort([scan], segmented):
        raise CardioError(_FAILED)
    case = CohortFolder(segmented).name_of(scan)
    if reconstruct_cohort([segmented / case], reconstructed):
        raise CardioError(_FAILED)

    labels = nifti.read_nifti(CaseFolder(segmented / case).load().labels)
    image, found, truth = (np.moveaxis(v.array[..., 0], 2, 0) for v in (cine, labels, true_labels))
    result = reconstruct([nifti.to_image(labels.with_array(labels.array[..., 0]))])
    assert isinstance(result, Reconstruction)
    exhibits = demo_papers.exhibits()
    with own_files.writing(output_dir) as pictures:
        for name, exhibit in exhibits.items():
            figures.save(exhibit.figure, pictures.path / f"{name}.png")
        figures.save(_overview(image, found, result), pictures.path / "overview.png")
    true_heart = scans.label_volume(heart)
    true_wall = true_heart.array == MYOCARDIUM
    wall = labels_on_grid_of(nifti.read_nifti(result.labels), true_heart).array == MYOCARDIUM
    html = page.render(
        "demo.html",
        scan=scan.name,
        overview=pictures.placed["overview.png"],
        papers={name: (pictures.placed[f"{name}.png"], e.dice) for name, e in exhibits.items()},
        segmented=case,
        reconstructed=CohortFolder(reconstructed).name_of(segmented / case),
        dice={name: metrics.dice(found == v, truth == v) for name, v in _STRUCTURES.items()},
        wall_dice=metrics.dice(wall, true_wall),
        sizes=result.measurements[0],
        true_mass_g=true_wall.sum() * true_heart.voxel_ml * MYOCARDIUM_G_PER_ML,
    )
    with own_files.writing(output_dir) as draft:
        files.write_text(draft.path / "index.html", html)
    return output_dir / draft.placed["index.html"]


def _overview(image: np.ndarray, labels: np.ndarray, result: Reconstruction) -> Figure:
    """For an image and its labels (slices, H, W)."""
    figure = Figure((11, 3.1), layout="constrained")
    scan, contours, flat, confidence = figure.subplots(
        1, 4, subplot_kw={"xticks": [], "yticks": []}
    )
    index = round(np.average(np.arange(len(labels)), weights=(labels > 0).sum((1, 2))))
    side = min(image.shape[1:])
    scan.imshow(image[index, :side, :side].T, cmap="gray")
    scan.set_title("A phantom's scan")
    near, found = (array[index][figures.heart_window(labels > 0)] for array in (image, labels))
    figures.draw_contours(
        contours, near, np.isin(found, (LV_CAVITY, RV_CAVITY)), found == MYOCARDIUM
    )
    contours.set_title("segment")

    flat.remove()
    meshes, pose = result.meshes(), result.ventricle().pose
    wall, rv = meshes["myocardium"], meshes["rv_cavity"]
    corners = np.concatenate([each.vertices_mm[each.faces] for each in (wall, rv)])
    corners = (corners - pose[:3, 3]) @ pose[:3, :3]
    wall_rgb = plots.thickness_rgb(wall.wall_thickness_mm[wall.faces].mean(1)) / 255
    colours = np.vstack([wall_rgb, np.tile(to_rgb(page.COLOURS["rv"]), (len(rv.faces), 1))])
    solid = figure.add_subplot(1, 4, 3, projection="3d", elev=28, azim=-110)
    solid.add_collection3d(
        Poly3DCollection(corners, facecolors=colours, shade=True, antialiased=False)
    )
    points = corners.reshape(-1, 3)
    x, y, z = np.column_stack([points.min(0), points.max(0)])
    solid.set(xlim=x, ylim=y, zlim=z, title="reconstruct")
    solid.set_box_aspect(np.ptp(points, axis=0), zoom=1.15)
    solid.set_axis_off()

    across, up = np.meshgrid(np.arange(-55, 55, 0.5), np.arange(-55, 55, 0.5) + z.mean())
    cut = np.tensordot(pose[:3], np.stack([across, 0 * across, up, 1 + 0 * up]), 1)
    shown = Volume(result.confidence.get_fdata(), result.confidence.affine).at(cut, order=1)
    figure.colorbar(confidence.imshow(shown, origin="lower", cmap="inferno"), shrink=0.8)
    confidence.set_title("Its confidence")
    return figure
