"""The report in headless Chromium, with no network."""

import shutil
from contextlib import contextmanager
from statistics import fmean

import pytest

import aitai_report
from aitai_report import details
from support import made_up_runs
from support.made_up_runs import HOSTILE

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")


@pytest.fixture
def opened():
    from playwright.sync_api import sync_playwright

    @contextmanager
    def open_page(path, **options):
        with sync_playwright() as driver:
            browser = driver.chromium.launch(executable_path=CHROMIUM, args=FLAGS)
            page, faults = browser.new_context(offline=True, **options).new_page(), []
            page.on("pageerror", faults.append)
            page.on("console", lambda line: line.type == "error" and faults.append(line.text))
            page.on("request", lambda sent: sent.url.startswith("http") and faults.append(sent.url))
            page.goto(path.absolute().as_uri())
            yield page
            assert faults == []

    return open_page


def card(page, title):
    return page.locator(".card", has=page.get_by_role("heading", name=title, exact=True))


def drawn(page, title):
    return {
        trace["name"]: trace
        for trace in card(page, title).first.locator(".plot").evaluate("e => e.data")
        if "name" in trace
    }


def test_it_shows_a_chain_of_runs_and_each_episode_with_all_text_as_text(opened, tmp_path):
    first = made_up_runs.write(tmp_path / "first", 3, text=HOSTILE)
    second = made_up_runs.write(tmp_path / "second", 2, start=3, earlier=first.root, text=HOSTILE)
    with opened(aitai_report.write_report([second.root])) as page:
        reward = drawn(page, "Reward")
        last = [
            e
            for e in second.episodes()
            if e.step == 2 and not e.evaluation and e.reward is not None
        ]
        assert reward["reward"]["x"] == reward["noop"]["x"] == [1, 2, 3, 4, 5]
        assert reward["reward"]["y"][-1] == pytest.approx(fmean(e.reward for e in last), abs=1e-4)
        assert all(reach > 0 for reach in reward["reward"]["error_y"]["array"])
        terms = drawn(page, "Reward by term").values()
        assert sum(term["y"][-1] for term in terms) == pytest.approx(
            reward["reward"]["y"][-1], abs=1e-3
        )
        assert sum(each["y"][0] for each in drawn(page, "Outcomes").values()) == pytest.approx(1)
        assert page.locator("main .plot .main-svg").count() >= 8
        held_out = card(page, "Held-out evaluation").locator("tbody td:nth-child(4)")
        assert held_out.all_inner_texts() == ["0", "3", "5"]
        money = card(page, "Machines and money").inner_text()
        assert "2 x NVIDIA A40" in money and "17%" in money and "tokens (tinker)" in money

        page.get_by_label("Filter episodes").fill("scored ledger")
        page.locator("td button").first.click()
        dialog = page.locator("dialog")
        dialog.locator(".plot .main-svg").first.wait_for()
        text = dialog.text_content()
        assert text.count(HOSTILE) == 3 and "The job is valid." in text and "before: format" in text
        assert page.locator("img, a").count() == 0 and page.evaluate("window.hacked") is None


def test_runs_compare_on_one_page_that_fits_a_phone_in_the_dark(opened, cli, tmp_path, repository):
    stored = shutil.copytree(repository / "tests/data/format-1", tmp_path / "stored")
    made_up_runs.write(tmp_path / "other", 20)
    assert cli("report", stored, "other", "--out", "both.html").stdout == "Wrote both.html\n"
    phone = {"viewport": {"width": 375, "height": 700}, "color_scheme": "dark"}
    with opened(tmp_path / "both.html", **phone) as page:
        assert set(drawn(page, "Reward")) == {
            "stored",
            "other",
            "noop for stored",
            "noop for other",
        }
        assert "1 to 6 of 6" in card(page, "Each episode").inner_text()
        page.get_by_label("Run", exact=True).select_option("other")
        assert "1 to 25 of 172" in card(page, "Each episode").inner_text()
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        assert page.locator(".plot").first.evaluate("e => e.layout.paper_bgcolor") == "#1d2026"


def test_a_run_of_20_000_episodes_draws_a_page_of_them_and_unpacks_no_details(
    opened, tmp_path, monkeypatch
):
    monkeypatch.setattr(details, "MAX_BYTES", 20_000)
    run = made_up_runs.write(tmp_path / "long", 500, size=40, with_files=100)
    path = aitai_report.write_report([run.root])
    assert path.stat().st_size < 7 * 2**20
    with opened(path) as page:
        assert "of 20,012" in card(page, "Each episode").inner_text()
        assert page.locator("td button").count() == 25
        page.locator("td button").first.click()
        assert "aitai show RUN 001-01" in page.locator("dialog").inner_text()
