"""Make docs/images/page.png again. It needs Chromium, and hg19's chr20 or more of that genome.

python workflows/pictures/page_picture.py hg19.fa
"""

import sys
import tempfile
from pathlib import Path

from selenium.webdriver.support.wait import WebDriverWait

import scanner

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "tests"))
from browsing import serving, start_chromium  # noqa: E402

REGION, FACTOR = "HNF4A+10kb", "HNF4A"
SCREEN = {"width": 1280, "height": 720, "deviceScaleFactor": 1.5, "mobile": False}
IS_DRAWN = """
const has = (selector) => !!document.querySelector(selector);
return has("#site a") && has(".factor[data-state]") && !has(".factor:not([data-state=drawn])")
    && !has("[data-state=loading], [aria-busy=true], #here-note .warning");
"""


def main(genome: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "atlas.zarr")
        peaks = scanner.scan(genome, tf="all", regions=REGION, store=path).peaks(FACTOR)
        best = peaks[peaks["logit"].argmax()]
        with serving(path) as address, start_chromium() as driver:
            wait = WebDriverWait(driver, 60)
            driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", SCREEN)
            driver.get(f"{address}#tf={FACTOR}&site={FACTOR}_{best['contig']}_{best['summit'] + 1}")
            wait.until(lambda _: driver.execute_script(IS_DRAWN))
            chips = "#families .chips > :first-child[aria-pressed=false]"
            for chip in driver.find_elements("css selector", chips)[:4]:
                chip.click()
            wait.until(lambda _: driver.execute_script(IS_DRAWN))
            driver.save_screenshot(ROOT / "docs/images/page.png")


if __name__ == "__main__":
    main(*sys.argv[1:])
