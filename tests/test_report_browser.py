"""The report in a real browser, opened from disk."""

import pytest
from reports import SCRIPT, TICKETS, hostile_run

import evalkit

ROWS = "table.dataTable > tbody > tr"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return hostile_run(tmp_path_factory.mktemp("hostile"))


@pytest.fixture(scope="module")
def report(run):
    return run.report().as_uri()


@pytest.fixture
def page(browser):
    page, trouble = browser.new_page(), []
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("pageerror", trouble.append)
    page.on(
        "request", lambda r: r.is_navigation_request() or r.url.startswith(("data:", "blob:")) or trouble.append(r.url)
    )
    yield page
    assert page.evaluate("window.hacked") is None
    assert trouble == []
    page.close()


def opened(page, address):
    page.goto(address)
    page.wait_for_selector(ROWS)
    return page.locator(ROWS)


def search(page, words):
    page.get_by_role("searchbox").fill(words)
    page.wait_for_function(
        f"words => [...document.querySelectorAll('{ROWS}')].every(row => row.innerText.includes(words))",
        arg=words,
    )


def test_tickets_stay_text_and_search_finds_them(page, report):
    rows = opened(page, report)
    assert page.locator("h1").inner_text() == "n" + SCRIPT
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    for id, word in (("script", "<script>"), ("maths", "$10"), ("template", "dt_args")):
        search(page, word)
        assert rows.locator("[data-label=Ticket]").all_inner_texts() == [TICKETS[id]] * 2
    search(page, "日本語")
    assert "first line\nsecond\tline" in rows.first.inner_text()


def test_columns_sort(page, report):
    rows = opened(page, report)
    page.locator("table.dataTable th", has_text="Case").click()
    page.wait_for_selector(f"{ROWS}:first-child :text('formula')")
    assert rows.locator("a").all_inner_texts()[:4] == ["formula", "formula", "lines", "lines"]


def test_a_case_can_be_linked_to(page, report):
    rows = opened(page, report + "#case=plain-58")
    page.get_by_text("Showing one case.").wait_for()
    assert rows.locator("a").all_inner_texts() == ["plain-58"] * 2
    page.get_by_role("link", name="Show all").click()
    rows.nth(24).wait_for()
    rows.get_by_role("link", name="odd id").first.click()
    page.get_by_text("Showing one case.").wait_for()
    assert rows.locator("a").all_inner_texts() == ["odd id/#?<b>"] * 2


def test_it_fits_a_phone_and_prints_every_failure(page, report):
    page.set_viewport_size({"width": 375, "height": 700})
    rows = opened(page, report)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert rows.first.bounding_box()["width"] <= 375
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert rows.count() == 66 + 36


def test_a_comparison_is_as_safe(page, run, tmp_path):
    rows = opened(page, evalkit.compare(run).report(tmp_path).as_uri())
    assert page.locator("h1").inner_text() == "Is _steady$ better than <b>echo?"
    search(page, "plain-59")
    assert rows.count() == 1
