"""`segment` with a stand-in for the model, and a user's ways of changing its output."""

import json
import re

import nibabel as nib
import numpy as np
import synthetic_dicom
from label_stacks import CAVITY_RADII_MM, PIXEL_MM, SLICE_MM, Thresholder, as_scan, threshold_view

from tf_cardio.core import files
from tf_cardio.io import discovery, nifti
from tf_cardio.pipelines.cohort import runner
from tf_cardio.pipelines.segment import segment_job

# What `correct` takes from the LV at ED.
CORRECTION_ML = np.pi * CAVITY_RADII_MM[1] ** 2 * SLICE_MM / 1000


def save(path, labels):
    nifti.write_nifti(path, as_scan(labels))
    return path


def dicom_of(labels, number=1, **tags):
    """The scan of `labels` as images of one series, slice by slice."""
    scan = as_scan(labels).array.astype(np.uint16)
    slices, frames = scan.shape[2:]
    tags = {"PixelSpacing": [PIXEL_MM] * 2} | tags
    images = synthetic_dicom.series(number, range(slices), frames=frames, **tags)
    for image, place in zip(images, np.ndindex(slices, frames), strict=True):
        image.set_pixel_data(np.ascontiguousarray(scan[..., *place].T), "MONOCHROME2", 16)
    return images


def placed_dicom(labels, number, **tags):
    """Like `dicom_of`, where the labels lie in the patient."""
    lps = labels.affine[:3] * synthetic_dicom.LPS_TO_RAS[:, None]
    directions = (lps[:, :2] / labels.spacing_mm[:2]).T.ravel()
    tags["PixelSpacing"] = synthetic_dicom.decimals(labels.spacing_mm[1::-1])
    tags["ImageOrientationPatient"] = synthetic_dicom.decimals(directions)
    images = dicom_of(labels, number, frame_ms=900 / labels.array.shape[3], **tags)
    for image, (index, _) in zip(images, np.ndindex(labels.array.shape[2:]), strict=True):
        image.ImagePositionPatient = synthetic_dicom.decimals(lps @ [0, 0, index, 1])
        image.SOPInstanceUID = f"{image.SeriesInstanceUID}.{image.InstanceNumber}"
    return images


def run(paths, output, segmenter=None, model="model", shard=(0, 1), series=(), dicom_seg=False):
    segmenter = segmenter or Thresholder()
    job = segment_job(lambda: segmenter, model, series, dicom_seg, lambda: threshold_view)
    return runner.run_cohort(job, discovery.find_scans(paths, [output]), output, shard)


def correct(path, resave=lambda image: image):
    """Clears the basal slice, and returns the file's new bytes."""
    image = nib.load(path)
    array = np.asarray(image.dataobj).copy()
    array[:, :, 1] = 0
    nib.save(resave(nib.Nifti1Image(array, image.affine, image.header)), path)
    return path.read_bytes()


def rows(output, table="cases.csv"):
    return {row["case"]: row for row in files.read_csv(output / table)}


def page_cases(output, page="report.html"):
    """What the page holds of each case."""
    text = (output / page).read_text("utf-8")
    content = re.search(r'type="application/json">(.*?)</script>', text, re.DOTALL)[1]
    return {case["name"]: case for case in json.loads(content)["cases"]}


def edv(output, case="a", table="function.csv"):
    return float(rows(output, table)[case]["lv_edv_ml"])
