"""The page, in headless Chromium that can reach no other host."""

import contextlib
import gzip
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from browsing import serving, start_chromium
from helpers import CTCF_SITE, REFERENCE, fasta_text, planted
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

from scanner.models.model import Model

# For each column of pixels, the share of the row's height that is blue.
_BARS = """
const canvas = document.querySelector(".row.factor canvas");
const {width, height} = canvas;
const {data} = canvas.getContext("2d").getImageData(0, 0, width, height);
const bars = new Array(width).fill(0);
for (let i = 0; i < data.length; i += 4) {
    bars[(i / 4) % width] += (data[i + 2] > data[i] + 60) / height;
}
return bars;
"""
_IS_SETTLED = """
const isBusy = document.querySelector("[data-state=loading], [aria-busy=true]");
return !isBusy && !!document.querySelector("[data-state]");
"""
_AFTER_A_FRAME = "requestAnimationFrame(() => requestAnimationFrame(arguments[0]))"


@pytest.fixture(scope="module")
def chromium():
    with start_chromium() as driver:
        yield driver


class Page:
    def __init__(self, driver):
        self.driver = driver
        self.run = driver.execute_script

    def until(self, condition):
        return WebDriverWait(self.driver, 60, 0.05).until(lambda _: condition())

    def settle(self):
        self.driver.execute_async_script(_AFTER_A_FRAME)
        self.until(lambda: self.run(_IS_SETTLED))

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((it) => it.innerText)"
        return self.run(script, selector)

    def text(self, selector):
        return self.all(selector)[0].text

    @property
    def range(self):
        return self.run("return document.title").partition(" · ")[0]

    def search(self, text):
        self.run("document.getElementById('locus').value = ''")
        self.all("#locus")[0].send_keys(text, Keys.ENTER)

    def go(self, text):
        before = self.range
        self.search(text)
        self.until(lambda: self.range != before)
        self.settle()

    def shows(self, peak):
        contig, _, ends = self.range.replace(",", "").rpartition(":")
        first, last = map(int, ends.split("-"))
        is_whole = first <= peak["start"] + 1 and peak["end"] <= last < first + 200
        return contig == peak["contig"] and is_whole

    def resize(self, width, height):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        self.settle()

    def is_in_sight(self, selector):
        return self.run(
            "const it = document.querySelector(arguments[0]), box = it.getBoundingClientRect();"
            "return [[box.left + 3, box.top + 3], [box.right - 3, box.bottom - 3]]"
            ".every((corner) => it.contains(document.elementFromPoint(...corner)))",
            selector,
        )

    def click_track(self, share):
        canvas = self.all(".row.factor canvas")[0]
        x = round((share - 0.5) * canvas.size["width"])
        ActionChains(self.driver, 0).move_to_element_with_offset(canvas, x, 0).click().perform()


@pytest.fixture
def open_page(chromium):
    @contextlib.contextmanager
    def opened(store, *words):
        page = Page(chromium)
        with serving(store.path, *words) as address:
            chromium.get("about:blank")
            chromium.get_log("browser")
            chromium.get(address)
            page.resize(1280, 720)
            yield page
            # A request to another host would be refused by the page's policy, and logged.
            assert [it for it in chromium.get_log("browser") if it["level"] == "SEVERE"] == []

    return opened


def by_rank(store, tf=None):
    peaks = store.peaks(tf)
    return peaks[(-peaks["logit"]).argsort(kind="stable")]


def test_one_factor_from_its_best_site_to_a_stopped_server(scan, tmp_path, contigs, open_page):
    store = scan(regions="chr2").store
    peaks = by_rank(store)
    (genes := tmp_path / "genes.bed").write_text("chr2\t2000\t2200\tABC1\t0\t+\n")
    with open_page(store, "--genes", genes) as page:
        assert page.shows(peaks[0])
        dna = contigs["chr2"][peaks[0]["start"] : peaks[0]["end"]].upper()
        assert "".join(page.text("#site .dna").split()) == dna
        rows = page.all("#peaks tbody tr")
        assert len(rows) == len(peaks)
        rows[1].click()
        page.until(lambda: page.shows(peaks[1]))
        probability = f"{peaks[1]['probability']:.3f}"
        assert page.text("#site h2").endswith(probability) and rows[1].text.endswith(probability)
        page.resize(360, 640)
        assert page.is_in_sight("#site") and page.is_in_sight(".row.factor")

        page.go("chr2")
        for width in (360, 1280):  # what is drawn and what is clicked follow the window
            page.resize(width, 720)
            bars = page.run(_BARS)
            assert all(bars[len(bars) * summit // 2503] > 0.6 for summit in peaks["summit"])
            assert sorted(bars)[len(bars) // 2] < 0.1
        page.click_track(peaks[2]["summit"] / 2503)
        page.until(lambda: page.shows(peaks[2]))

        page.search("chr2:12x-400")
        page.until(lambda: page.text("#message").startswith("Cannot read"))
        assert page.shows(peaks[2])
        page.go("abc1")
        assert page.range == "chr2:304-2,503"
        page.go("chr10: 101 – 300")
        page.all("[role=tab]")[0].click()
        assert page.text("#here-note").startswith("This range was not scanned")
        assert REFERENCE.checksum[:12] in page.all("#about")[0].get_attribute("textContent")

    page.until(lambda: page.text("#stopped"))
    page.all("#zoom-out")[0].click()
    page.settle()
    assert page.all(".row.factor[data-state=failed]") and "Not loaded" in page.text("#here-note")


def test_many_factors_and_the_address(scan, tmp_path, open_page):
    options = {"model": None, "out": None, "store": tmp_path / "all.zarr", "threshold": 0.01}
    names = "CTCF,CTCFL,AR,ESR1,GATA1,MAX,RAD21,SMC3,SOX2,TP53,YY1,ZNF143,SPI1,REST,MAFK,USF1,JUN"
    store = scan(tf=names, network="atlas", regions="chr2", **options).store
    with open_page(store) as page:
        page.go("chr2")
        page.until(lambda: "Still reading" not in page.text("#here-note"))
        page.all("#hide-all")[0].click()
        best = by_rank(store, "CTCF")[0]["probability"]
        assert page.texts("#families h3")[0] == "CTCF"
        assert page.text("#families [data-factor]").startswith(f"CTCF {best:.3f}")

        page.all("#filter")[0].send_keys("p53", Keys.ENTER)
        assert page.texts(".factor .name") == ["TP53"] and len(page.all("#families button")) == 1
        page.all("#filter")[0].send_keys(Keys.ENTER, Keys.BACKSPACE * 3)

        # Slow answers add no track twice.
        page.driver.set_network_conditions(latency=200, throughput=10**8)
        page.run("document.querySelectorAll('#families .more').forEach((it) => it.click())")
        page.run(
            "for (const it of document.querySelectorAll('#families [data-factor]'))"
            "{ it.click(); it.click(); it.click(); }"
        )
        page.driver.delete_network_conditions()
        page.until(lambda: page.is_in_sight(".row.factor:last-child"))
        shown = page.texts(".factor .name")
        assert sorted(shown) == sorted(names.split(","))
        assert all(map(page.is_in_sight, ["header", ".row.ruler", ".row.bases"]))

        page.all(".factor:last-child .close")[0].click()
        page.all("#zoom-in")[0].click()
        zoomed = page.range
        page.driver.refresh()
        page.settle()
        assert (page.range, page.texts(".factor .name")) == (zoomed, shown[:-1])
        page.driver.back()
        page.until(lambda: page.range == "chr2:1-2,503")
        page.driver.back()
        page.until(lambda: page.texts(".factor .name") == shown)
    assert not [*tmp_path.rglob("*.b[wb]"), *tmp_path.glob("all.view/summaries")]


def test_the_browser_gets_the_address_from_a_private_file(scan, chromium, tmp_path):
    browser, words, page = tmp_path / "browser", tmp_path / "words", Page(chromium)
    browser.write_text(f'#!/bin/sh\necho "$@" > "{words}"\n')
    browser.chmod(0o700)
    with serving(scan(regions="gap").store.path, browser=browser) as address:
        target = page.until(lambda: words.exists() and words.read_text().strip())
        link = Path(unquote(urlsplit(target).path))
        assert urlsplit(address).path.strip("/") not in target
        assert link.stat().st_mode & 0o077 == 0
        chromium.get(target)
        page.until(lambda: chromium.current_url.startswith(f"{address}#at=gap:1-"))
        page.until(lambda: "has 0 peaks" in page.text("#best-note"))
    assert not link.exists()


def test_names_stay_text(scan, tmp_path, open_page):
    contig, name = 'a:1<u/class="injected">&#', '</script><u class="injected">'
    genome = tmp_path / "<u class=injected>.fa.gz"
    genome.write_bytes(gzip.compress(fasta_text({contig: planted(900, {450: CTCF_SITE})}).encode()))
    (bed := tmp_path / "<u class=injected>.bed").write_text(f"{contig}\t0\t900\t{name}\n")
    model = Model(REFERENCE.tensors, {"name": name, "threshold": 0.5})
    store = scan(genome=genome, model=model, assembly=name).store
    with open_page(store, "--tracks", bed, "--genes", bed) as page:
        page.driver.refresh()
        page.settle()
        assert page.shows(by_rank(store)[0]) and page.text("#site h2").startswith(name)
        assert page.texts("#tracks .name") == [bed.name, name]
        assert page.text("#peaks button").startswith(contig)
        for canvas in page.all(".genes canvas, .own canvas"):
            y = 8 - canvas.size["height"] // 2
            ActionChains(page.driver, 0).move_to_element_with_offset(canvas, 0, y).perform()
            assert page.text("#tip").startswith(name)
        page.search(f"{name}?")
        page.until(lambda: name in page.text("#message"))
        assert page.all(".injected") == []
        page.driver.get(page.all("#site a")[0].get_attribute("href"))
        page.until(lambda: "explained" in page.driver.current_url and page.all("svg"))
        assert name in page.text("h1") and page.all(".injected") == []
