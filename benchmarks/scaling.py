"""Times each command from a cold start, with its peak memory, on usual and tenfold inputs.

    python benchmarks/scaling.py DATA_DIR

DATA_DIR holds `acdc`, `siemens_study` and `ukbb_demo`. Cines blend the ED and ES of `ukbb_demo`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import ndimage

from tf_cardio.experiments.text_tables import markdown
from tf_cardio.imaging.volume import Volume
from tf_cardio.io import nifti

COMMAND = sys.executable, "-m", "tf_cardio"


def cost(*command, statuses=(0,)):
    """The seconds that a process takes, and its peak memory in GB."""
    started = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if os.waitstatus_to_exitcode(status) not in statuses:
        raise SystemExit(f"{command[1:4]} failed.")
    return time.perf_counter() - started, usage.ru_maxrss / 1e6


def measured(name, *arguments):
    seconds, gb = cost(*COMMAND, *arguments)
    return {"Command": name, "Time [s]": f"{seconds:.1f}", "Memory [GB]": f"{gb:.1f}"}


def write_inputs(ukbb, folder):
    ed, es = (nifti.read_nifti(ukbb / f"sa_{phase}.nii.gz") for phase in ("ED", "ES"))
    for frames in (5, 50):
        share = np.sin(np.linspace(0, np.pi, frames, dtype=np.float32)) ** 2
        cine = ed.array[..., None] * (1 - share) + es.array[..., None] * share
        nifti.write_nifti(folder / f"{frames}.nii.gz", ed.with_array(cine.astype(np.int16)))
    thin = Volume(ndimage.zoom(ed.array, (1, 1, 10), order=1), ed.affine @ np.diag([1, 1, 0.1, 1]))
    nifti.write_nifti(folder / "thin.nii.gz", thin)
    for index in range(20):
        (folder / f"case_{index}.nii.gz").symlink_to((ukbb / "seg_sa_ED.nii.gz").resolve())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    data = parser.parse_args().data_dir
    with tempfile.TemporaryDirectory() as scratch:
        folder, ukbb = Path(scratch), data / "ukbb_demo/1"
        write_inputs(ukbb, folder)
        acdc = f"--data_dir={data / 'acdc'}", f"--cache_dir={folder / 'cache'}"
        cases, study = sorted(folder.glob("case_*")), data / "siemens_study/dicom"
        works = {
            "`segment`, 12 slices": ("segment", ukbb / "sa_ED.nii.gz"),
            "`segment`, 120 slices": ("segment", folder / "thin.nii.gz"),
            "`segment`, 12 slices × 5 frames": ("segment", folder / "5.nii.gz"),
            "`segment`, 12 slices × 50 frames": ("segment", folder / "50.nii.gz"),
            "`segment`, a DICOM study with its views": ("segment", study),
            "`reconstruct`, that study": ("reconstruct", folder / "4"),
            "`measure`, that study": ("measure", folder / "4"),
            "`segment --dicom_seg`, that study": ("segment", study, "--dicom_seg"),
            "`reconstruct`, 2 stacks": ("reconstruct", *cases[:2]),
            "`reconstruct`, 20 stacks": ("reconstruct", *cases),
            "`reconstruct`, 50 frames": ("reconstruct", ukbb / "seg_sa.nii.gz"),
            "`eval` on ACDC, with preparation": (
                "eval",
                "--model_dir=shipped/segmenter",
                *acdc,
            ),
            "`export`": ("export", "--model_dir=shipped/segmenter"),
            "`demo`": ("demo",),
        }
        rows = [
            measured(name, *arguments, f"--output_dir={folder / str(index)}")
            for index, (name, arguments) in enumerate(works.items())
        ]
    print(markdown(rows))


if __name__ == "__main__":
    main()
