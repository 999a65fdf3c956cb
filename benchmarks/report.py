"""The report's time, size and frame rate, as rows for docs/benchmarks.md.

    TORCHWHY_CORPUS=... python benchmarks/report.py [--runs N]

Needs Chromium on PATH, and 2 GB of disk for the large trace.
"""

import argparse
import os
import re
import shutil
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import inputs
from playwright.sync_api import sync_playwright
from speed import TORCHWHY, heading, measure, row, side_by_side

REFERENCE = "tracelens/xdit_sd3.5"
LARGE_TIMES = 33
FRAMES = 120

# One trackpad swipe in each frame, back and forth. Reading a pixel makes the browser finish the drawing.
PAN = """async (frames) => {
  const canvas = document.querySelector("#timeline canvas");
  const start = performance.now();
  for (let frame = 0; frame < frames; frame++) {
    canvas.dispatchEvent(new WheelEvent("wheel", { deltaX: frame % 40 < 20 ? 7 : -7, cancelable: true }));
    await new Promise(requestAnimationFrame);
    canvas.getContext("2d").getImageData(0, 0, 1, 1);
  }
  return (1000 * frames) / (performance.now() - start);
}"""


def lowest_frame_rate(path):
    """Over five levels of zoom, with every lane open, in a full-HD window."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1920, "height": 1080})
        page.goto(path.absolute().as_uri())
        page.wait_for_selector("body[data-ready]")
        page.evaluate("document.querySelectorAll('#timeline [aria-expanded]').forEach((lane) => lane.click())")
        page.evaluate("document.querySelector('#timeline').scrollIntoView()")
        rates = []
        for presses in (1, 4, 5, 5, 10):
            for _ in range(presses):
                page.keyboard.press("w")
            rates.append(page.evaluate(PAN, FRAMES))
        return min(rates)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--times", type=int, default=LARGE_TIMES, help="how often the large trace repeats the other")
    options = parser.parse_args()
    if not (corpus := os.environ.get("TORCHWHY_CORPUS")):
        return print("The report's benchmark needs TORCHWHY_CORPUS.")

    heading("Trace", "MB", "`explain`", "`report`", "Ratio", "Page, MB", "Frames a second", "In full")
    for times in (1, options.times):
        with ProcessPoolExecutor(1) as pool:
            trace = pool.submit(inputs.repeated, Path(corpus, f"{REFERENCE}.json.gz"), times).result()
        page = inputs.WORK / f"report-x{times}.html"
        commands = [TORCHWHY, "explain", trace], [TORCHWHY, "report", trace, "-o", page]
        (base, _), (took, _) = side_by_side(options.runs, *commands) if times == 1 else map(measure, commands)
        in_full = re.search(r"shown in full \((.*?)\)", page.read_text(encoding="utf-8"))
        row(
            f"`{REFERENCE}`" + f" x{times}" * (times > 1),
            f"{trace.stat().st_size / 1e6:,.0f}",
            f"{base:.2f} s",
            f"{took:.2f} s",
            f"**{took / base:.2f}**",
            f"{page.stat().st_size / 1e6:.1f}",
            f"{lowest_frame_rate(page):.0f}",
            in_full[1] if in_full else "all",
        )


if __name__ == "__main__":
    main()
