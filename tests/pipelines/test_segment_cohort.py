import dataclasses
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
import synthetic_dicom
from cohort_runs import correct, dicom_of, page_cases, rows, run, save
from label_stacks import Thresholder, cavity_ml, mass_g, ventricles

from tf_cardio.cli.main import main
from tf_cardio.core import files
from tf_cardio.core.errors import CardioError, Flag
from tf_cardio.io import nifti
from tf_cardio.io.scan import read_scan
from tf_cardio.pipelines import segment


def test_a_cohort_gives_labels_tables_and_a_report(tmp_path, capsys):
    cine, output = ventricles((1, 0.5, 0.8)), tmp_path / "out"
    paths = [
        save(tmp_path / "cine.nii.gz", cine),
        save(tmp_path / "still.nii", cine.with_array(cine.array[:, :, :7, 0])),
        save(tmp_path / "slice.nii", cine.with_array(cine.array[:, :, 4:5])),
        save(tmp_path / "knee.nii", cine.with_array(cine.array * (cine.array != 2))),
    ]
    assert run(paths, output) == 1
    assert capsys.readouterr().err.startswith("knee: No heart found")

    written = nib.load(output / "cine/segmentation.nii.gz")
    np.testing.assert_array_equal(written.dataobj, cine.array)
    np.testing.assert_allclose(written.affine, cine.affine)
    frames = {
        (row["case"], row["frame"]): row for row in files.read_csv(output / "measurements.csv")
    }
    assert len(frames) == 7
    assert list(frames["cine", "0"])[:5] == [
        "case",
        "frame",
        "lv_volume_ml",
        "rv_volume_ml",
        "lv_mass_g",
    ]
    assert float(frames["cine", "1"]["lv_volume_ml"]) == pytest.approx(cavity_ml(0.5), rel=0.01)
    assert float(frames["cine", "1"]["lv_mass_g"]) == pytest.approx(mass_g(), rel=0.01)
    assert frames["still", "0"]["flags"] == "apex_not_covered"
    assert frames["slice", "0"]["lv_volume_ml"] == ""
    function, of_slice = files.read_csv(output / "function.csv")
    assert list(function.values())[:3] == ["cine", "0", "1"]
    assert float(function["lv_ef_percent"]) == pytest.approx(75, abs=0.5)
    assert of_slice["lv_ef_percent"] == ""
    page = (output / "report.html").read_text()
    for figure in ("contours.jpg", "curves.svg", "wall_thickness.svg", "viewer.js"):
        assert (output / "cine" / figure).stat().st_size
    assert "No heart found" in page
    cases = {row["case"]: row for row in files.read_csv(output / "cases.csv")}
    statuses = {"cine": "unflagged", "knee": "failed", "slice": "flagged", "still": "flagged"}
    assert {name: row["status"] for name, row in cases.items()} == statuses
    assert cases["cine"]["lv_ef_percent"] == function["lv_ef_percent"]
    assert cases["knee"]["error"].startswith("No heart found")


def test_an_lv_model_leaves_the_rv_empty(tmp_path):
    run([save(tmp_path / "a.nii", ventricles())], tmp_path / "out", Thresholder(finds_rv=False))
    (function,) = files.read_csv(tmp_path / "out/function.csv")
    assert function["rv_ef_percent"] == function["rv_edv_ml"] == function["flags"] == ""
    assert files.read_csv(tmp_path / "out/measurements.csv")[0]["rv_volume_ml"] == ""


def test_a_cine_that_becomes_one_frame_leaves_no_function(tmp_path):
    run([save(tmp_path / "a.nii", ventricles())], tmp_path / "out")
    run([save(tmp_path / "a.nii", ventricles([1]))], tmp_path / "out")
    assert not (tmp_path / "out/function.csv").exists()
    assert not (tmp_path / "out/a/curves.svg").exists()


def test_an_assembled_scan_is_written_beside_its_labels(tmp_path, monkeypatch):
    def read(path, series):
        return dataclasses.replace(read_scan(path), is_assembled=True)

    monkeypatch.setattr("tf_cardio.pipelines.segment.read_scan", read)
    run([save(tmp_path / "a.nii", ventricles())], tmp_path / "out")
    scan, labels = (nib.load(tmp_path / f"out/a/{n}.nii.gz") for n in ("scan", "segmentation"))
    np.testing.assert_array_equal(scan.get_fdata(), 100 * labels.get_fdata())


def test_the_python_call_takes_paths_images_and_lists_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(segment, "load_segmenter", lambda model_dir: Thresholder())
    monkeypatch.chdir(tmp_path)
    path = save(tmp_path / "a.nii", ventricles())
    results = [segment.segment("a.nii"), *segment.segment([path, nib.load(path)])]
    for result in results:
        np.testing.assert_array_equal(result.labels.dataobj, ventricles().array)
        assert result.function.lv_ef_percent == pytest.approx(64, abs=0.5)
        assert result.confidence == pytest.approx([0.95, 0.95])
        assert not result.flags
    assert list(tmp_path.iterdir()) == [path]
    with pytest.raises(CardioError, match="No heart"):
        segment.segment(nifti.to_image(ventricles()))


def test_importing_loads_neither_tensorflow_nor_matplotlib():
    code = "import sys, tf_cardio.pipelines.segment; "
    code += "print({'tensorflow', 'matplotlib', 'highdicom'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def write_study(folder, patient, scales_by_series):
    tags = {"PatientID": patient, "StudyInstanceUID": f"1.{patient}"}
    series = (dicom_of(ventricles(scales), n, **tags) for n, scales in scales_by_series.items())
    synthetic_dicom.write(folder, [image for images in series for image in images])


def test_a_folder_of_studies_and_the_choice_of_series(tmp_path, monkeypatch):
    monkeypatch.setattr(segment, "load_segmenter", lambda model_dir: Thresholder())
    write_study(tmp_path / "in/one", "1", {3: (1, 0.6, 0.8, 1), 9: (1, 0.8, 0.9, 1)})
    write_study(tmp_path / "in/two", "2", {3: (1, 0.7, 0.9, 1)})
    assert run([tmp_path / "in"], tmp_path / "out") == 0
    assert {result.name for result in segment.segment(tmp_path / "in")} == {"one", "two"}
    assert list(rows(tmp_path / "out")) == ["one", "two"]
    for number, other, ef in ((3, 9, 64), (9, 3, 36)):
        command = ["segment", str(tmp_path / "in/one"), f"--output_dir={tmp_path}/out"]
        assert main([*command, f"--series={number}"]) == 0
        assert float(rows(tmp_path / "out")["one"]["lv_ef_percent"]) == pytest.approx(ef, abs=1)
        page = (tmp_path / "out/report.html").read_text()
        assert f"Series {number} (10 slices x 4 frames) used" in page
        assert f"Series {other} (10 slices x 4 frames) left" in page
        result = segment.segment(tmp_path / "in/one", series=[number])
        assert result.function.lv_ef_percent == pytest.approx(ef, abs=1)


def test_a_readers_concern_is_a_flag_that_outlasts_a_correction(tmp_path, monkeypatch):
    def read(subject, series):
        return dataclasses.replace(read_scan(subject), concerns=(Flag("partial_cycle", "Cut."),))

    monkeypatch.setattr("tf_cardio.pipelines.segment.read_scan", read)
    run([save(tmp_path / "a.nii", ventricles())], tmp_path / "out")
    correct(tmp_path / "out/a/segmentation.nii.gz")
    run([], tmp_path / "out")
    assert rows(tmp_path / "out")["a"]["flags"] == "partial_cycle"


def test_timing_and_body_size_come_from_the_headers_and_outlast_a_correction(tmp_path):
    labels, output = ventricles((1, 0.6, 0.8, 1)), tmp_path / "out"
    stated = {"NominalInterval": 800, "PatientSize": 1.8, "PatientWeight": 80}
    studies = {"a": stated, "bare": {}, "typed": {"HeartRate": 999, "PatientSize": 180}}
    for name, tags in studies.items():
        synthetic_dicom.write(tmp_path / name, dicom_of(labels, **tags))
    assert run([tmp_path / name for name in studies], output) == 0
    for _ in range(2):
        row = {k: float(v) for k, v in rows(output)["a"].items() if v[:1].isdigit()}
        assert (row["heart_rate_bpm"], row["bsa_m2"]) == (75, 2)
        litres = row["lv_stroke_volume_ml"] * 75 / 1000
        assert row["lv_cardiac_output_l_min"] == pytest.approx(litres, rel=1e-4)
        indexed = [key for key in row if "_index_" in key]
        assert len(indexed) == 8
        for key in indexed:
            whole = key.replace("cardiac_index", "cardiac_output").replace("_index", "")[:-3]
            assert row[key] == pytest.approx(row[whole] / 2, rel=1e-4)
        correct(output / "a/segmentation.nii.gz")
        run([], output)
    for name in ("bare", "typed"):
        row = rows(output, "function.csv")[name]
        assert not any(
            list(row.values())[
                list(row).index("heart_rate_bpm") : list(row).index("lv_gcs_percent")
            ]
        )


def test_segments_csv_has_each_segment_or_only_its_ring(tmp_path):
    def wall_mm(x, y):
        return np.where(x < 0, 12, 6)

    scan = save(tmp_path / "a.nii", ventricles(wall_mm=wall_mm))
    for finds_rv in (True, False):
        run([scan], tmp_path / "out", Thresholder(finds_rv), model=str(finds_rv))
        table = {row["segment_name"]: row for row in files.read_csv(tmp_path / "out/segments.csv")}
        assert [int(row["segment"]) for row in table.values()] == list(range(1, 18))
        assert table["apex"]["wall_thickness_mm"] == table["apex"]["ring_thickness_mm"] == ""
        for name, mm in (("mid inferoseptal", 12), ("mid anterolateral", 6)):
            assert float(table[name]["ring_thickness_mm"]) == pytest.approx(9, abs=0.5)
            cell = table[name]["wall_thickness_mm"]
            assert float(cell) == pytest.approx(mm, abs=0.6) if finds_rv else cell == ""


def test_a_failure_is_in_the_page_without_its_folders(tmp_path, monkeypatch):
    (folder := tmp_path / "Jane Doe/her scans").mkdir(parents=True)
    (tmp_path / "John Doe").symlink_to(folder)
    monkeypatch.chdir(tmp_path)
    for name in "abc":
        (folder / f"{name} 1.nii").touch()
    run([folder / "a 1.nii", "Jane Doe/her scans/b 1.nii", "John Doe/c 1.nii"], tmp_path / "out")
    errors = [case["error"] for case in page_cases(tmp_path / "out").values()]
    assert errors == [f"{name} 1.nii is empty; copy or export it again." for name in "abc"]
    assert rows(tmp_path / "out")["a 1"]["error"].startswith(str(folder))
