"""A headless Chromium, and the steps that a reader takes in the report."""

import base64
import contextlib
import io
import shutil

import numpy as np
from PIL import Image, ImageColor
from playwright.sync_api import sync_playwright

from tf_cardio.report.page import COLOURS

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
_OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--no-first-run", "--disable-sync", *_OFFLINE]
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


def wait_for_case(page, name):
    is_shown = "name => $('name').textContent === name && !$('study').matches('.loading')"
    page.wait_for_function(is_shown, arg=name)


def open_case(page, name):
    page.locator("#cases").get_by_role("link", name=name, exact=True).click()
    wait_for_case(page, name)


def listed(page):
    return page.locator("#cases tbody th").all_text_contents()


def column(page, title):
    titles = page.eval_on_selector_all(
        "#cases thead button", "all => all.map(b => b.firstChild.data)"
    )
    return page.locator(
        f"#cases tbody tr > :nth-child({titles.index(title) + 1})"
    ).all_text_contents()


def download(page, button, folder):
    with page.expect_download() as started:
        page.get_by_role("button", name=button).click()
    started.value.save_as(path := folder / started.value.suggested_filename)
    return path


def pixels(page, canvas="#large"):
    """(rows, columns, RGBA)."""
    address = page.eval_on_selector(canvas, "canvas => canvas.toDataURL()")
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2])))).astype(
        int
    )


def contour(picture, name):
    """(n, 2), the rows and columns that have a contour's colour."""
    return np.argwhere(abs(picture[..., :3] - ImageColor.getrgb(COLOURS[name])).sum(2) < 40)


def drag(page, selector, right, down):
    box = page.locator(selector).bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + right, y + down)
    page.mouse.up()
