"""Folders as people keep them, and which cases they hold."""

import gzip
import struct
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from synthetic_dicom import (
    ALONG_COLUMN,
    ALONG_ROW,
    TOWARDS_APEX,
    cine,
    decimals,
    pixels,
    series,
    view,
    write,
)

from tf_cardio.core.errors import CardioError
from tf_cardio.io import dicom_headers, dicom_subjects
from tf_cardio.io.discovery import find_label_maps, find_scans
from tf_cardio.io.scan import read_scan
from tf_cardio.pipelines.cohort import case_names

AFFINE = np.diag([-1.5, -1.5, 10, 1])
STACK = range(5)


def save(root, *names, affine=AFFINE):
    """Scans with voxels of their own; a name with `!` is a label map, and with `*` a cine."""
    arrays = {}
    for name in names:
        path = root / f"{name.strip('!*')}.nii.gz"
        random = np.random.default_rng(list(path.name.encode()))
        shape = (20, 18, 4, 3) if "*" in name else (20, 18, 4)
        arrays[name] = random.integers(0, 4 if "!" in name else 250, shape).astype(np.uint8)
        path.parent.mkdir(parents=True, exist_ok=True)
        nib.save(nib.Nifti1Image(arrays[name], affine), path)
    return arrays


def cases(*paths, find=find_scans, earlier=None):
    return case_names.assign(find(paths), Path("/nowhere"), earlier or {})[0]


def stems(paths):
    return [path.name.removesuffix(".nii.gz") for path in paths]


def scans(*paths):
    return {name: one.error or stems(one.files) for name, one in cases(*paths).items()}


LAYOUTS = {
    "ACDC": (
        ["p1/p1_4d*", "p1/p1_frame01", "p1/p1_frame01_gt!", "p1/p1_frame12", "p1/p1_frame12_gt!"],
        ["p2/p2_frame09", "p2/p2_frame10", "p2/p2_frame09_gt!", "p2/p2_frame10_gt!"],
        {"p1_4d": ["p1_4d"], "p2": ["p2_frame09", "p2_frame10"]},
    ),
    "M&Ms": (
        ["Training/A1/A1_sa*", "Training/A1/A1_sa_gt!*"],
        ["Testing/B2/B2_SA_CINE*", "Testing/B2/B2_SA_ED", "Testing/B2/B2_LA_CINE*"],
        {"A1_sa": ["A1_sa"], "B2_SA_CINE": ["B2_SA_CINE"]},
    ),
    "UK Biobank": (
        ["1/sa*", "1/sa_ED", "1/sa_ES", "1/seg_sa!*", "1/la_2ch*", "1/la_4ch_ED", "1/seg4_la_4ch!"],
        ["2/sa_ES", "2/sa_ED", "2/la_4ch*", "2/seg_sa_ED!"],
        {"1_sa": ["sa"], "2": ["sa_ED", "sa_ES"]},
    ),
    "a folder for each": (
        ["a/ED_image", "a/ED_labels!", "a/ES_image", "a/ES_labels!"],
        ["b/cine*", "b/drawn_by_me!*"],
        {"a": ["ED_image", "ES_image"], "b_cine": ["cine"]},
    ),
    "flat": (
        ["ann_ED", "ann_ES", "bob-es", "bob-ed", "cy_ED"],
        ["scan_1", "scan_2", "scan_2_seg!"],
        {
            "ann": ["ann_ED", "ann_ES"],
            "bob": ["bob-ed", "bob-es"],
            **{name: [name] for name in ("cy_ED", "scan_1", "scan_2")},
        },
    ),
    "labels apart": (
        ["imagesTr/a1", "imagesTr/a2"],
        ["labelsTr/a1!"],
        {"a1": ["a1"], "a2": ["a2"]},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_folder_of_nifti_files_is_a_cohort(tmp_path, layout):
    first, second, expected = LAYOUTS[layout]
    save(tmp_path, *first, *second, ".trash/old", "__MACOSX/x", "._junk")
    (tmp_path / "Thumbs.db").write_text("junk")
    (tmp_path / "README").write_text("notes")
    assert scans(tmp_path) == expected


def test_ed_and_es_are_two_frames_of_one_scan(tmp_path):
    arrays = save(tmp_path, "sa_ES", "sa_ED", "seg_sa_ED!")
    scan = read_scan(tmp_path)
    expected = np.stack([arrays["sa_ED"], arrays["sa_ES"]], axis=3)
    np.testing.assert_array_equal(scan.assembled_image().dataobj, expected)
    np.testing.assert_array_equal(scan.on_input_grid(scan.stack.array).affine, AFFINE)
    assert (scan.is_assembled, scan.has_slice_positions, scan.frame_interval_ms) == (
        True,
        False,
        None,
    )


def test_phases_on_two_grids_are_refused(tmp_path):
    save(tmp_path, "ED")
    save(tmp_path, "ES", affine=np.diag([-1.4, -1.4, 10, 1]))
    with pytest.raises(CardioError, match="differ in shape or position"):
        read_scan(tmp_path)


def test_files_given_one_by_one_stay_apart(tmp_path):
    save(tmp_path, "p_ED", "p_ES")
    assert list(scans(*tmp_path.iterdir())) == ["p_ED", "p_ES"]


def test_a_subject_without_a_usable_scan_fails_alone(tmp_path):
    save(tmp_path, "a/a1", "b/la_4ch*", "c/seg_sa!")
    (tmp_path / "a/cut.nii.gz").write_bytes(b"\x1f\x8b")
    write(tmp_path / "d", series(1, [0], Modality="CT"))
    found = cases(tmp_path, tmp_path / "absent")
    assert read_scan(found.pop("a1")).description == "NIfTI: 4 slices x 1 frame"
    causes = {
        "b_la_4ch": "several slices",
        "c": "label maps",
        "d": "no DICOM MR",
        "cut": "truncated",
    }
    assert set(found) == {*causes, "absent"}
    for name, cause in causes.items():
        with pytest.raises(CardioError, match=cause):
            read_scan(found[name])


def test_results_inside_the_input_folder_are_no_inputs(tmp_path):
    save(tmp_path, "a1", "out/a1/segmentation!", "out/a1/scan")
    assert len(find_scans([tmp_path], skip=[tmp_path / "out"])) == 1
    (tmp_path / "out/.cohort").mkdir()
    assert scans(tmp_path) == {"a1": ["a1"]}


def test_label_maps_are_found_with_their_scans_under_the_same_names(tmp_path):
    for layout in ("ACDC", "a folder for each"):
        save(tmp_path, *LAYOUTS[layout][0], *LAYOUTS[layout][1])
    save(tmp_path, "u/sa*", "u/seg_sa!*", "u/seg_sa_ED!", "u/seg_la_4ch!", "alone!")
    save(tmp_path, "out/x/segmentation!", "out/x/scan")
    found = cases(tmp_path, find=find_label_maps)
    assert {name: (stems(one.labels), stems(one.files)) for name, one in found.items()} == {
        "p1_4d": (["p1_frame01_gt", "p1_frame12_gt"], ["p1_frame01", "p1_frame12"]),
        "p2": (["p2_frame09_gt", "p2_frame10_gt"], ["p2_frame09", "p2_frame10"]),
        "a": (["ED_labels", "ES_labels"], ["ED_image", "ES_image"]),
        "drawn_by_me": (["drawn_by_me"], []),
        "u_sa": (["seg_sa"], ["sa"]),
        "alone": (["alone"], []),
        "x": (["segmentation"], ["scan"]),
    }
    given = [
        tmp_path / name for name in ("u/sa.nii.gz", "u/seg_sa.nii.gz", "out/x/segmentation.nii.gz")
    ]
    assert list(cases(*given, find=find_label_maps)) == ["u_sa", "x"]


def test_a_case_has_one_name_however_it_is_reached(tmp_path, monkeypatch):
    write(tmp_path / "all/ann/DICOM/ST0001", series(1, STACK))
    save(tmp_path, "all/7/sa*", "all/bob/ED_image", "all/bob/ES_image")
    assert list(cases(tmp_path / "all")) == ["7_sa", "ann", "bob"]
    monkeypatch.chdir(tmp_path / "all/ann")
    for path in (".", "../ann/", "DICOM", "DICOM/ST0001", "DICOM/..", tmp_path / "all/ann"):
        assert list(cases(path)) == ["ann"]
    assert list(cases("../7")) == list(cases("../7/sa.nii.gz")) == ["7_sa"]
    assert list(cases("../bob")) == ["bob"]
    assert len(cases("..", "DICOM", "../7/sa.nii.gz", "../bob")) == 3


def test_two_storage_folders_of_one_subject_keep_their_own_names(tmp_path):
    for name in ("ST1", "ST2"):
        write(tmp_path / name, series(1, STACK, StudyInstanceUID=f"1.{name[2]}"))
    assert list(cases(tmp_path)) == list(cases(*tmp_path.iterdir())) == ["ST1", "ST2"]


def test_names_in_an_older_output_folder_are_kept(tmp_path):
    write(tmp_path / "ann/dicom", series(1, STACK))
    save(tmp_path, "7/sa")
    earlier = {str(tmp_path / "ann/dicom"): "dicom", str(tmp_path / "7/sa.nii.gz"): "sa"}
    assert list(cases(*earlier, earlier=earlier)) == ["dicom", "sa"]
    assert list(cases(tmp_path, earlier=earlier)) == ["dicom", "sa"]


def test_links_are_followed_and_loops_refused(tmp_path):
    save(tmp_path, "store/x/ED", "store/x/ES", "all/a1")
    (tmp_path / "all/ann").symlink_to("../store/x")
    (tmp_path / "all/up").symlink_to("..")
    (tmp_path / "all/loop").symlink_to("loop")
    found = scans(tmp_path / "all")
    assert "loop of symbolic links" in found.pop("loop")
    assert found == {"a1": ["a1"], "ann": ["ED", "ES"]}
    for path in (tmp_path / "all/loop", tmp_path / "all/loop/sa.nii"):
        with pytest.raises(CardioError, match="loop of symbolic links"):
            read_scan(path)


@pytest.mark.parametrize("offset", [352, 2**31])
def test_a_huge_header_extension_is_refused_unread(tmp_path, offset):
    header = nib.Nifti1Image(np.zeros((20, 18, 4), np.uint8), AFFINE).header
    header["vox_offset"] = offset
    extension = struct.pack("<4B2i", 1, 0, 0, 0, 2**31 - 16, 6)
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + extension + bytes(9999)))
    with pytest.raises(CardioError, match="extension of 2,048 MB"):
        read_scan(tmp_path)


def subject(brighter, per_slice=False, **tags):
    """Two of these differ in their pixels alone, unless `tags` say more."""
    numbers = [10 + position if per_slice else 1 for position in STACK]
    return [
        dataset
        for number, position in zip(numbers, STACK, strict=True)
        for dataset in series(number, [position], brighter=brighter, first=4 * position, **tags)
    ]


def renewed(datasets, *keywords):
    for dataset in datasets:
        dataset.update(dict.fromkeys(keywords, dataset.SOPInstanceUID))
    return datasets


def moved(datasets):
    for dataset in datasets:
        dataset.ImagePositionPatient = decimals(dataset.ImagePositionPatient + 30 * ALONG_ROW)
    return datasets


TWO_SUBJECTS = {
    "patient": lambda **k: (subject(0, **k), subject(300, PatientID="Doe^John", **k)),
    "study": lambda **k: (subject(0, **k), subject(300, StudyInstanceUID="1.2.4", **k)),
    "date": lambda **k: [subject(300 * i, StudyDate=f"2020010{i + 1}", **k) for i in (0, 1)],
    "frame of reference": lambda **k: [
        subject(300 * i, FrameOfReferenceUID=f"1.{i}", PatientID="", **k) for i in (0, 1)
    ],
    "time": lambda **k: [
        renewed(subject(300 * i, StudyTime=f"1{i}1500", **k), "StudyInstanceUID") for i in (0, 1)
    ],
}


def brightness(*paths):
    """How much each case's pixels are raised, which says whose they all are."""
    raised = (pixels(read_scan(one)) - cine(STACK) for one in cases(*paths).values())
    return sorted(int(value) for each in raised for (value,) in [np.unique(each)])


@pytest.mark.parametrize("per_slice", [False, True])
@pytest.mark.parametrize("differing", TWO_SUBJECTS)
def test_two_subjects_in_one_flat_folder_are_two_cases(tmp_path, differing, per_slice):
    first, second = TWO_SUBJECTS[differing](per_slice=per_slice)
    write(tmp_path / "flat", first + second)
    assert brightness(tmp_path / "flat") == [0, 300]
    found = cases(tmp_path / "flat")
    assert "Doe" not in str([(name, one.source, one.path) for name, one in found.items()])
    with pytest.raises(CardioError, match="holds 2 patients"):
        read_scan(tmp_path / "flat")


@pytest.mark.parametrize("reads_all", [True, False])
@pytest.mark.parametrize("differing", [*TWO_SUBJECTS, "place"])
def test_subjects_with_a_folder_for_each_series(tmp_path, monkeypatch, differing, reads_all):
    monkeypatch.setattr(dicom_subjects, "_READ_ALL_FILES", 1000 * reads_all)
    make = TWO_SUBJECTS.get(differing, lambda **k: (subject(0, **k), moved(subject(300, **k))))
    for name, datasets in zip("ab", make(per_slice=True), strict=True):
        for position in STACK:
            write(tmp_path / name / f"run{position}", datasets[4 * position :][:4])
    assert list(cases(tmp_path)) == ["a", "b"]
    assert brightness(tmp_path) == [0, 300]


@pytest.mark.parametrize("change", [list, moved])
def test_two_subjects_that_no_header_tells_apart_are_refused(tmp_path, change):
    write(tmp_path, subject(0) + change(subject(300)))
    with pytest.raises(CardioError, match="two subjects whose IDs"):
        read_scan(tmp_path)


@pytest.mark.parametrize("per_slice", [False, True])
@pytest.mark.parametrize(
    "keywords",
    [
        ["SeriesInstanceUID", "StudyInstanceUID"],
        ["FrameOfReferenceUID"],
        ["SeriesInstanceUID", "StudyInstanceUID", "FrameOfReferenceUID"],
    ],
)
def test_uids_renewed_in_every_file_are_still_one_study(tmp_path, keywords, per_slice):
    write(tmp_path / "sa", renewed(subject(0, per_slice), *keywords))
    write(tmp_path / "la", renewed(view(3, TOWARDS_APEX, ALONG_COLUMN), *keywords))
    assert brightness(tmp_path) == [0]


def test_a_study_uid_for_each_series_is_still_one_study(tmp_path):
    for position in STACK:
        write(
            tmp_path / str(position), series(position, [position], StudyInstanceUID=f"1.{position}")
        )
    assert brightness(tmp_path) == [0]


@pytest.mark.parametrize("folder_of", [lambda i: i % 4, lambda i: i // 4, lambda i: i // 12])
def test_one_series_may_be_spread_over_folders(tmp_path, folder_of):
    datasets = series(1, range(6))
    for folder in set(map(folder_of, range(24))):
        write(tmp_path / str(folder), [d for i, d in enumerate(datasets) if folder_of(i) == folder])
    np.testing.assert_array_equal(pixels(read_scan(tmp_path)), cine(range(6)))


def test_a_study_exported_twice_is_one_case(tmp_path):
    write(tmp_path / "first", subject(0))
    write(tmp_path / "again", subject(0))
    assert brightness(tmp_path) == [0]


def test_dicom_and_nifti_subjects_share_a_cohort(tmp_path):
    write(tmp_path / "ann", subject(0))
    save(tmp_path, "bob", "ann/seg!")
    assert list(cases(tmp_path)) == ["ann", "bob"]


def test_finding_a_large_cohort_reads_few_headers_and_none_twice(tmp_path, monkeypatch):
    monkeypatch.setattr(dicom_subjects, "_READ_ALL_FILES", 0)
    write(tmp_path / "a", series(1, STACK, frames=30, frame_ms=30))
    opened, read = [], dicom_headers._read_header
    monkeypatch.setattr(dicom_headers, "_read_header", lambda p: opened.append(p) or read(p))
    (found,) = find_scans([tmp_path])
    assert len(opened) < 30
    assert read_scan(found).stack.array.shape[2:] == (5, 30)
    assert sorted(opened) == sorted((tmp_path / "a").iterdir())


def test_a_cohort_with_equal_ids_is_not_compared_pair_by_pair(tmp_path, monkeypatch):
    monkeypatch.setattr(dicom_subjects, "_MOST_SHARING", 1)
    for index in range(12):
        place = {"ImageOrientationPatient": decimals([np.cos(index), np.sin(index), 0, 0, 0, 1])}
        write(tmp_path / f"p{index}", series(1, range(3), frames=1, **place))
    pairs, may_join = [], dicom_subjects._may_join
    monkeypatch.setattr(dicom_subjects, "_may_join", lambda *two: pairs.append(1) or may_join(*two))
    assert len(find_scans([tmp_path])) == 12
    assert len(pairs) < 12


def test_the_shared_studies_are_three_cases(shared_data, tmp_path):
    (tmp_path / "siemens_study").symlink_to(shared_data / "siemens_study")
    (tmp_path / "sunnybrook").symlink_to(shared_data / "sunnybrook")
    assert list(cases(tmp_path)) == ["SCD0000101", "SCD0000201", "siemens_study"]
