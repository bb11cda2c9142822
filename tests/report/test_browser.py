"""The report as a real Chromium shows it."""

import re
import shutil
from functools import partial
from importlib.util import find_spec
from io import BytesIO
from itertools import combinations

import numpy as np
import pytest
from optional import skip_or_fail
from records import MARKUP_NAMES
from report_cases import Page, create_loans
from sklearn.ensemble import HistGradientBoostingClassifier

from whyso import Explainer
from whyso.plots.canvas import draw_message
from whyso.report.page import Card, Chart, SectionContent, TableBlock, write_page

FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
LONG_NAME = "Total_revolving_balance_on_all_open_accounts_in_the_last_24_months"
# How full protanopia and deuteranopia transform linear RGB, approximately.
DEFICIENCIES = np.array(
    [
        [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
        [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    ]
)

# The box of each line of text on the page, or of each label in a plot.
TEXT_BOXES = """() => {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), boxes = [];
  while (walker.nextNode()) {
    const node = walker.currentNode, range = document.createRange();
    if (!node.data.trim() || node.parentElement.tagName == "style") continue;
    const table = node.parentElement.closest("td, th")?.closest(".table");
    if (table && innerWidth < 600 && table.scrollWidth > table.clientWidth) continue; // it scrolls
    range.selectNodeContents(node);
    for (const box of range.getClientRects())
      boxes.push([node.data, box.left, box.top, box.right, box.bottom]);
  }
  return boxes;
}"""


@pytest.fixture(scope="module")
def browser():
    if not (find_spec("playwright") and (chromium := shutil.which("chromium"))):
        skip_or_fail("playwright, and chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        yield launched
        launched.close()


@pytest.fixture(scope="module")
def page_path(browser, tmp_path_factory):
    def create_sample(seed):
        X, y = create_loans(600, seed)
        levels = np.array([*MARKUP_NAMES[:3], LONG_NAME])[
            np.random.default_rng(seed).integers(4, size=600)
        ]
        X = X.assign(kind=levels).astype({"kind": "category"})
        return X, y.mask((levels == MARKUP_NAMES[1]) & (X["years"] > 2), 1)

    X, y = create_sample(0)
    model = HistGradientBoostingClassifier(max_iter=20, max_depth=3).fit(X, y)
    labels = {
        "debt": MARKUP_NAMES[1],
        "income": MARKUP_NAMES[0],
        "years": LONG_NAME,
        "kind": MARKUP_NAMES[2] + "年齢",
    }
    explainer = Explainer(model, X, y, holdout=create_sample(1), labels=labels, threads=1)
    path = tmp_path_factory.mktemp("browser") / "page.html"
    return explainer.report(path, title="<img src=x> & co", adverse=1, cutoff=0.5)


@pytest.fixture
def tab(browser):
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    yield page
    page.close()


def assert_no_clipping_or_overlap(boxes, width, height=np.inf):
    """Boxes include the space above and below the letters, which neighbours may share."""
    assert len(boxes) > 3
    for text, left, top, right, bottom in boxes:
        assert left > -1 and right < width + 1 and top > -2 and bottom < height + 2, text
    edges = np.array([box[1:] for box in boxes])
    shared = np.minimum(edges[:, None, 2:], edges[:, 2:]) - np.maximum(
        edges[:, None, :2], edges[:, :2]
    )
    thickness = (edges[:, 2:] - edges[:, :2]).min(axis=1)
    overlaps = np.triu(shared.min(axis=2) > 0.3 * np.minimum.outer(thickness, thickness), 1)
    assert [(boxes[a][0], boxes[b][0]) for a, b in np.argwhere(overlaps)] == []


def test_the_page_loads_offline_without_errors_and_names_stay_text(tab, page_path):
    events, requests = [], []
    for kind in ("console", "pageerror", "dialog"):
        tab.on(kind, lambda event: events.append(event))
    tab.on("request", lambda request: requests.append(request.url))
    tab.goto(page_path.as_uri())
    assert events == []
    assert [url for url in requests if not url.startswith("data:")] == [page_path.as_uri()]
    assert tab.locator("script").count() == 0 and tab.inner_text("h1") == "<img src=x> & co"
    images = tab.evaluate("[...document.images].map(i => [i.naturalWidth, i.alt.length])")
    assert len(images) > 10 and all(width > 0 and alt > 40 for width, alt in images)
    for name in [*MARKUP_NAMES[:3], "年齢"]:
        assert name in tab.inner_text("main") and name in Page(page_path).drawn


def test_the_first_screen_holds_the_summary_the_drivers_and_the_verdict(tab, page_path):
    tab.goto(page_path.as_uri())
    for part in (".story", ".drivers", ".overview .notice"):
        box = tab.locator(part).bounding_box()
        assert box["y"] + box["height"] <= 800
    assert len(re.findall(r"\.(?:\s|$)", tab.inner_text(".story"))) in (5, 6)
    assert not re.search("log-odds|Shapley|Gini|AUC|ALE|R²|beeswarm", tab.inner_text(".overview"))


@pytest.mark.parametrize(("width", "media"), [(1280, "screen"), (390, "screen"), (673, "print")])
def test_no_text_is_clipped_or_overlaps(tab, page_path, width, media):
    tab.set_viewport_size({"width": width, "height": 800})
    tab.emulate_media(media=media)
    tab.goto(page_path.as_uri())
    assert tab.evaluate("document.documentElement.scrollWidth") <= width
    assert_no_clipping_or_overlap(tab.evaluate(TEXT_BOXES), width)


def test_no_label_in_a_plot_is_clipped_or_overlaps(tab, page_path):
    for svg in Page(page_path).svgs:
        tab.set_content(f'<body style="margin: 0">{svg[svg.index("<svg") :]}')
        frame = tab.locator("svg").bounding_box()
        assert_no_clipping_or_overlap(tab.evaluate(TEXT_BOXES), frame["width"], frame["height"])


def print_pages(tab, path, paper):
    from pypdf import PdfReader

    tab.goto(path.as_uri())
    return PdfReader(BytesIO(tab.pdf(format=paper))).pages


def test_the_report_prints_with_page_numbers_and_colours_and_without_navigation(tab, page_path):
    pages = print_pages(tab, page_path, "A4")
    texts = [page.extract_text() for page in pages]
    assert 4 <= len(pages) <= 16 and "Technical appendix" not in texts[0]
    assert all(f"{k} of {len(pages)}" in text for k, text in enumerate(texts, 1))
    tint = tab.evaluate(
        "getComputedStyle(document.querySelector('.overview .notice')).backgroundColor"
    )
    fills = [args for args, operator in pages[0].get_contents().operations if operator == b"rg"]
    assert list(map(int, re.findall(r"\d+", tint))) in np.rint(255 * np.array(fills)).tolist()


@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_no_block_is_split_between_printed_pages(tab, tmp_path, paper):
    def build_section(k):
        chart = Chart("", partial(draw_message, f"[chart{k}]", ["line"] * 6))
        card = Card(f"[card{k}]", ["word " * 60], [chart] * (k == 3 or k == 6), [f"[item{k}]"])
        rows = [[f"[row{k}.{j}]", f"{'word ' * 30}[end{k}.{j}]"] for j in range(3 + 2 * k)]
        table = TableBlock(f"[caption{k}]", [f"[header{k}]", "Text"], rows)
        return SectionContent(
            f"[heading{k}]", ["word " * 25 * k], [card] * (k % 3 == 0), (), [table]
        )

    header = [f"Column{k}" for k in range(16)]
    wide = TableBlock("Wide", header, [[LONG_NAME, *["−1,234,567.89"] * 14, "[last]"]])
    sections = [*map(build_section, range(12)), SectionContent("Wide", tables=[wide])]
    path = write_page(tmp_path / "page.html", "", "", sections)
    texts = ["".join(page.extract_text().split()) for page in print_pages(tab, path, paper)]

    def find_pages(token):
        return {index for index, text in enumerate(texts) if f"[{token}]" in text}

    for k in range(12):
        row_pages = [find_pages(f"row{k}.{j}") for j in range(3 + 2 * k)]
        assert row_pages == [find_pages(f"end{k}.{j}") for j in range(3 + 2 * k)]
        assert find_pages(f"header{k}") == set().union(*row_pages)
        assert find_pages(f"caption{k}") == row_pages[0]
        assert find_pages(f"heading{k}") == (find_pages(f"card{k}") or row_pages[0])
        assert find_pages(f"card{k}") == find_pages(f"item{k}") >= find_pages(f"chart{k}")
    assert find_pages("chart3") and any(len(find_pages(f"header{k}")) > 1 for k in range(12))
    tab.set_viewport_size({"width": 673, "height": 800})  # A4, within the margins
    tab.emulate_media(media="print")
    assert_no_clipping_or_overlap(tab.evaluate(TEXT_BOXES)[-60:], 673)


def convert_to_linear_rgb(colour):
    channels = np.array(colour) / 255
    return np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)


def test_a_plots_colours_stay_apart_for_colour_blind_readers(page_path):
    compared = 0
    for svg in Page(page_path).svgs:
        colours = {tuple(bytes.fromhex(code)) for code in re.findall(r"fill: #(\w{6})", svg)}
        for pair in combinations([colour for colour in colours if np.ptp(colour) > 40], 2):
            simulated = [
                np.clip(DEFICIENCIES @ convert_to_linear_rgb(c), 0, 1) ** (1 / 2.2) for c in pair
            ]
            assert np.linalg.norm(simulated[0] - simulated[1], axis=1).min() > 0.4, pair
            compared += 1
    assert compared > 3


def test_all_text_has_the_contrast_to_be_read(tab, page_path):
    tab.goto(page_path.as_uri())
    pairs = tab.evaluate(
        """[...document.querySelectorAll("body *")].map(element => [
          getComputedStyle(element).color,
          getComputedStyle(element.closest(".overview .notice") ?? document.body).backgroundColor,
        ])"""
    )
    for pair in set(map(tuple, pairs)):
        colours = [
            convert_to_linear_rgb(list(map(int, re.findall(r"\d+", colour)))) for colour in pair
        ]
        foreground, background = np.array(colours) @ [0.2126, 0.7152, 0.0722]
        assert (background + 0.05) / (foreground + 0.05) >= 4.5, pair
