import re
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from records import create_mixed_frame
from report_cases import Page, create_houses, create_normal_table, predict_price
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeClassifier

from whyso import Explainer
from whyso.methods.shapley.compute import DEFAULT_MAX_ROWS
from whyso.methods.shapley.reference_values import explain_reference
from whyso.report.page import SectionContent
from whyso.report.sections import SECTIONS, Section


@pytest.fixture
def write_page(tmp_path):
    return lambda explainer, **options: Page(explainer.report(tmp_path / "page.html", **options))


def create_price_explainer(frame):
    labels = {"rooms": "Rooms", "price": "sale price"}
    prices = (predict_price(frame) + np.random.default_rng(0).normal(0, 90, len(frame))).rename(
        "price"
    )
    return Explainer(predict_price, frame, prices, labels=labels, seed=7)


@pytest.fixture(scope="module")
def explainer():
    return create_price_explainer(create_houses())


@pytest.fixture(scope="module")
def page_path(explainer, tmp_path_factory):
    rows = {"The manor": create_houses().iloc[-2]}
    options = {"rows": rows, "adverse": "low", "cutoff": 1200, "notes": ["Sales of one year."]}
    return explainer.report(tmp_path_factory.mktemp("report") / "houses.html", **options)


def test_the_page_prints_the_narratives_claims(explainer, page_path):
    text, narrative = Page(page_path).text, explainer.narrative(adverse="low", cutoff=1200)
    claims = [s for s in re.split(r"(?<=[.]) |\n", narrative) if re.search(r"^[A-Z].{40,}\d", s)]
    assert len(claims) > 10
    assert [claim for claim in claims if claim not in text] == []
    assert "Sales of one year." in text


def test_cases_are_typical_extreme_borderline_and_requested(page_path):
    text = Page(page_path).text
    for heading, prediction in [
        ("The manor", "1,550"),
        ("A high prediction", "1,550"),
        ("A low prediction", "1,100"),
        ("A narrow decline", "1,200"),
    ]:
        assert f"{heading} For this row, the predicted sale price is {prediction}," in text
    assert re.search(
        "A typical prediction For this row, the predicted sale price is 1,3[05]0", text
    )
    assert "is 1,200 or less. The principal reasons are: Rooms is low (1) town is “south”" in text


def test_the_appendix_says_how_to_repeat_the_report(page_path):
    text = Page(page_path).text
    for fact in ("black box, because", "values are exact", "All 40. The cap is 200", "Seed 7"):
        assert fact in text
    assert f"numpy {np.__version__}" in text


def test_the_hash_follows_the_datas_content_and_not_its_labels(write_page):
    def get_digest(frame):
        page = write_page(Explainer(lambda rows: np.zeros(len(rows)), frame))
        assert "No feature moves the prediction" in page.text
        return re.search("SHA-256\\) ([0-9a-f]{64})", page.text)[1]

    edited = create_houses()
    edited.iloc[17, 2] = "north"
    assert (
        get_digest(create_houses())
        == get_digest(create_houses().reset_index(drop=True))
        != get_digest(edited)
    )


def test_the_page_is_one_offline_file_with_described_images(page_path):
    page = Page(page_path)
    urls = [v for _, tag in page.tags for key, v in tag.items() if key in ("src", "href")]
    assert all(url.startswith(("data:", "#")) for url in urls)
    assert len(page.images) == 2 * 2 + 5 + 2  # features, cases, and the appendix
    assert all(len(image["alt"]) > 40 for image in page.images)
    assert list(page_path.parent.iterdir()) == [page_path]


def test_no_index_label_or_unused_column_appears(page_path):
    page = Page(page_path)
    assert "Rooms = 1" in page.drawn
    assert not re.search("deed-|owner", page.everything)


def test_findings_do_not_name_an_unused_duplicate_or_leak(write_page):
    X = create_normal_table(300, ["kept", "other"])
    y = (X["kept"] + X["other"]).rename("y") + create_normal_table(300, "e", seed=1)["e"]
    X = X.assign(secret_copy=2 * X["kept"], secret_leak=y)
    explainer = Explainer(LinearRegression().fit(X * [1, 1, 0, 0], y), X, y)
    assert "secret_copy" in repr(explainer.audit()) and "secret_leak" in repr(explainer.audit())
    page = write_page(explainer, top=1, cases=False)
    assert "secret" not in page.everything
    assert "kept and an unused column carry" in page.text


def test_an_identifier_that_the_model_uses_is_named_without_its_values(write_page):
    X = create_normal_table(80, "a").assign(member_id=np.arange(80) + 7_310_000)
    model = LinearRegression().fit(X, X["a"] + (X["member_id"] - 7_310_000) / 10)
    page = write_page(Explainer(model, X), adverse="high", cutoff=4)
    assert "The values of member_id identify customers or rows" in page.text
    assert "member_id is unfavourable" in page.text
    assert not re.search(r"7,?310,?0|7\.31\d*M", page.everything)


def test_the_page_is_the_same_under_any_matplotlib_style_and_restores_it(tmp_path):
    def write_bytes():
        options = {"top": 1, "cases": False}
        return (
            create_price_explainer(create_houses())
            .report(tmp_path / "page.html", **options)
            .read_bytes()
        )

    with matplotlib.rc_context({"text.color": "white", "svg.fonttype": "path"}):
        styled = write_bytes()
        assert matplotlib.rcParams["svg.fonttype"] == "path"
    assert styled == write_bytes()


def test_nullable_text_date_and_many_level_columns_are_described_without_single_rows(write_page):
    frame = create_mixed_frame(90)[["nullable", "maybe", "date", "levels"]]

    def predict(rows):
        year = rows["date"].dt.year.fillna(2000)
        return rows["nullable"].fillna(90) + rows["maybe"].isna() + year + rows["levels"].cat.codes

    page = write_page(Explainer(predict, frame), cases=False)
    assert "higher when nullable is missing" in page.text
    assert "lower when date is missing" in page.text
    assert re.search(r"from an average of \d{4}-\d\d-\d\d to", page.text)
    assert not re.search("Single cases|this row|Beeswarm", page.everything)


def test_each_class_gets_a_case(write_page):
    data = create_normal_table()
    target = np.array(["apple", "berry", "cherry"])[data.to_numpy().argmax(axis=1)]
    model = RandomForestClassifier(5, max_depth=3, random_state=0).fit(data, target)
    page = write_page(Explainer(model, data, target), top=1)
    for name in model.classes_:
        assert (
            f"A typical case of “{name}” For this row, the predicted chance of “{name}”"
            in page.text
        )


def test_each_segment_is_described_by_the_class_that_stands_out_in_it(write_page):
    data = pd.DataFrame({"size": np.repeat([1, 2, 3], [20, 30, 50])})
    target = data["size"].map({1: "apple", 2: "berry", 3: "cherry"})
    page = write_page(Explainer(DecisionTreeClassifier().fit(data, target), data), cases=False)
    for size, name, share in (1, "apple", 20), (2, "berry", 30), (3, "cherry", 50):
        row = f"size is {size} {share}% 100% for “{name}”, against {share}% overall Raised by size."
        assert row in page.text
    assert "Baseline score 0.2 for “apple”, 0.3 for “berry” and 0.5 for “cherry”" in page.text


def test_each_target_is_described_in_its_own_unit_with_groups_and_weights(write_page):
    data, weights = create_normal_table(), np.arange(60) % 3
    targets = pd.DataFrame({"price": 1e6 + 1e5 * data["a"], "days": 30 + data["b"] + data["c"]})
    model = LinearRegression().fit(data, targets)
    page = write_page(Explainer(model, data, targets, groups={"rest": ["b", "c"]}, weights=weights))
    means = np.average(targets, axis=0, weights=weights)
    match = re.search(r"weighted rows are ([\d,]+) for price and ([\d.]+) for days", page.text)
    assert [float(f.replace(",", "")) for f in match.groups()] == pytest.approx(means, rel=1e-3)
    assert "the predicted days rises" in page.text and "the predicted price rises" in page.text
    assert "Of the 2 columns in rest" in page.text
    assert "A high prediction of days" in page.text
    assert "All 40 that have any weight" in page.text


def test_an_expectation_violation_is_on_the_first_screen(explainer, write_page):
    page = write_page(explainer, expect={"rooms": "down"}, top=1, cases=False)
    first_screen = page.text.partition("The model’s R²")[0]
    assert "Do not rely on this model" in first_screen
    assert "The response to Rooms goes against what was expected." in first_screen


def test_a_black_box_is_capped_and_the_page_says_so(write_page):
    cap = DEFAULT_MAX_ROWS["black box", True]
    page = write_page(
        Explainer(lambda x: x[:, 0], create_normal_table(cap + 50, "a").to_numpy()), cases=False
    )
    assert f"{cap} of {cap + 50}, drawn at random. The cap is {cap}." in page.text
    assert "the choice of rows included" in page.text


def test_the_error_of_capped_importance_covers_the_full_tables_importance():
    data, weights = create_normal_table(300, "a").to_numpy(), np.arange(300) % 4
    data = data * weights[:, None]  # so that a draw that ignores the weights is biased
    model = LinearRegression().fit(data, data[:, 0])
    centre = np.average(data[:, 0], weights=weights)
    expected = np.average(np.abs(data[:, 0] - centre), weights=weights)
    z_scores = []
    for seed in range(40):
        context = Explainer(model, data, weights=weights, seed=seed)._context
        importance = explain_reference(context, 40).importance
        z_scores.append((importance.values[0] - expected) / importance.stderr[0])
    assert 0.6 < np.sqrt(np.mean(np.square(z_scores))) < 1.3


def test_an_interrupted_write_leaves_the_old_page_and_nothing_else(tmp_path, monkeypatch):
    path = tmp_path / "page.html"
    path.write_text("old")

    def interrupt_rename(self, target):
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupt_rename)
    with pytest.raises(KeyboardInterrupt):
        Explainer(lambda rows: np.zeros(len(rows)), create_normal_table(5)).report(path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("absent/page.html", {}, "no directory"),
        (".", {}, "Name a file"),
        ("page.html", {"max_rows": 0}, "`max_rows` is 0"),
        ("page.html", {"top": -1}, "`top` is -1"),
        ("page.html", {"rows": create_houses()[:1], "cases": False}, "Drop one"),
        ("page.html", {"rows": pd.concat([create_houses()] * 2)}, "at most 40"),
        ("page.html", {"rows": {"Two": create_houses()[:2]}}, "Give each heading one"),
        ("page.html", {"adverse": "low"}, "`cutoff` is None"),
        ("page.html", {"expect": {"rooms": "sideways"}}, "`expect` gives"),
    ],
)
def test_invalid_argument_is_named(explainer, tmp_path, name, options, message):
    with pytest.raises((OSError, ValueError), match=message):
        explainer.report(tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_top_above_the_maximum_is_truncated_with_a_note(tmp_path, monkeypatch):
    monkeypatch.setattr("whyso.report.data.MAX_FEATURES", 1)
    page = create_price_explainer(create_houses()).report(
        tmp_path / "page.html", top=40, cases=False
    )
    text = page.read_text(encoding="utf-8")
    assert "has room for the charts of 1" in text
    assert ("<h3>1. " in text, "<h3>2. " in text) == (True, False)


def test_added_section_is_rendered_from_the_data_under_its_name(explainer, write_page, monkeypatch):
    added = Section("size", lambda data: SectionContent("Size", [f"{data.rows.reference} houses"]))
    sections = (SECTIONS[0], Section("omitted", lambda data: None), added)
    monkeypatch.setattr("whyso.report.writing.SECTIONS", sections)
    page = write_page(explainer, cases=False)
    assert [tag["id"] for name, tag in page.tags if name == "section"] == ["summary", "size"]
    assert page.text.endswith("Size 40 houses")
