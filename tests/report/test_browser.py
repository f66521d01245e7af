"""The report as a reader meets it: from a file, in a real browser."""

import re
import shutil
import tarfile
from pathlib import Path

import known_motion as known
import numpy as np
import pytest
from browser import (
    CHROMIUM,
    chromium,
    column,
    contour,
    download,
    drag,
    listed,
    open_case,
    pixels,
    wait_for_case,
)
from cohort_runs import correct, rows, run, save
from label_stacks import CAVITY_RADII_MM, WALL_MM, cavity_ml, ventricles
from playwright.sync_api import expect

from tf_cardio.core.errors import Flag, Place
from tf_cardio.imaging import plane
from tf_cardio.imaging.volume import Volume
from tf_cardio.io import nifti
from tf_cardio.models.reconstructor.interface import interpolator
from tf_cardio.pipelines import reconstruct
from tf_cardio.pipelines.segment_tables import TABLES
from tf_cardio.report import page as report_page

expect.set_options(timeout=30_000)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")

SCALES = (1, 0.85, 0.6, 0.7, 0.85, 0.95)
HOSTILE = "=<img src=x onerror=alert(1)><!--<script> \"a'#?&%20+é"
COMMENT = "=HYPERLINK(\"x\"), </script><img src=x onerror=alert(2)>; 'ü'"
# Flagged, failed, and then the rest by their numbers.
ORDER = ["partial", "knee", HOSTILE, "p2", "p10"]
HEART = "#heart canvas"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def tab(browser):
    """One for all tests, as a new one takes longer than most of them."""
    tab = browser.new_context().new_page()
    tab.set_default_timeout(30_000)
    tab.faults, tab.loaded = [], []
    tab.on("pageerror", lambda error: tab.faults.append(error))
    tab.on("dialog", lambda dialog: (tab.faults.append(dialog.message), dialog.dismiss()))
    tab.on("request", lambda request: tab.loaded.append(request.url))
    return tab


@pytest.fixture
def page(tab):
    # With less motion asked for, a cine waits to be played.
    tab.emulate_media(reduced_motion="reduce")
    tab.set_viewport_size({"width": 1280, "height": 800})
    tab.faults.clear(), tab.loaded.clear()
    yield tab
    tab.evaluate("localStorage.clear()")
    tab.goto("about:blank")
    assert not tab.faults
    assert all(url.startswith(("file:", "data:", "blob:")) for url in tab.loaded)


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    folder = tmp_path_factory.mktemp("Jane Doe's scans")
    cine, partial = ventricles(SCALES), ventricles(SCALES)
    partial.array[:, :, 3:, 4] = 0
    hearts = {
        "p2": cine,
        "p10": ventricles((0.7, 0.5)),
        HOSTILE: ventricles((0.9, 0.6)),
        "partial": partial,
        "knee": cine.with_array(cine.array * (cine.array != 2)),
    }
    paths = [save(folder / f"{name}.nii", labels) for name, labels in hearts.items()]
    assert run(paths, folder / "out") == 1
    return folder / "out"


@pytest.fixture
def cohort(page, output):
    page.goto((output / "report.html").as_uri())
    return page


@pytest.fixture
def case(cohort):
    open_case(cohort, "p2")
    return cohort


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def where(page):
    return page.locator("#where").text_content()


def diameter(page, name="lv"):
    """In pixels. The line's own width is about one."""
    return np.ptp(contour(pixels(page), name)[:, 0]) - 1


def test_the_table_has_every_case_and_what_cases_csv_has(cohort, output):
    assert listed(cohort) == ORDER
    assert "5 cases: 1 flagged, 1 failed" in cohort.locator("#counts").text_content()
    assert not [url for url in cohort.loaded if "viewer.js" in url]
    cohort.get_by_label("All columns").check()
    table = rows(output)
    for shown in TABLES.layout.columns:
        cells = [table.get(name, table[f"'{HOSTILE}"])[shown.key] for name in ORDER]
        if any(cells):
            expected = [cell and f"{float(cell):.{shown.decimals}f}" for cell in cells]
            assert column(cohort, shown.title) == expected
        else:
            assert not cohort.locator("#cases thead").get_by_text(shown.title).count()


def test_numbers_sort_as_numbers_and_blanks_come_last(cohort):
    large, middle, small = (f"{cavity_ml(scale):.0f}" for scale in (1, 0.9, 0.7))
    assert len(small) < len(large)
    cohort.get_by_role("button", name="LV EDV").click()
    assert column(cohort, "LV EDV") == [small, middle, large, large, ""]
    press(cohort, "Enter")
    assert column(cohort, "LV EDV") == [large, large, middle, small, ""]
    cohort.get_by_role("button", name="Case", exact=True).click()
    assert listed(cohort) == [HOSTILE, "knee", "p2", "p10", "partial"]


def test_filters_narrow_the_table_the_plots_and_the_cases_that_follow(cohort):
    choices = {"failed": ["knee"], "incomplete_frames": ["partial"], "*": ORDER[:2], "-": ORDER[2:]}
    for choice, names in choices.items():
        cohort.get_by_label("Filter by flag").select_option(choice)
        assert listed(cohort) == names
    cohort.get_by_label("Filter by name").fill("P")
    assert listed(cohort) == ORDER[2:]
    cohort.get_by_label("Filter by name").fill("p1")
    assert listed(cohort) == ["p10"]
    assert cohort.locator("#plots svg").first.locator("a").count() == 1
    cohort.get_by_role("button", name="Start checking").click()
    expect(cohort.locator("#position")).to_have_text("1 of 1")


def test_a_point_leads_to_its_case_and_back_leads_to_the_table(cohort):
    plot = cohort.get_by_role("group", name="RV SV against LV SV")
    places = {
        name: plot.locator(f"a[href='#case={name}']").bounding_box() for name in ("p2", "p10")
    }
    assert places["p10"]["x"] < places["p2"]["x"] and places["p10"]["y"] > places["p2"]["y"]
    plot.locator("a[href='#case=p10']").click()
    wait_for_case(cohort, "p10")
    press(cohort, "p")
    wait_for_case(cohort, "p2")
    cohort.go_back()
    wait_for_case(cohort, "p10")
    cohort.go_back()
    expect(cohort.locator("#cases a:focus")).to_have_text("p10")


def test_a_hostile_name_is_text_and_has_a_link_of_its_own(cohort):
    open_case(cohort, HOSTILE)
    address = cohort.url
    cohort.goto("about:blank")
    cohort.goto(address)
    wait_for_case(cohort, HOSTILE)
    assert cohort.title().startswith(HOSTILE) and len(contour(pixels(cohort), "lv"))
    assert not cohort.locator("img[src=x]").count()


def test_decisions_go_by_keyboard_through_a_reload_and_a_rerun_to_cases_csv(page, output, tmp_path):
    output = shutil.copytree(output, tmp_path / "out")
    page.goto((output / "report.html").as_uri())
    page.get_by_role("button", name="Start checking").press("Enter")
    wait_for_case(page, "partial")
    # A case without a result can't be accepted.
    press(page, "x", "a", "x", "c")
    page.keyboard.insert_text(COMMENT)
    press(page, "a", "Backspace", "Enter", "a")
    # A key that is held down decides once.
    page.keyboard.down("a"), page.keyboard.down("a"), page.keyboard.up("a")
    press(page, "x")
    expect(page.locator("#counts")).to_contain_text("5 decided")
    open_case(page, "p10")
    press(page, "u", "Escape")
    page.reload()
    assert listed(page) == ["p10", HOSTILE, "knee", "p2", "partial"]
    assert column(page, "Comment")[1] == COMMENT
    page.get_by_label("Filter by decision").select_option("excluded")
    assert listed(page) == ["knee", "partial"]

    saved = download(page, "Save decisions", output)
    assert saved.read_text("utf-8").count("\"'=") == 2
    correct(output / "p2/segmentation.nii.gz")
    run([], output)
    assert {name: (row["decision"], row["comment"]) for name, row in rows(output).items()} == {
        f"'{HOSTILE}": ("accepted", f"'{COMMENT}"),
        "partial": ("excluded", ""),
        "knee": ("excluded", ""),
        "p2": ("stale", ""),
        "p10": ("", ""),
    }
    # First from the browser's memory, then as a colleague would see it.
    for _ in range(2):
        page.reload()
        page.get_by_label("Filter by decision").select_option("")
        assert (listed(page)[0], column(page, "Decision")[0]) == ("p2", "stale: was accepted")
        assert COMMENT in column(page, "Comment")
        expect(page.locator("#pending")).to_be_hidden()
        page.evaluate("localStorage.clear()")
    open_case(page, "p2")
    expect(page.locator("#flags")).to_contain_text("The labels have changed")
    press(page, "a", "p")
    expect(page.locator("#badges")).to_have_text("edited✓ accepted")


def test_another_cohort_with_the_same_names_has_its_own_decisions(case, tmp_path):
    press(case, "x")
    run([save(tmp_path / "p2.nii", ventricles(SCALES))], tmp_path / "out")
    case.goto((tmp_path / "out/report.html").as_uri())
    assert column(case, "Decision") == [""]


def test_two_tabs_share_decisions_and_a_browser_that_keeps_none_says_so(cohort, tmp_path):
    with cohort.context.new_page() as other:
        other.goto(f"{cohort.url}#case=p10")
        press(other, "x")
        expect(cohort.locator("#counts")).to_contain_text("1 decided")
        other.evaluate("Storage.prototype.setItem = () => { throw new Error('Full.') }; 0")
        open_case(other, "p2")
        press(other, "a")
        expect(other.locator("#no-storage")).to_be_visible()
        assert '"p2","accepted"' in download(other, "Save decisions", tmp_path).read_text("utf-8")


def test_contours_lie_on_the_image_in_each_slice_and_frame(case):
    assert where(case) == "slice 4 · frame 0 · ED"
    picture, per_mm = pixels(case), diameter(case) / (2 * CAVITY_RADII_MM[4])
    assert diameter(case, "wall") / per_mm == pytest.approx(
        2 * (CAVITY_RADII_MM[4] + WALL_MM), abs=1.5
    )
    lv, rv = contour(picture, "lv"), contour(picture, "rv")
    assert rv[:, 1].max() < lv[:, 1].min()
    (top, left), (bottom, right) = lv.min(0), lv.max(0)
    row, middle, step = (top + bottom) // 2, (left + right) // 2, round(1.5 * per_mm)
    # In the stand-in's scans the wall is brighter than the cavity.
    inside = picture[
        [top + step, bottom - step, row, row], [middle, middle, left + step, right - step]
    ]
    outside = picture[
        [top - step, bottom + step, row, row], [middle, middle, left - step, right + step]
    ]
    assert inside[:, 0].max() + 40 < outside[:, 0].min()

    press(case, "ArrowDown", "ArrowDown", "ArrowDown", "ArrowUp", "ArrowLeft", "ArrowLeft")
    assert where(case) == "slice 6 · frame 4"
    assert diameter(case) / per_mm == pytest.approx(2 * CAVITY_RADII_MM[6] * SCALES[4], abs=1)
    press(case, "s")
    assert where(case) == "slice 6 · frame 2 · ES"
    case.get_by_role("button", name="slice 2 at ED").click()
    assert where(case) == "slice 2 · frame 0 · ED"
    case.locator("#large").hover()
    case.mouse.wheel(0, 100)
    expect(case.locator("#where")).to_contain_text("slice 3")
    case.get_by_role("slider", name="Frame").fill("5")
    case.get_by_role("slider", name="Slice").fill("9")
    assert where(case) == "slice 9 · frame 5"


def test_contours_hide_and_the_image_zooms_and_pans(case):
    whole, middle = diameter(case), contour(pixels(case), "lv").mean(0)
    press(case, "+")
    assert diameter(case) == pytest.approx(1.25 * whole, abs=3)
    press(case, "0")
    drag(case, "#large", -30, 20)
    assert contour(pixels(case), "lv").mean(0) - middle == pytest.approx([20, -30], abs=3)
    press(case, "h")
    for canvas in ("#large", "#stack .chosen canvas", "#phases .tile:nth-child(4) canvas"):
        assert not np.ptp(pixels(case, canvas)[..., :3], axis=2).any()
    press(case, "h")
    assert diameter(case) == pytest.approx(whole, abs=2)


def test_the_cine_plays_and_the_curve_follows(case):
    def cursor_x():
        return case.locator("#curve .cursor").bounding_box()["x"]

    mark = case.locator("#curve").get_by_text("ES", exact=True).bounding_box()
    at_es = mark["x"] + mark["width"] / 2
    assert cursor_x() < at_es - 50
    case.mouse.click(at_es, mark["y"] + 60)
    assert where(case).endswith("frame 2 · ES") and cursor_x() == pytest.approx(at_es, abs=5)
    assert f"LV {cavity_ml(0.6):.0f} ml" in case.locator("#curve figcaption").text_content()
    # Space is for the cine, even after a click on a button.
    case.get_by_role("button", name="Zoom in").click()
    press(case, "Space")
    case.wait_for_function("$('where').textContent.includes('frame 4')")
    press(case, "Space")
    expect(case.locator("#play")).to_have_text("Play")
    case.emulate_media(reduced_motion="no-preference")
    case.reload()
    expect(case.locator("#play")).to_have_text("Pause")


def test_a_flag_says_what_to_do_and_leads_to_its_place(cohort, output, tmp_path):
    open_case(cohort, "partial")
    expect(cohort.locator("#flags")).to_contain_text("finish their contours")
    cohort.get_by_role("button", name="Show frame 4").first.click()
    assert where(cohort) == "slice 4 · frame 4"

    flags = [Flag("spoilt_image", "<b>Odd.", (Place(7, 3), Place(1))), Flag("unheard_of", "New.")]
    entry = report_page.Entry("p2", "", flags=flags, viewer="viewer.js")
    shutil.copytree(output / "p2", tmp_path / "p2")
    report_page.write_report(tmp_path / "report.html", TABLES.layout, "id", [entry])
    cohort.goto((tmp_path / "report.html").as_uri())
    open_case(cohort, "p2")
    for place in ("slice 7 · frame 3", "slice 1 · frame 0 · ED", "slice 4 · frame 0 · ED"):
        press(cohort, "f")
        assert where(cohort) == place
    expect(cohort.locator("#flags")).to_contain_text("An image is spoilt. <b>Odd.")


def test_a_case_says_how_it_was_made_but_not_where_it_lies(case, output):
    facts = case.locator("#facts").inner_text()
    assert all(words in facts for words in ("10 slices x 6 frames", "model", "tf_cardio 0."))
    expect(case.locator("footer")).to_contain_text("papillary muscles count as blood")
    assert re.search(rf"LV EDV\s+{cavity_ml():.0f}\s+ml", case.locator("#values").inner_text())
    for path in (output / "report.html", *output.glob("*/viewer.js")):
        assert "Jane Doe" not in path.read_text("utf-8")


def test_a_saved_page_stands_alone_and_has_no_other_case(cohort, tmp_path):
    open_case(cohort, HOSTILE)
    cohort.get_by_label("Comment").fill(COMMENT)
    cohort.get_by_role("button", name="Exclude").click()
    wait_for_case(cohort, "p2")
    press(cohort, "p")
    wait_for_case(cohort, HOSTILE)
    before = pixels(cohort)
    saved = download(cohort, "Save as a page", tmp_path)
    assert '"p10"' not in saved.read_text("utf-8")
    cohort.evaluate("localStorage.clear()")
    cohort.loaded.clear()
    cohort.goto(saved.as_uri())
    wait_for_case(cohort, HOSTILE)
    np.testing.assert_array_equal(pixels(cohort), before)
    expect(cohort.get_by_label("Comment")).to_have_value(COMMENT)
    expect(cohort.locator("#badges")).to_have_text("✕ excluded")
    assert cohort.eval_on_selector("#figures img", "image => image.naturalWidth")
    assert len([url for url in cohort.loaded if url.startswith("file:")]) == 1


def sheets(page, paper):
    return len(re.findall(rb"/Type\s*/Page\b", page.pdf(format=paper)))


def test_a_case_prints_on_one_sheet_and_fits_a_narrow_window(cohort):
    def overflow():
        return cohort.evaluate("document.documentElement.scrollWidth - innerWidth")

    cohort.set_viewport_size({"width": 360, "height": 740})
    assert overflow() <= 0
    open_case(cohort, HOSTILE)
    assert overflow() <= 0 and cohort.locator("#large").bounding_box()["width"] > 320
    cohort.get_by_label("Comment").fill("At length. " * 300)
    assert sheets(cohort, "Letter") == 1


def test_a_case_without_images_shows_why_and_never_the_last_ones(page, output, tmp_path):
    output = shutil.copytree(output, tmp_path / "out")
    (output / HOSTILE / "viewer.js").unlink()
    page.goto((output / "report.html").as_uri())
    open_case(page, "partial")
    for name, cause in (("knee", "No heart found"), (HOSTILE, "viewer.js is missing")):
        press(page, "n", "Space", "ArrowDown")
        wait_for_case(page, name)
        expect(page.locator("#flags")).to_contain_text(cause)
        expect(page.locator("#large")).to_be_hidden()
        expect(page.locator("#curve")).to_be_hidden()


def test_a_case_of_the_first_release_shows_its_pictures(page, tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "release/outputs.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    run([], tmp_path / "out")
    page.goto(max(tmp_path.glob("out/report*.html"), key=lambda path: len(path.name)).as_uri())
    open_case(page, "a")
    assert page.locator("#figures img").count() == 3
    page.wait_for_function("[...$('figures').querySelectorAll('img')].every(i => i.naturalWidth)")


def test_a_thousand_cases_open_in_two_seconds(page, tmp_path):
    rng = np.random.default_rng(0)
    keys = [shown.key for shown in TABLES.layout.columns if "area" not in shown.key]
    entries = (
        report_page.Entry(
            f"p{index}",
            "",
            model=str(index % 2),
            values=dict(zip(keys, rng.uniform(20, 200, len(keys)), strict=True)),
            viewer="viewer.js",
        )
        for index in range(1001)
    )
    report_page.write_report(tmp_path / "report.html", TABLES.layout, "id", entries)
    session = page.context.new_cdp_session(page)
    # The page's own CPU time, which other work on the machine doesn't lengthen.
    session.send("Performance.enable", {"timeDomain": "threadTicks"})
    page.goto((tmp_path / "report.html").as_uri())
    page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
    metrics = {m["name"]: m["value"] for m in session.send("Performance.getMetrics")["metrics"]}
    session.detach()
    assert 0 < metrics["TaskDuration"] < 2
    assert len(page.loaded) == 1 and len(listed(page)) == 1000
    expect(page.locator("#models")).to_contain_text("2 different models")
    page.locator("#more").dispatch_event("click")
    assert len(listed(page)) == 1001


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("studies")
    three = known.view("3ch")
    scans = {"ann_sa": known.stack(), "bob_4ch": known.view("4ch")}
    scans |= {f"ann_{name}": known.view(name) for name in ("2ch", "4ch")}
    scans["ann_3ch"] = three.with_array(np.roll(three.array, 14, axis=0))
    for name, labels in scans.items():
        save(folder / f"{name}.nii", labels)
    assert not run([folder], folder / "out")
    return (folder / "out/report.html").as_uri()


def test_a_studys_views_beat_beside_its_stack_with_the_base_on_top(page, studies):
    page.goto(f"{studies}#case=ann_sa")
    wait_for_case(page, "ann_sa")
    assert page.locator("#views .tile").all_text_contents() == ["2ch", "3ch, left out", "4ch"]
    page.get_by_role("button", name="Show 3ch").click()
    assert where(page).startswith("3ch, left out · frame 0")
    page.locator("#views").get_by_role("button", name="4ch").click()
    picture = pixels(page)
    wall, left, right = (contour(picture, name) for name in ("wall", "lv", "rv"))
    (top, _), (apex, _) = wall.min(0), wall.max(0)
    per_mm = (apex - top) / (known.LENGTH_MM + 7)
    # The atria are above the valves, in their ventricles' colours.
    assert (top - left[:, 0].min()) / per_mm == pytest.approx(known.la_mm(0)[2], abs=3)
    assert (top - right[:, 0].min()) / per_mm == pytest.approx(known.ra_mm(0)[2], abs=3)
    assert right[:, 1].mean() < left[:, 1].mean()
    press(page, "s")
    descent = contour(pixels(page), "wall")[:, 0].min() - top
    assert descent / per_mm == pytest.approx(known.MAPSE_MM, abs=2)

    # Slice 4 lies 25 mm below the valve at ED.
    page.get_by_role("button", name="slice 4 at ED").click()
    tile = pixels(page, "#views .tile:last-child canvas")
    line = np.argwhere(tile[:, :10, :3].min(2) > 150)[:, 0].mean() * len(picture) / len(tile)
    assert (line - top) / per_mm == pytest.approx(25, abs=2)
    assert sheets(page, "A4") == 1
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_long_axis_curves_follow_the_frame_also_for_a_view_alone(page, studies):
    for name, atrium in (("ann_sa", known.volume_ml(known.la_mm(1))), ("bob_4ch", 15.8)):
        page.goto(f"{studies}#case={name}")
        wait_for_case(page, name)
        page.locator("#curves").get_by_text("ES", exact=True).last.click(force=True)
        assert where(page).endswith("frame 2 · ES")
        captions = " ".join(page.locator("#curves figcaption").all_text_contents())
        shown = {key: float(value) for key, value in re.findall(r"(\w+) (-?[\d.]+) ", captions)}
        expected = {"LA": atrium, "Tricuspid": known.TAPSE_MM, "GLS": -16.8}
        assert {key: shown[key] for key in expected} == pytest.approx(expected, abs=1.5)
    assert where(page).startswith("4ch") and len(contour(pixels(page), "wall"))
    expect(page.locator("#atria-key")).to_be_visible()


def ellipsoid(scale):
    """A cup along z, with a wall of 8 mm, whose cavity narrows by `scale`."""

    def labels(points):
        across, z = np.hypot(*points[:2]), points[2]
        outer = (across / (25 * scale + 8)) ** 2 + (z / 68) ** 2 < 1
        inner = (across / (25 * scale)) ** 2 + (z / 60) ** 2 < 1
        return ((2 * outer - inner) * (z < 15)).astype(np.uint8)

    return labels


@pytest.fixture(scope="module")
def reconstructed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hearts")
    (folder / "cup").mkdir()
    x, y, z = np.eye(3)
    cuts = {
        "sa": [(height * z, [x, y]) for height in range(-70, 30, 10)],
        "2ch": [(-25 * z, [x, z])],
        "4ch": [(-25 * z + 10 * y, [y, z])],
    }
    for name, places in cuts.items():
        frames = [
            [plane.cut(ellipsoid(s), at, np.transpose(axes), 1.5, (60, 60)) for at, axes in places]
            for s in (1, 0.7, 0.9)
        ]
        array = np.array([[one.labels for one in frame] for frame in frames]).transpose(2, 3, 1, 0)
        affine = frames[0][0].as_volume(10).affine
        # A breath-hold apart from the rest.
        affine[:3, 3] += 11 * y * (name == "4ch")
        nifti.write_nifti(folder / f"cup/{name}.nii", Volume(array, affine))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reconstruct, "load_reconstructor", interpolator)
        assert not reconstruct.reconstruct_cohort([folder / "cup"], folder / "out")
    return folder / "out"


@pytest.fixture
def solid(page, reconstructed):
    page.goto((reconstructed / "report.html").as_uri())
    open_case(page, "cup")
    return page


def test_long_axis_views_sit_beside_the_stack_and_show_the_slice(solid):
    def line_row():
        picture = pixels(solid, "#views canvas")
        return np.argwhere(picture[:, :10, :3].min(2) > 150)[:, 0].mean()

    assert solid.locator("#views .tile").all_text_contents() == ["2ch.nii", "4ch.nii"]
    before = line_row()
    press(solid, "ArrowDown")
    assert line_row() > before + 10
    solid.get_by_role("button", name="Show 4ch.nii").click()
    assert where(solid).startswith("4ch.nii · frame 0")
    height, width = np.ptp(contour(pixels(solid), "wall"), axis=0)
    assert height / width == pytest.approx(83 / 66, abs=0.15)
    assert sheets(solid, "A4") == 1


def test_the_heart_beats_turns_and_changes_colour(solid):
    def extent():
        return np.ptp(np.argwhere(pixels(solid, HEART)[..., 3]), axis=0)

    press(solid, "h")
    at_ed = extent()
    press(solid, "s")
    assert extent()[1] / at_ed[1] == pytest.approx((25 * 0.7 + 8) / 33, abs=0.04)
    press(solid, "d")
    solid.get_by_label("Epicardium").uncheck()
    assert extent()[1] / at_ed[1] == pytest.approx(25 / 33, abs=0.04)
    solid.get_by_label("Epicardium").check()
    # A wall of 8 mm has this colour where it faces the reader.
    picture = pixels(solid, HEART)
    assert picture[len(picture) // 2, len(picture) // 2, :3] == pytest.approx(
        [254, 217, 142], abs=30
    )
    solid.get_by_label("Colour by").select_option("confidence")
    assert abs(pixels(solid, HEART) - picture).max() > 20
    # From the base, it is round.
    drag(solid, HEART, 0, 102)
    assert extent() == pytest.approx([at_ed[1]] * 2, rel=0.05)
    solid.locator(HEART).press("ArrowUp")
    assert where(solid).startswith("slice 4")


def test_the_3d_page_stands_alone(page, reconstructed, tmp_path):
    page.goto(Path(shutil.copy(reconstructed / "cup/view.html", tmp_path)).as_uri())
    assert page.wait_for_selector("canvas") and pixels(page, "canvas")[..., 3].mean() > 50
    assert len(page.loaded) == 1
