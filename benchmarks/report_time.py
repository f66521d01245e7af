"""How much the report adds to `segment`, with the model already loaded, which is its worst case.

python benchmarks/report_time.py PATH...
"""

import contextlib
import io
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np

from tf_cardio.pipelines.segment import segment_cohort

TURNS = 3


def seconds(paths, has_report):
    """By the clock, and of CPU."""
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        for name in () if has_report else ("case_figures.write_figures", "page.write_report"):
            stack.enter_context(mock.patch(f"tf_cardio.report.{name}"))
        start = np.array([time.perf_counter(), time.process_time()])
        segment_cohort(paths, Path(folder))
        return [time.perf_counter(), time.process_time()] - start


def main():
    paths = list(map(Path, sys.argv[1:]))
    seconds(paths, True)
    turns = [[seconds(paths, has_report) for has_report in (True, False)] for _ in range(TURNS)]
    for name, (whole, bare) in zip(("Clock", "CPU"), np.median(turns, axis=0).T, strict=True):
        print(f"{name}: {whole:.2f} s with the report, {bare:.2f} without: {whole / bare - 1:+.0%}")


if __name__ == "__main__":
    main()
