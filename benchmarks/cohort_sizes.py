"""Times the three commands and their Python calls from a cold start, on one case and on many.

    python benchmarks/cohort_sizes.py DATA_DIR [--cases=200] [--only=segment,measure,reconstruct]

DATA_DIR holds `acdc` and `mnms`. A case is one subject's ED and ES, and no two are the same.
`measure` and `reconstruct` get the experts' labels.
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

# Three of M&Ms' stacks hold only part of the LV, and `reconstruct` refuses them.
LOOP = """
import contextlib, sys, tf_cardio
for path in sys.argv[2:]:
    with contextlib.suppress(tf_cardio.CardioError):
        getattr(tf_cardio, sys.argv[1])(path)
"""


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


def costs(folder, names):
    """(work, seconds and GB) for the cases that `write_cases` put in `folder`."""
    scans, labels = (sorted((folder / kind).iterdir()) for kind in ("scans", "labels"))
    for name in names:
        paths = scans if name == "segment" else labels
        command = *COMMAND, name, *paths, f"--output_dir={folder / name}"
        yield f"`tf-cardio {name}`", cost(*command, statuses=(0, 1))
        yield f"`tf-cardio {name}`, with nothing to do", cost(*command, statuses=(0, 1))
        yield f"`tf_cardio.{name}`, in a loop", cost(sys.executable, "-c", LOOP, name, *paths)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("--cases", type=int, default=200)
    parser.add_argument("--only", default="segment,measure,reconstruct")
    arguments, rows = parser.parse_args(), {}
    for count in (1, arguments.cases):
        with tempfile.TemporaryDirectory() as folder:
            write_cases(arguments.data_dir, count, Path(folder))
            for work, (seconds, gb) in costs(Path(folder), arguments.only.split(",")):
                cells = {f"{count} [s]": f"{seconds:.1f}", f"{count} [GB]": f"{gb:.1f}"}
                rows.setdefault(work, {"Work": work}).update(cells)
                print(work, cells, file=sys.stderr)
    print(markdown(list(rows.values())))


if __name__ == "__main__":
    main()
