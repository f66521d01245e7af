"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from tf_cardio.phantom import scans

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def test_api_examples_do_what_the_page_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cine, truth = scans.short_axis_cine(scans.generate_heart(0, "healthy"), 2)
    for name, volume in (("cine", cine), ("labels", truth)):
        nib.save(nib.Nifti1Image(volume.array, volume.affine), f"{name}.nii.gz")
    page, made = (ROOT / "docs/api.md").read_text("utf-8"), {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, made)

    wall_g = 1.05 * np.sum(truth.array[..., 0] == 2) * np.prod(truth.spacing_mm) / 1000
    assert made["measured"].measurements[0].lv_mass_g == pytest.approx(wall_g)
    assert made["sizes"].lv_mass_g == pytest.approx(wall_g, rel=0.2)
    assert nib.load("segmentation.nii.gz").shape == cine.array.shape
    assert made["logits"]["regions"].shape == (1, 64, 64, 3)
    assert np.mean(made["regions"] == made["rings"]) > 0.98
    assert made["wall"].shape == made["confidence"].shape == (1, 80, 80, 80, 1)

    tables = re.findall(r"\| Attribute \|.*?\n\n", page, re.DOTALL)
    for table, result in zip(tables, (made["result"], made["ventricle"]), strict=True):
        first_cells = re.findall(r"^\|(.*?)\|", table, re.MULTILINE)
        names = re.findall(r"`(\w+)", " ".join(first_cells))
        assert names and [name for name in names if not hasattr(result, name)] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"
