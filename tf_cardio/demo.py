"""A generated heart through both methods, with the shipped weights."""

import base64
import io
from pathlib import Path

import jinja2
import numpy as np
from matplotlib.figure import Figure

from tf_cardio import files
from tf_cardio.analysis import figures, metrics
from tf_cardio.data import phantom, shapes
from tf_cardio.imaging import nifti
from tf_cardio.imaging.labels import LV_CAVITY, MYOCARDIUM, RV_CAVITY
from tf_cardio.progress import say
from tf_cardio.runtime import start_tensorflow
from tf_cardio.segment_cohort import segment_cohort
from tf_cardio.training import model_folder

SEED = 0
FRAMES = 12


def run_demo(output_dir: Path) -> Path:
    """Writes the phantom's cine, what `segment` makes of it, and a page. Returns the page."""
    heart = phantom.generate_heart(SEED, "healthy")
    say("Segmenting a generated cine")
    segmentation = _segment(heart, output_dir)
    say("Reconstructing its wall from three views")
    reconstruction = _reconstruct(heart)
    loader = jinja2.PackageLoader("tf_cardio.analysis")
    template = jinja2.Environment(loader=loader, autoescape=True).get_template("demo.html")
    page = output_dir / "index.html"
    files.write_text(
        page, template.render(segmentation=segmentation, reconstruction=reconstruction)
    )
    return page


def _segment(heart: phantom.Heart, output_dir: Path) -> dict:
    cine, labels = phantom.short_axis_cine(heart, FRAMES)
    nifti.write_nifti(output_dir / "phantom.nii.gz", cine)
    segment_cohort([output_dir / "phantom.nii.gz"], output_dir)
    result = nifti.read_nifti(output_dir / "phantom" / "segmentation.nii.gz")
    image, found, truth = (
        np.moveaxis(a[..., 0], 2, 0) for a in (cine.array, result.array, labels.array)
    )
    masks = {
        name: ((m == LV_CAVITY) | (m == RV_CAVITY), m == MYOCARDIUM)
        for name, m in (("Network and level set", found), ("Truth", truth))
    }
    structures = {"LV cavity": LV_CAVITY, "Myocardium": MYOCARDIUM, "RV cavity": RV_CAVITY}
    return {
        "picture": _png(figures.segmentation_figure(image, masks, "Phantom, end-diastole")),
        "dice": {name: metrics.dice(found == v, truth == v) for name, v in structures.items()},
    }


def _reconstruct(heart: phantom.Heart) -> dict:
    start_tensorflow()
    from tf_cardio.cvae import confidence, evaluation, task
    from tf_cardio.cvae.views import cut_views

    truth = shapes.aligned_distance(phantom.label_volume(heart)) < 0
    settings = model_folder.read_record(model_folder.SHIPPED_CVAE).settings
    model = model_folder.load_model(model_folder.SHIPPED_CVAE)
    wall = task.reconstruct(model, truth, settings)
    certainty = evaluation.wall_confidence(model, truth, settings, confidence.SAMPLES)
    shown = {"CVAE_123": (cut_views(wall), cut_views(certainty))}
    figure = figures.reconstruction_figure(cut_views(truth), shown, shapes.VOXEL_MM, "Phantom")
    return {"picture": _png(figure), **evaluation.shape_metrics(wall, truth)}


def _png(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=90)
    return base64.b64encode(buffer.getvalue()).decode()
