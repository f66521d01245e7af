import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from label_stacks import as_scan, ventricles
from PIL import ImageColor

from tf_cardio.imaging.volume import Volume
from tf_cardio.measuring.measure_stack import measure_stack
from tf_cardio.measuring.result import Provenance
from tf_cardio.models.reconstructor.result import PlaneFit
from tf_cardio.pipelines import reconstruct, segment_tables
from tf_cardio.pipelines.cohort.tables import field_names
from tf_cardio.report import case_figures, contour_picture, page, plots
from tf_cardio.report.advice import ADVICE

PAGES = "segment", "reconstruct"
ROOT = Path(__file__).parents[2]


def test_every_flag_in_the_source_has_advice_and_is_in_the_manual():
    source = "".join(path.read_text("utf-8") for path in ROOT.glob("tf_cardio/**/*.py"))
    manual = "".join((ROOT / f"docs/{name}.md").read_text("utf-8") for name in PAGES)
    tables = re.findall(r"^\| (?:Flag|Note) \|.*?\n\n", manual, re.DOTALL | re.MULTILINE)
    first_cells = re.findall(r"^\|(.*?)\|", "".join(tables), re.MULTILINE)
    assert set(re.findall(r"`(\w+)`", "".join(first_cells))) == set(ADVICE)
    assert set() < set(re.findall(r'Flag\(\s*"(\w+)"', source)) <= set(ADVICE)


def test_the_manual_defines_every_column_and_no_other():
    tables = segment_tables.TABLES, reconstruct._TABLES
    written = {name for each in tables for columns in each.columns.values() for name in columns}
    written |= {column.key for each in tables for column in each.layout.columns}
    written |= {"case", "status", "decision", "comment", "error", "edited", "flags", "notes"}
    cells = re.findall(r"^\|(.*?)\|", (ROOT / "docs/columns.md").read_text("utf-8"), re.MULTILINE)
    assert set(re.findall(r"`(\w+)`", "".join(cells))) == {
        "source",
        *written,
        *field_names(PlaneFit),
    }


def test_curves_break_at_unmeasured_frames():
    curves = {"LV": [100, 50, None, 100], "RV": [None] * 4}
    svg = ElementTree.fromstring(plots.curves_svg(curves, "ml", {"ED": 0}))
    (line,) = svg.findall("{*}path[@fill='none']")
    assert line.get("d") == "M50.0,0.0L150.0,110.0M350.0,0.0"


def test_curves_go_below_zero():
    svg = ElementTree.fromstring(plots.curves_svg({"GLS": [0, -20, -10, 0.2]}, "%", {}))
    assert (
        svg.find("{*}path[@fill='none']").get("d") == "M50.0,0.0L150.0,220.0L250.0,110.0L350.0,-2.2"
    )


def test_the_bullseye_has_the_standard_layout():
    svg = ElementTree.fromstring(plots.bullseye_svg(np.arange(1.0, 18), True))
    texts = [text for text in svg.findall("{*}text") if "." in text.text]
    sides = {
        float(text.text): (np.sign(float(text.get("x"))), np.sign(float(text.get("y"))))
        for text in texts
    }
    assert len(sides) == 17
    expected = [(0, -1), (-1, -1), (-1, 1), (0, 1), (-1, 0), (1, 0), (0, 0)]
    assert [sides[number] for number in (1, 2, 9, 10, 14, 16, 17)] == expected


def test_contours_lie_on_the_edges_with_the_rv_to_the_left():
    stored = ventricles([1], radii_mm=[25])
    labels = Volume(np.rot90(stored.array).repeat(2, axis=0), stored.affine * [0.5, 1, 1, 1])
    result = measure_stack(labels, None, Provenance(""), True, "labels")
    cine = case_figures.cine_of(result, as_scan(labels))
    picture = np.asarray(contour_picture.draw_contours(cine.stack, cine.side_mm, {"ED": 0}))
    lv, wall, rv = (
        np.argwhere((picture == ImageColor.getrgb(page.COLOURS[name])).all(axis=2))
        for name in ("lv", "wall", "rv")
    )
    assert rv[:, 1].max() < wall[:, 1].min()
    assert np.ptp(lv, axis=0) / np.ptp(wall, axis=0) == pytest.approx([25 / 33] * 2, abs=0.03)
    assert np.ptp(lv[:, 0]) == pytest.approx(np.ptp(lv[:, 1]), abs=2)
    row, centre = lv.mean(axis=0).astype(int)
    edge = lv[:, 1].max()
    assert picture[row, edge - 4, 0] == picture[row, centre, 0] < picture[row, edge + 3, 0]
