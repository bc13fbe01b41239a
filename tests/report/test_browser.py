"""The page in Chromium: sorting, printing, a phone's width, and hostile names and texts."""

import io
import itertools
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import fmeasure_keras as fk

from support import comments, segmentations, softmax_outputs

CHROMIUM = shutil.which("chromium")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not CHROMIUM, reason="chromium is not on the PATH"),
]

HOSTILE = [
    "</script><script>window.ran = 1</script>",
    '"><img src=x onerror="window.ran = 1">',
    "</td></tr></table><!--",
    "{{ 7 * 7 }}",
    "\u202eright to left",
    "w" * 150,
]
NAMES = [*HOSTILE, *(f"label {number}" for number in range(90))]
KINDS = ["labels", "floor", "classes", "masks", "texts", "models"]


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("pages"), np.random.default_rng(0)
    p = pd.DataFrame(
        rng.random((1200, len(NAMES))) ** np.linspace(0.1, 40, len(NAMES)), None, NAMES
    )
    y = rng.random(p.shape) < p
    classes, softmax = softmax_outputs(rng, 400, k=len(HOSTILE))
    maps, pixels = segmentations(rng, 20)
    few = np.s_[:, :8]
    found = {
        "labels": fk.select_decoder(y, p, average="macro"),
        "floor": fk.select_decoder(y.iloc[few], p.iloc[few], average="macro", min_recall=0.8),
        "classes": fk.select_decoder(classes, pd.DataFrame(softmax, columns=HOSTILE)),
        "masks": fk.select_decoder(np.eye(3)[maps], pixels),
    }
    alike = rng.permutation(240) % 12
    sure = pd.DataFrame(np.eye(12)[alike], columns=[f"long class name {i}" for i in range(12)])
    found["alike"] = fk.select_decoder(alike, sure)
    models = {HOSTILE[1]: p.iloc[:, 6:8], HOSTILE[-1]: p.iloc[:, 6:8] ** 2}
    found["models"] = fk.select_decoder(y.iloc[:, 6:8], models, average="micro")
    with pytest.warns(UserWarning, match="No threshold keeps"):
        found["silenced"] = fk.select_decoder(
            y.iloc[:, [1, 90]],
            p.iloc[:, [1, 90]].assign(**{NAMES[90]: rng.random(1200)}),
            average="macro",
            min_precision=0.8,
        )
    for kind, (_, report) in found.items():
        report.save(folder / kind / "report.html", title=HOSTILE[0])
    shown = found["labels"].report._repr_html_()
    (folder / "notebook").mkdir()
    (folder / "notebook/report.html").write_text(shown, "utf-8")
    # Jupyter removes these two elements from a notebook that is not trusted.
    untrusted = re.sub(r"<(style|iframe)\b.*?</\1>", "", shown, flags=re.S)
    (folder / "notebook/untrusted.html").write_text(untrusted, "utf-8")

    table = comments(rng, 150).rename(columns={"praise": HOSTILE[1]})
    table["comment"] += " " + " ".join(HOSTILE[:2]) + " " + HOSTILE[-1]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fmeasure_keras.study.recipes._training._MAX_EPOCHS", 2)
        fk.compare(table, average="macro", out=folder / "texts", verbose=False)
    return folder


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        # No name resolves, so neither the page nor the browser can reach another host.
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=flags)
        yield browser
        browser.close()


@pytest.fixture
def browse(reports, browser):
    faults = []

    def browse(kind, width=1000, file="report.html", **options):
        page = browser.new_page(viewport={"width": width, "height": 800}, **options)
        url = Path(reports, kind, file).as_uri()
        page.on("request", lambda x: x.url == url or faults.append(x.url))
        page.on("pageerror", faults.append)
        page.on("console", lambda x: faults.append(x.text))
        page.goto(url)
        return page

    yield browse
    for context in browser.contexts:
        context.close()
    assert faults == []


def column(page, number):
    return page.locator(f"#labels tbody tr:visible td:nth-child({number})").all_text_contents()


@pytest.mark.parametrize("kind", ["labels", "notebook"])
def test_the_labels_sort_and_filter(kind, browse):
    page = browse(kind).frames[-1]
    pairs = {*zip(column(page, 1), column(page, 5), strict=True)}
    for heading, number in (("F", 5), ("support", 2), ("precision", 3)):
        for is_falling in (False, True):
            page.get_by_role("button", name=heading).first.click()
            cells = [cell.replace(",", "") for cell in column(page, number)]
            numbers = [float(cell) for cell in cells[: len(cells) - cells.count("-")]]
            assert numbers == sorted(numbers, reverse=is_falling)
    assert {*zip(column(page, 1), column(page, 5), strict=True)} == pairs
    page.get_by_role("searchbox").fill("LABEL 8")
    page.get_by_role("button", name="label").press("Enter")
    assert column(page, 1) == [f"label {number}" for number in (8, *range(80, 90))]


def test_it_reads_without_scripts(browse):
    page = browse("labels", java_script_enabled=False)
    assert sorted(column(page, 1)) == sorted(NAMES)
    assert page.locator("input, [role=button]").count() == 0
    lowest = min(
        float(f) for f, n in zip(column(page, 5), column(page, 2), strict=True) if n != "0"
    )
    assert f"({lowest:.1f}%)" in page.locator("#weakest .tag").first.inner_text()
    page = browse("labels", file="mistakes.html", java_script_enabled=False)
    more = page.locator("details").first
    assert not more.locator(".tag").last.is_visible()
    more.locator("summary").click()
    assert more.locator(".tag").last.is_visible()


def printed(page):
    from pypdf import PdfReader

    return [sheet.extract_text() for sheet in PdfReader(io.BytesIO(page.pdf(format="A4"))).pages]


def test_printing_drops_nothing_and_repeats_the_headings(browse):
    page = browse("labels")
    rows = [" ".join(row) for row in zip(column(page, 1), column(page, 2), strict=True)]
    rows = [row for row in rows if row.startswith("label")]
    sheets = [" ".join(sheet.split()) for sheet in printed(page)]
    with_rows = [sheet for sheet in sheets if any(row in sheet for row in rows)]
    assert all(any(row in sheet for sheet in sheets) for row in rows)
    assert len(with_rows) > 1
    assert all("support precision recall" in sheet.lower() for sheet in with_rows)
    page = browse("labels", file="mistakes.html")
    assert "".join(printed(page)).count("%)") == page.locator(".card .tag").count() > 0

    page = browse("texts")
    text = "".join("".join(printed(page)).split())
    assert all("".join(code.split()) in text for code in page.locator("pre").all_text_contents())


def cut_off(page):
    return page.evaluate("""() => [...document.querySelectorAll("html, main *:not(svg *)")]
        .filter(x => x.checkVisibility())
        .filter(x => x.getBoundingClientRect().right > 390.5
            || (x.clientWidth && x.scrollWidth > x.clientWidth + 1))
        .map(x => x.outerHTML.slice(0, 80))""")


@pytest.mark.parametrize("kind", KINDS)
def test_on_a_phone_nothing_is_cut_and_nothing_hostile_runs(kind, browse):
    page = browse(kind, width=390)
    assert cut_off(page) == []
    assert page.locator("svg text").first.bounding_box()["height"] >= 12
    assert page.locator("svg .chosen").count() == 1
    assert page.evaluate("[window.ran, document.scripts.length]") == [None, 1]
    assert kind == "texts" or HOSTILE[0] in page.locator("main").text_content()
    assert kind in ("masks", "models") or HOSTILE[1] in column(page, 1)
    assert page.locator(".card").count() == 0

    page = browse(kind, width=390, file="mistakes.html")
    assert cut_off(page) == []
    assert page.evaluate("[window.ran, document.scripts.length]") == [None, 0]
    assert HOSTILE[0] in page.locator("main").text_content()
    assert (
        page.locator(".private").bounding_box()["y"]
        < page.locator(".card").first.bounding_box()["y"]
    )
    assert page.locator(".card").count() >= 6
    assert (page.locator("h2.weak").count() > 0) == (kind in ("classes", "masks"))


def test_sorting_moves_no_column(browse):
    page = browse("floor")
    headings = page.locator("#labels th").all()
    before = [heading.bounding_box()["width"] for heading in headings]
    for heading in headings:
        heading.click()
        assert [x.bounding_box()["width"] for x in headings] == before


def test_the_names_of_alike_classes_do_not_overlap(browse):
    boxes = [x.bounding_box() for x in browse("alike").locator("svg .name").all()]
    assert len(boxes) == 12
    for upper, lower in itertools.pairwise(sorted(boxes, key=lambda box: box["y"])):
        assert upper["y"] + upper["height"] <= lower["y"]


@pytest.mark.parametrize("mode", ["light", "dark", "forced dark", "forced colours"])
def test_the_charts_text_stands_out_in_every_mode(mode, browse):
    options = {"color_scheme": "dark"} if mode in ("dark", "forced colours") else {}
    page = browse(
        "classes", forced_colors="active" if mode == "forced colours" else "none", **options
    )
    if mode == "forced dark":
        session = page.context.new_cdp_session(page)
        session.send("Emulation.setAutoDarkModeOverride", {"enabled": True})
    picture = page.locator("svg text", has_text="Recall").screenshot()
    greys = np.array(Image.open(io.BytesIO(picture)).convert("L"))
    assert (np.median(greys) > 128) == (mode == "light")
    assert np.ptp(greys) > 150


def test_a_notebook_shows_the_verdict_and_the_table_trusted_or_not(browse):
    text = browse("notebook", file="untrusted.html").locator("body").inner_text()
    assert all(words in text for words in ("Selected:", "gain over 0.5", "global threshold"))
    assert not browse("notebook").locator("pre").is_visible()


def test_the_page_says_what_is_tied_and_what_a_floor_silences(browse):
    page = browse("silenced")
    assert page.locator("h1").inner_text().count("1 of 2 labels predict nothing") == 1
    assert page.locator("#points .selected td").last.inner_text() == "One for each label"
    assert browse("alike").locator("#methods .selected .tie").is_visible()
