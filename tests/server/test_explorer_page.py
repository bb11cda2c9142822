"""The explorer as a real Chromium shows it."""

import re
import shutil
from importlib.util import find_spec

import pytest
from optional import skip_or_fail
from server_cases import MARKUP, create_loans, send_request, start_service

FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
TOKEN = "0123456789abcdef"


@pytest.fixture(scope="module")
def session():
    """Yield a tab whose token is entered, the service's URL, and the tab's requests and errors."""
    if not (find_spec("playwright") and (chromium := shutil.which("chromium"))):
        skip_or_fail("playwright, and chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with start_service(create_loans()[0], token=TOKEN) as service, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        tab, requests, errors = browser.new_page(viewport={"width": 390, "height": 800}), [], []
        tab.set_default_timeout(120_000)
        tab.on("request", lambda request: requests.append(request.url))
        tab.on("pageerror", lambda error: errors.append(error))
        tab.on("console", lambda log: "status of 4" in log.text or errors.append(log.text))
        tab.goto(service.url)
        tab.get_by_label("Access token").fill(TOKEN)
        tab.keyboard.press("Enter")
        tab.wait_for_selector("#summary strong")
        yield tab, service.url, requests, errors
        browser.close()


@pytest.fixture
def tab(session):
    tab, url, requests, errors = session
    tab.goto(url)
    wait_until_drawn(tab)
    yield tab
    assert errors == []
    assert all(re.fullmatch(rf"{url}/[a-z/.]*", request) for request in requests)


def wait_until_drawn(tab):
    tab.wait_for_selector("#recourse[aria-busy=false]", state="attached")
    tab.wait_for_selector("[aria-busy=true]", state="detached")


def get_field(tab, label):
    return tab.locator("#fields").get_by_label(label)


def test_an_edit_by_keyboard_updates_every_panel_and_the_url_restores_it(tab):
    ex, X = create_loans()
    get_field(tab, "home").select_option(label="rent")
    get_field(tab, MARKUP).and_(tab.locator("input")).fill("8")
    get_field(tab, "debt").select_text()
    tab.keyboard.type("31.5")
    tab.select_option("#change-field", "debt")
    tab.get_by_role("button", name="Allow to change").press("Enter")
    tab.get_by_label("debt: direction").select_option("down")
    tab.get_by_label("debt: at most").press_sequentially("7")
    wait_until_drawn(tab)
    row = X[:1].assign(debt=31.5, years=8, home="rent").astype({"home": X["home"].dtype})
    expected = f"{100 * ex.model.predict_proba(row)[0, 1]:.1f}%"
    assert f"Declined{expected}" in tab.text_content("#summary")
    assert expected in tab.inner_text("#waterfall")
    assert all(text in tab.inner_text("#reasons") for text in ex.reasons(row).to_frame()["text"])
    assert "debt from 31.5 to" in tab.inner_text("#recourse")

    before = tab.text_content("#panels")
    tab.wait_for_url(re.compile(r"high%22%3A7"))
    tab.reload()
    wait_until_drawn(tab)
    assert tab.text_content("#panels") == before and "31.5" in tab.url.partition("#")[2]
    tab.get_by_role("button", name="Try it").press("Enter")
    wait_until_drawn(tab)
    assert "Approved" in tab.inner_text("#summary")
    assert float(get_field(tab, "debt").input_value()) <= 7


def test_the_cutoff_the_filters_and_the_plot_of_cases(tab):
    ex, X = create_loans()
    tab.locator("#cutoff-slider").press("End")
    wait_until_drawn(tab)
    assert "Approved" in tab.inner_text("#summary") and tab.input_value("#cutoff") == "100"
    tab.fill("#cutoff", "20")
    tab.select_option("#filter-field", "years")
    tab.fill("#filter-low", "15")
    tab.keyboard.press("Enter")
    wait_until_drawn(tab)
    is_declined = ex.model.predict_proba(X[X["years"] >= 15])[:, 1] >= 0.2
    assert f"{len(is_declined)} rows" in tab.inner_text("#cohort")
    assert f"{100 * is_declined.mean():.1f}% are declined" in tab.inner_text("#cohort")
    dot = tab.locator("#cohort circle").last
    case_index = dot.get_attribute("data-case")
    dot.click()
    wait_until_drawn(tab)
    assert tab.input_value("#case") == case_index
    assert int(get_field(tab, MARKUP).and_(tab.locator("input")).input_value()) >= 15
    tab.keyboard.press("ArrowLeft")
    previous = tab.locator("#cohort circle").nth(-2)
    assert tab.input_value("#case") == previous.get_attribute("data-case")
    assert previous.get_attribute("aria-selected") == "true"
    tab.locator("#filters button").press("Enter")
    tab.click("#reset")
    wait_until_drawn(tab)
    assert "400 rows" in tab.inner_text("#cohort") and tab.input_value("#cutoff") == "50"


def test_a_prediction_near_the_cutoff_gets_more_digits(tab):
    shown = tab.locator("#summary strong").last
    rounded = shown.inner_text()
    tab.fill("#cutoff", rounded.removesuffix("%"))
    wait_until_drawn(tab)
    is_above = float(shown.inner_text()[:-1]) > float(rounded[:-1])
    assert shown.inner_text() != rounded and is_above == ("Declined" in tab.inner_text("#summary"))


def test_text_stays_text_and_the_page_fits_a_phone(tab):
    tab.select_option("#curve-field", "home")
    wait_until_drawn(tab)
    assert MARKUP in tab.inner_text("#curve") and MARKUP in tab.inner_text("#waterfall")
    assert tab.locator("img").count() == 0
    assert "branch_secret" not in tab.content() and "lighthouse" not in tab.content()
    assert tab.evaluate("document.documentElement.scrollWidth") <= 390


def test_invalid_input_hides_the_figures_of_the_earlier_view(tab):
    get_field(tab, "debt").select_text()
    tab.keyboard.type("1e")
    wait_until_drawn(tab)
    assert tab.inner_text("#error").startswith("debt: enter a number")
    assert not tab.is_visible("#summary") and not tab.is_visible("#waterfall")
    tab.keyboard.type("1")
    wait_until_drawn(tab)
    assert tab.is_visible("#waterfall") and not tab.is_visible("#error")
    tab.evaluate("location.hash = '%7B%22case'")
    tab.wait_for_selector("#error:has-text('address is incomplete')")


def test_the_explorer_needs_the_token_and_can_be_disabled(session):
    assert send_request(session[1], "/explorer/model")[0] == 401
    assert send_request(session[1], "/explorer/case", {})[0] == 401
    with start_service(create_loans()[0], explorer=False) as service:
        assert [send_request(service.url, path)[0] for path in ("/", "/explorer/model")] == [
            404
        ] * 2
