"""Journeys in Chromium. Set EFFORTLAB_SCREENSHOTS to a folder to keep a picture of each page."""

import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

import effortlab
from effortlab.testing import Simulator
from tests.effortlab.viewer.viewing import (
    HOSTILE,
    HOSTILE_ID,
    review_answer,
    viewing,
    write_reviews,
)
from tests.harness.run_fixture import RunFixture, wait_until
from tests.harness.studies.walk_forward.studies import bars, run_study
from tests.stores import rows

pytestmark = pytest.mark.slow
expect.set_options(timeout=120_000)
WATCH = """() => {
  window.seen = [];
  const text = (selector) => document.querySelector(selector);
  new MutationObserver(() => seen.push(
    [text(".heading .state").classList[1], parseInt(text(".figures dd").textContent)]
  )).observe(text("main"), {subtree: true, childList: true, characterData: true});
}"""


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """A page that fails the test if it breaks the content policy or fetches what a reply names."""
    with browser.new_context(
        viewport={"width": 1280, "height": 860}, timezone_id="Asia/Kolkata", locale="en-US"
    ) as context:
        context.set_default_timeout(120_000)
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: sent.url.endswith("/fetched") and faults.append(sent.url))
        yield page
        assert faults == []


def look(page, name):
    """Nothing may spill out of a phone's width."""
    folder = os.environ.get("EFFORTLAB_SCREENSHOTS")
    for scheme, width in (("dark", 390), ("dark", 1280), ("light", 1280)):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 860})
        assert page.locator("html").evaluate("root => root.scrollWidth") <= width
        if folder:
            page.screenshot(path=Path(folder) / f"{name}-{scheme}-{width}.png", full_page=True)


def test_from_the_runs_to_one_reply_and_back_by_keyboard(page, viewer):
    page.goto(viewer.address)
    expect(page.get_by_text("120 of 120")).to_be_visible()
    look(page, "runs")
    page.get_by_role("link", name="Answers").first.press("Enter")
    page.get_by_label("Arms disagree").check()
    look(page, "answers")
    page.get_by_role("button", name="Filter").press("Enter")
    expect(page.get_by_role("status")).to_have_text("6 rows")
    assert page.url == f"http://{viewer.host}/answers?run=reviews&token={viewer.token}&disagree=1"
    with page.expect_download() as saved:
        page.get_by_role("link", name="Download CSV").click()
    assert saved.value.path().read_text().count("\nreviews,") == 12

    page.get_by_role("link", name="r10", exact=True).press("Enter")
    expect(page.locator("h1")).to_have_text("r10")
    page.wait_for_load_state()
    page.keyboard.press("j")
    expect(page.locator("h1")).to_have_text("r20")
    page.go_back()
    page.go_back()
    expect(page.get_by_label("Arms disagree")).to_be_checked()

    # As from a bookmark, which has no token or an old one.
    page.goto(f"http://{viewer.host}/request?id=r2")
    expect(page.get_by_alt_text("An image that was sent")).to_have_js_property("naturalWidth", 120)
    page.goto(f"http://{viewer.host}/request?id=r3&token=old")
    expect(page.locator("h1")).to_have_text("r3")
    look(page, "request")
    assert page.context.cookies() == []


def test_going_up_returns_to_the_row_that_was_left(page, viewer):
    page.set_viewport_size({"width": 1280, "height": 400})
    page.goto(viewer.url("/answers"))
    page.locator(".foot").get_by_role("link", name="Next").click()
    page.get_by_role("link", name="r58", exact=True).click()
    expect(page.get_by_role("link", name="Next")).to_be_visible()
    page.keyboard.press("u")
    expect(page.get_by_role("link", name="r58", exact=True)).to_be_in_viewport()
    expect(page.get_by_role("columnheader", name="m/high")).to_be_in_viewport()


def test_a_chart_gives_its_values_in_the_users_time_zone(page, viewer):
    page.goto(viewer.address)
    page.locator(".chart rect").first.hover()
    expect(page.locator("#readout")).to_contain_text(
        re.compile(r"\d\d:\d\d:\d\d GMT\+5:30m[\d,.]+")
    )


def test_hostile_ids_prompts_and_replies_stay_text(page, viewer):
    page.goto(viewer.address)
    page.get_by_role("link", name="Answers").first.click()
    page.get_by_role("link", name=HOSTILE_ID).click()
    expect(page.locator("h1")).to_have_text(HOSTILE_ID)
    expect(page.locator(".message pre").last).to_contain_text(HOSTILE)
    look(page, "hostile")
    assert page.locator("main script, main img, #planted").count() == 0

    page.get_by_role("link", name="SQL").click()
    page.get_by_label("Query").fill("SELECT id, text FROM attempts JOIN wanted USING (key)")
    page.get_by_label("Query").press("Control+Enter")
    expect(page.locator("#rows")).to_contain_text(HOSTILE)
    assert page.locator("main script, main img, #planted").count() == 0
    assert page.title().startswith("SQL")


def test_a_query_fails_beside_its_text_and_can_be_cancelled(page, viewer):
    page.goto(viewer.address)
    page.get_by_role("link", name="SQL").click()
    page.get_by_role("link", name="How far is each arm?").click()
    expect(page.locator("#rows")).to_contain_text("repaired")
    look(page, "sql")
    page.get_by_label("Query").fill("SELECT nothing FROM runs")
    page.get_by_role("button", name="Run").click()
    expect(page.locator("#error")).to_contain_text("nothing")

    workers = psutil.Process(viewer.process.pid).children
    page.get_by_label("Query").fill("SELECT sum(range) FROM range(1000000000000000)")
    page.get_by_role("button", name="Run").click()
    wait_until(workers)
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#outcome")).to_have_text("Cancelled.")
    expect(page.locator("#rows, #download")).to_have_text(["", ""])
    wait_until(lambda: not workers(), seconds=30)
    page.reload()
    page.get_by_role("button", name="Cancel").click()
    page.go_back()
    page.go_back()
    expect(page.locator("#rows")).to_contain_text("repaired")


def test_a_live_run_is_followed_through_an_outage_to_its_end(page, tmp_path):
    with RunFixture(tmp_path) as runs, viewing(runs.store) as viewer:
        runs.answer = review_answer
        page.goto(viewer.address)
        expect(page.locator("h1")).to_have_text("There is no store here")
        look(page, "empty")

        runs.simulator.set_faults("compatible", outage="overloaded")
        run = runs.spawn("run", write_reviews(tmp_path, runs.simulator, concurrency=4))
        expect(page.get_by_text("m paused and retrying")).to_be_visible()
        look(page, "paused")
        expect(page.locator(".figures")).to_contain_text("unknown at 0.0 a second")
        assert "no answers yet" in (grid := viewer.get("/answers").text)
        assert "the provider is down" in grid
        # Selected text must not hold the page back.
        page.locator("h1").select_text()
        page.evaluate(WATCH)

        runs.simulator.set_faults("compatible", outage=None)
        expect(page.locator(".state.finished")).to_be_visible()
        assert run.wait() == 0
        assert page.evaluate("getSelection().toString()") == "reviews"
        states, settled = zip(*page.evaluate("seen"), strict=True)
        assert not {"stopped", "killed"} & set(states) and list(settled) == sorted(settled)
        assert runs.bought() == 122
        assert rows(runs.store, "SELECT count(*) FROM states WHERE state = 'pending'") == [(0,)]
        wait_until(lambda: viewer.get("/answers", state="repaired").ids == ["r3"])
    page.mouse.wheel(0, 2000)
    expect(page.get_by_text("The viewer has stopped")).to_be_in_viewport()


def test_open_results_follow_an_amendment_and_refuse_an_edited_store(page, tmp_path, cli):
    with Simulator(answer=review_answer) as simulator:
        manifest = write_reviews(tmp_path, simulator, 400, compare={"margin": 0.01})
        cli("run", manifest)
    with viewing(tmp_path / "cache.duckdb") as viewer:
        page.goto(viewer.url("/results"))
        expect(page.locator(".headline")).to_contain_text("Use m/high")
        manifest.write_text(manifest.read_text().replace("0.01", "0.3"))
        assert "Use m/low" in cli("analyze", manifest).stdout
        expect(page.locator("#age")).to_contain_text("as of")
        expect(page.locator(".headline")).to_contain_text("Use m/low")
        expect(page.locator("#age")).to_have_count(0)

        with duckdb.connect(tmp_path / "cache.duckdb") as con:
            con.execute("UPDATE log_attempts SET cost_usd = 0 WHERE effort = 'high'")
        expect(page.locator("main")).to_contain_text("cannot be trusted")
        expect(page.locator(".headline")).to_have_count(0)


def test_a_race_shows_its_rounds_its_frontier_and_its_report(page, tmp_path):
    with Simulator(answer=review_answer) as simulator:
        manifest = write_reviews(tmp_path, simulator, 1500, compare={"race": True})
        effortlab.run(manifest, store=tmp_path / "cache.duckdb")
    with viewing(tmp_path / "cache.duckdb") as viewer:
        page.goto(viewer.address)
        page.get_by_role("link", name="Results").first.click()
        expect(page.locator(".headline")).to_contain_text("m/high")
        expect(page.locator(".chart path")).to_have_count(2)
        frontier = page.locator("img[src*=frontier]")
        expect(frontier).not_to_have_js_property("naturalWidth", 0)
        look(page, "comparison")
        page.get_by_role("link", name="Open the full report").click()
        expect(page.locator("h1")).to_contain_text("m/high")
        page.get_by_text("tables, as CSV").click()
        with page.expect_download() as saved:
            page.get_by_role("link", name="arm_scores.csv").click()
        assert "m/high" in saved.value.path().read_text()
        page.get_by_role("link", name="Back to the viewer").click()
        expect(page.locator(".headline")).to_be_visible()


@pytest.mark.parametrize("design", ["cohorts", "walk-forward"])
def test_a_day_leads_to_its_holdings_and_a_holding_to_its_reply(page, cli, tmp_path, design):
    if design == "cohorts":
        cli("init")
        cli("run", "manifests/study.toml", "--rehearse")
        store = tmp_path / "cache.rehearsal.duckdb"
    else:
        # Playwright keeps an event loop running in this thread.
        with ThreadPoolExecutor() as pool:
            store = pool.submit(run_study, tmp_path, bars()).result()
    with viewing(store) as viewer:
        page.goto(viewer.address)
        page.get_by_role("link", name="Results").first.click()
        days = page.locator(".chart a")
        expect(days.first).to_be_attached()
        look(page, design)
        page.locator("#days th a").last.click()
        expect(page.locator("[aria-sort]")).to_be_attached()
        returns = page.locator("#days td:last-child a")
        earned = [float(text.replace(",", "")) for text in returns.all_inner_texts()]
        assert earned == sorted(earned)
        returns.first.click()
        expect(page.locator("h1")).to_have_text(re.compile(r"\d{4}-\d\d-\d\d"))
        look(page, f"{design}-day")
        page.locator(".holdings a[href]").last.click()
        expect(page.locator(".replies mark").first).to_be_attached()
        look(page, f"{design}-reply")
        page.keyboard.press("u")
        expect(page.locator(".holdings tr:target")).to_be_in_viewport()
