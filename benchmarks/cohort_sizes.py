"""Times the three commands and their Python calls from a cold start, on one case and on many.

    python benchmarks/cohort_sizes.py DATA_DIR [--cases=200]

DATA_DIR holds `acdc` and `mnms`. A case is one subject's ED and ES, and no two are the same.
"""

import argparse
import itertools
import sys
import tempfile
from pathlib import Path

import numpy as np
from scaling import COMMAND, cost

from tf_cardio.datasets import cohorts
from tf_cardio.experiments.flagfiles import load_settings
from tf_cardio.experiments.text_tables import markdown
from tf_cardio.io import nifti


def write_cases(data_dir, count, folder):
    """`scans` and `labels` in `folder`, each with a file for each of `count` subjects."""
    sets = (["--dataset=folder", f"--data_dir={data_dir}/mnms"], [f"--data_dir={data_dir}/acdc"])
    cases = (case for flags in sets for case in cohorts.find_cases(load_settings(*flags)))
    subjects = itertools.groupby(cases, lambda case: case.subject)
    for subject, frames in itertools.islice(subjects, count):
        pairs = zip(*(case.read_scan() for case in frames), strict=True)
        for kind, volumes in zip(("scans", "labels"), pairs, strict=True):
            both = volumes[0].with_array(np.stack([volume.array for volume in volumes], -1))
            nifti.write_nifti(folder / kind / f"{subject}.nii.gz", both)


def costs(folder):
    """(work, seconds and GB) for the cases that `write_cases` put in `folder`."""
    scans, labels = (sorted((folder / kind).iterdir()) for kind in ("scans", "labels"))
    inputs = {"segment": scans, "measure": labels, "reconstruct": [folder / "segment"]}
    for name, paths in inputs.items():
        command = *COMMAND, name, *paths, f"--output_dir={folder / name}"
        yield f"`tf-cardio {name}`", cost(*command)
        yield f"`tf-cardio {name}`, with nothing to do", cost(*command)
        call = f"import sys, tf_cardio\nfor path in sys.argv[1:]: tf_cardio.{name}(path)"
        each = sorted(p.parent for p in folder.glob("segment/*/segmentation.nii.gz"))
        arguments = each if name == "reconstruct" else paths
        yield f"`tf_cardio.{name}`, in a loop", cost(sys.executable, "-c", call, *arguments)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("--cases", type=int, default=200)
    arguments, rows = parser.parse_args(), {}
    for count in (1, arguments.cases):
        with tempfile.TemporaryDirectory() as folder:
            write_cases(arguments.data_dir, count, Path(folder))
            for work, (seconds, gb) in costs(Path(folder)):
                cells = {f"{count} [s]": f"{seconds:.1f}", f"{count} [GB]": f"{gb:.1f}"}
                rows.setdefault(work, {"Work": work}).update(cells)
                print(work, cells, file=sys.stderr)
    print(markdown(list(rows.values())))


if __name__ == "__main__":
    main()
