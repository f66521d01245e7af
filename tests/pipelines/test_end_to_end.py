"""From files to files with the shipped weights, against values that are known beforehand."""

import collections
import csv

import nibabel as nib
import numpy as np
import pydicom
import pytest
import synthetic_dicom
from scipy.spatial import ConvexHull
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersCore import vtkFeatureEdges, vtkMassProperties
from vtkmodules.vtkIOLegacy import vtkPolyDataReader

import tf_cardio
from tf_cardio.cli.main import main
from tf_cardio.core import files
from tf_cardio.phantom import scans

HEART = scans.generate_heart(0, "healthy")


def run(command, source, output):
    assert not main([command, str(source), f"--output_dir={output}"])
    return output


def write_dicom(folder, cine):
    """A series for each slice, as scanners write them."""
    lps = cine.affine[:3] * synthetic_dicom.LPS_TO_RAS[:, None]
    along_row, along_column, _ = (lps[:, :3] / cine.spacing_mm).T
    pictures = np.uint16(4000 * cine.array.clip(0) / cine.array.max()).transpose(2, 3, 1, 0)
    datasets = []
    for index, frames in enumerate(pictures):
        place = {
            "ImagePositionPatient": lps @ (0, 0, index, 1),
            "ImageOrientationPatient": [*along_row, *along_column],
            "PixelSpacing": cine.spacing_mm[1::-1],
        }
        tags = {keyword: synthetic_dicom.decimals(value) for keyword, value in place.items()}
        series = synthetic_dicom.series(index + 1, [0], len(frames), **tags)
        for dataset, picture in zip(series, frames, strict=True):
            dataset.set_pixel_data(np.ascontiguousarray(picture), "MONOCHROME2", 16)
        datasets += series
    synthetic_dicom.write(folder, datasets)
    return folder


def centre_mm(array, affine):
    return nib.affines.apply_affine(affine, np.argwhere(array)[:, :3].mean(0))


def ejection_fraction(volumes):
    return 100 * (1 - min(volumes) / max(volumes))


@pytest.fixture(scope="module")
def cine():
    return scans.short_axis_cine(HEART, 4)


@pytest.fixture(scope="module")
def segmented(cine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("phantom")
    return run("segment", write_dicom(folder / "ann", cine[0]), folder / "segmented")


@pytest.fixture(scope="module")
def reconstructed(segmented):
    return run("reconstruct", segmented, segmented.with_name("reconstructed"))


@pytest.mark.parametrize("output", ["segmented", "reconstructed"])
def test_dicom_phantom_gets_its_own_volumes_and_ejection_fraction(output, request):
    (row,) = files.read_csv(request.getfixturevalue(output) / "function.csv")
    ed, es = (scans.label_volume(HEART, contraction, 2.0).array for contraction in (0, 1))
    edv_ml, esv_ml, wall_ml = (0.008 * mask.sum() for mask in (ed == 1, es == 1, ed == 2))
    assert float(row["lv_ef_percent"]) == pytest.approx(ejection_fraction([edv_ml, esv_ml]), abs=6)
    assert float(row["lv_edv_ml"]) == pytest.approx(edv_ml, rel=0.12)
    assert float(row["lv_mass_g"]) == pytest.approx(1.05 * wall_ml, rel=0.15)


@pytest.mark.parametrize(("name", "label"), [("cavity", 1), ("myocardium", 2), ("rv_cavity", 3)])
def test_vtk_reads_closed_meshes_where_the_labels_are(reconstructed, name, label):
    reader = vtkPolyDataReader(file_name=str(reconstructed / f"ann/{name}.vtk"))
    reader.Update()
    mesh = reader.GetOutput()
    sizes = vtkMassProperties()
    flaws = vtkFeatureEdges(boundary_edges=True, non_manifold_edges=True, feature_edges=False)
    for algorithm in (sizes, flaws):
        algorithm.SetInputData(mesh)
        algorithm.Update()

    image = nib.load(reconstructed / "ann/reconstruction.nii.gz")
    (row,) = files.read_csv(reconstructed / "function.csv")
    mask = np.asarray(image.dataobj)[..., int(row["ed_frame"])] == label
    assert "SPACE=RAS" in reader.GetHeader()
    assert flaws.GetOutput().GetNumberOfCells() == 0
    assert sizes.GetVolume() == pytest.approx(mask.sum() * np.linalg.det(image.affine), rel=0.03)
    corners = nib.affines.apply_affine(image.affine, np.argwhere(mask))
    bounds = np.ravel([corners.min(0), corners.max(0)], order="F")
    np.testing.assert_allclose(mesh.GetBounds(), bounds, atol=2)
    thickness = vtk_to_numpy(mesh.GetPointData().GetArray("wall_thickness_mm"))
    assert np.median(thickness) == pytest.approx(HEART.wall_mm * (label < 3), rel=0.25)


def as_itk_places_it(path):
    """The voxels and their RAS+ affine, as SimpleITK 2.6 gave them for each file of the test below.

    Without an sform or a qform, ITK starts at the origin and runs along LPS+. nibabel doesn't.
    """
    image = nib.load(path)
    is_placed = image.header["sform_code"] or image.header["qform_code"]
    unplaced = np.diag([*np.multiply(image.header.get_zooms()[:3], (-1, -1, 1)), 1])
    return np.asarray(image.dataobj), image.affine if is_placed else unplaced


def test_outputs_overlay_a_scan_that_has_neither_sform_nor_qform(cine, tmp_path):
    for name, volume in zip(("scan", "truth"), cine, strict=True):
        image = nib.Nifti1Image(volume.array[..., 0], None)
        image.header.set_zooms(volume.spacing_mm)
        nib.save(image, tmp_path / f"{name}.nii")
        header = nib.load(tmp_path / f"{name}.nii").header
        assert header["sform_code"] == header["qform_code"] == 0
    truth, scan_affine = cine[1].array[..., 0], as_itk_places_it(tmp_path / "scan.nii")[1]

    segmented = run("segment", tmp_path / "scan.nii", tmp_path / "segmented")
    outputs = [
        segmented,
        run("measure", tmp_path / "truth.nii", tmp_path / "measured"),
        run("reconstruct", segmented, tmp_path / "from_segment"),
        run("reconstruct", tmp_path / "truth.nii", tmp_path / "from_labels"),
    ]
    for output in outputs:
        (path,) = output.glob("*/*ion.nii.gz")
        labels, affine = as_itk_places_it(path)
        error_mm = centre_mm(labels == 1, affine) - centre_mm(truth == 1, scan_affine)
        assert np.linalg.norm(error_mm) < 5, path


def sunnybrook_volumes_ml(study):
    """At ED and ES, from the manual contours. Each is named for its DICOM file."""
    frames = collections.Counter()
    for path in study.glob("contours/*icontour*"):
        number = int(path.name.split("-")[2])
        header = pydicom.dcmread(study / "dicom" / f"{number}.dcm")
        voxel_ml = np.prod(header.PixelSpacing) * header.SpacingBetweenSlices / 1000
        # Each slice has 20 files in a row. A hull's "volume" in 2D is its area.
        frames[number % 20] += ConvexHull(np.loadtxt(path)).volume * voxel_ml
    return list(frames.values())


def siemens_volumes_ml(study):
    """In every frame, from the short-axis contours, whose points are in patient space."""
    volumes = []
    for path in study.glob("contours/GPFile_*.txt"):
        slices = collections.defaultdict(list)
        for row in csv.DictReader(path.read_text("utf-8").splitlines(), delimiter="\t"):
            if row["contour type"] == "SAX_LV_ENDOCARDIAL":
                slices[row["frameID"]].append([float(row[axis]) for axis in "xyz"])
        first = np.array(next(iter(slices.values())))
        in_plane = np.linalg.svd(first - first.mean(0))[2][:2].T
        area_mm2 = sum(ConvexHull(points @ in_plane).volume for points in slices.values())
        volumes.append(area_mm2 * 17.7 / 1000)  # The slices are 17.7 mm apart.
    return volumes


@pytest.mark.parametrize(
    ("study", "volumes_ml"),
    [("siemens_study", siemens_volumes_ml), ("sunnybrook/SCD0000101", sunnybrook_volumes_ml)],
)
def test_real_studies_agree_with_their_own_contours(shared_data, study, volumes_ml):
    """Loosely: in these two, one basal slice more or less is worth about ten points."""
    volumes = volumes_ml(shared_data / study)
    function = tf_cardio.segment(shared_data / study).function
    assert function.lv_ef_percent == pytest.approx(ejection_fraction(volumes), abs=12)
    assert function.lv_edv_ml == pytest.approx(max(volumes), rel=0.2)
