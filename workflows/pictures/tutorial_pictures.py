"""Run the tutorial, and make its pictures in docs/images again. It needs Chromium.

python workflows/pictures/tutorial_pictures.py

They are the only pictures of the manual that show the shipped weights.
"""

import contextlib
import sys
import tempfile
from pathlib import Path

from PIL import Image
from scanner.cli.main import main as run_command
from selenium.webdriver.remote.webdriver import WebDriver
from selenium.webdriver.support.wait import WebDriverWait

import scanner

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "tests"))
from browsing import serving, start_chromium  # noqa: E402
from tutorial_steps import prepare  # noqa: E402

PICTURES = ["cd40.png", "page.png", "families.png", "best.png", "site.png"]
WIDTH = 1400
FACTOR = "SPI1"
SCREEN = {"width": 1280, "height": 720, "deviceScaleFactor": 1.5, "mobile": False}
IS_DRAWN = """
const has = (selector) => !!document.querySelector(selector);
return has("#site a") && has(".factor[data-state]") && !has(".factor:not([data-state=drawn])")
    && !has("[data-state=loading], [aria-busy=true], #here-note .warning");
"""


def photograph_site(driver: WebDriver) -> None:
    driver.set_window_size(1280, 1400)  # the picture ends where the window does
    driver.get(Path("site.html").resolve().as_uri())
    driver.find_element("css selector", "article").screenshot("site.png")


def photograph_page(driver: WebDriver) -> None:
    peaks = scanner.open_store("all.zarr").peaks(FACTOR)
    best = peaks[peaks["logit"].argmax()]
    with serving("all.zarr", "--tracks", "atac.bed") as address:
        wait = WebDriverWait(driver, 60)
        driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", SCREEN)
        driver.get(f"{address}#tf={FACTOR}&site={FACTOR}_{best['contig']}_{best['summit'] + 1}")
        wait.until(lambda _: driver.execute_script(IS_DRAWN))
        chips = "#families .chips > :first-child[aria-pressed=false]"
        for chip in driver.find_elements("css selector", chips)[:3]:
            chip.click()
        wait.until(lambda _: driver.execute_script(IS_DRAWN))
        driver.save_screenshot("page.png")


def keep_small(name: str) -> None:
    picture = Image.open(name).convert("RGB")
    picture.thumbnail((WIDTH, picture.height), Image.Resampling.LANCZOS)
    picture.quantize(256, dither=Image.Dither.NONE).save(ROOT / "docs/images" / name, optimize=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for words in prepare(folder):
            if status := run_command(words):
                sys.exit(status)
        with start_chromium() as driver:
            photograph_site(driver)
            photograph_page(driver)
        for name in PICTURES:
            keep_small(name)


if __name__ == "__main__":
    main()
