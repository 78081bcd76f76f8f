"""How soon the page shows 10,000 memories in Chromium, and how smoothly it scrolls through them.

python -m benchmarks.page [--memories N]

Opening is timed from the start of the navigation to the frame after the first rows are in the
page. The first opening also pays for the server's first reading of the store.
"""

import argparse
import shutil
import tempfile
from statistics import median, quantiles

from playwright.sync_api import Page, sync_playwright

from benchmarks import timing
from tests.http_server import serving
from user_memory import MemoryClient, Settings

OPENINGS = 5
NOTE_FIRST_ROWS = """
new MutationObserver((_, observer) => {
  if (!document.querySelector("main .row")) return;
  observer.disconnect();
  requestAnimationFrame(() => setTimeout(() => (window.openedAt = performance.now())));
}).observe(document, { childList: true, subtree: true });
"""
WAIT_FOR_FIRST_ROWS = """async () => {
  while (!window.openedAt) await new Promise(requestAnimationFrame);
  return window.openedAt;
}"""
# 50 pixels a frame is a fast flick: three screens a second.
SCROLL = """async () => {
  const gaps = [];
  for (let last = await new Promise(requestAnimationFrame); gaps.length < 300; ) {
    scrollBy(0, 50);
    const now = await new Promise(requestAnimationFrame);
    gaps.push(now - last);
    last = now;
  }
  return gaps;
}"""
LOAD_ROWS = """async (count) => {
  while (document.querySelectorAll("main .row").length < count) {
    document.querySelector("button.more").click();
    await new Promise((resolve) => setTimeout(resolve, 20));
  }
}"""
SEARCH = """async (word) => {
  const [field, started] = [document.querySelector("[name=q]"), performance.now()];
  field.value = word;
  field.dispatchEvent(new Event("input", { bubbles: true }));
  const texts = () => [...document.querySelectorAll("main .row .text")].slice(0, 5);
  while (!texts().every((text) => text.textContent.toLowerCase().includes(word))) {
    await new Promise(requestAnimationFrame);
  }
  return performance.now() - started;
}"""


def frame_times(page: Page) -> str:
    gaps = page.evaluate(SCROLL)
    return f"{median(gaps):.0f} a frame; 95th percentile {quantiles(gaps, n=20)[-1]:.0f}"


def measure(page: Page, link: str, count: int) -> list[tuple[str, str]]:
    page.add_init_script(NOTE_FIRST_ROWS)
    page.goto(link)
    openings = [page.evaluate(WAIT_FOR_FIRST_ROWS)]
    for _ in range(OPENINGS):
        page.reload()
        openings.append(page.evaluate(WAIT_FOR_FIRST_ROWS))
    rows = [
        ("Opening it, the first time", f"{openings[0]:.0f}"),
        ("Opening it again", f"{median(openings[1:]):.0f}"),
        ("Scrolling, while further rows arrive", frame_times(page)),
    ]
    page.evaluate(LOAD_ROWS, count)
    rows.append((f"Scrolling, with all {count:,} rows loaded", frame_times(page)))
    page.reload()
    page.evaluate(WAIT_FOR_FIRST_ROWS)
    return [*rows, ("From typing a word to its matches", f"{page.evaluate(SEARCH, 'sister'):.0f}")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memories", type=int, default=10_000)
    count = parser.parse_args().memories
    with tempfile.TemporaryDirectory() as store:
        memory = MemoryClient(store, settings=Settings(max_memory_items=0)).user("ada")
        memory.add_many(timing.notes(count), tags="sample")
        with (
            sync_playwright() as playwright,
            serving("--store-path", store, "--user", "ada", "--no-open", command="ui") as ui,
        ):
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            rows = measure(browser.new_page(), ui.link, count)
            print(f"{timing.machine()}, Chromium {browser.version}\n")
    timing.print_table((f"With {count:,} memories", "Milliseconds"), rows)


if __name__ == "__main__":
    main()
