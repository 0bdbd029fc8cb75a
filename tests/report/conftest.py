import shutil
import zipfile

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
ALL_DRAWN = """() => [...document.querySelectorAll(".plot")].every((plot) =>
    !plot.clientWidth || plot.querySelector(".main-svg")?.clientWidth === plot.clientWidth)"""


@pytest.fixture(scope="session")
def experiment(repository):
    """A real run of 120 jobs with six evaluations, as `aitai export --results` wrote it."""
    return repository / "tests/data/transfer.zip"


@pytest.fixture
def transfer(experiment, tmp_path):
    """That run as a folder."""
    with zipfile.ZipFile(experiment) as packed:
        packed.extractall(tmp_path)
    return tmp_path / "transfer"


@pytest.fixture(scope="module")
def browser():
    """For one file at a time, since Playwright keeps an event loop running in this thread."""
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture
def drawn():
    """Waits until every chart is as wide as its card."""

    def wait(page):
        for _ in range(600):
            if page.evaluate(ALL_DRAWN):
                return
            page.wait_for_timeout(100)
        pytest.fail("A chart was never drawn at its card's width.")

    return wait


@pytest.fixture
def opened(browser, drawn):
    """Opens a page with no network. A script's error or a request fails the test."""
    contexts, faults = [], []

    def open_page(path, width=1280, height=720, **options):
        size = {"width": width, "height": height}
        contexts.append(browser.new_context(offline=True, viewport=size, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith("http") and faults.append(sent.url))
        page.goto(path.absolute().as_uri())
        drawn(page)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []
