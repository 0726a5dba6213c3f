"""The page, in headless Chromium that can reach no other host."""

import contextlib
import gzip
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from browsing import serving, start_chromium
from helpers import CTCF_SITE, REFERENCE, SLICE, fasta_text, planted, real_sequence, write_fasta
from selenium.webdriver import ActionChains
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from scanner.models.model import Model

# For each column of pixels in view, the share of the track's height that is drawn.
_BARS = """
const [track] = genomeBrowser.findTracks("url", arguments[0]);
const viewport = track.trackView.viewports[0].$viewport[0];
const canvas = viewport.querySelector("canvas");
if (!canvas?.width) return [0];
const left = Math.round(viewport.getBoundingClientRect().x - canvas.getBoundingClientRect().x);
const {data, width, height} = canvas.getContext("2d").getImageData(
    left, 0, viewport.clientWidth, viewport.clientHeight);
const bars = new Array(width).fill(0);
for (let i = 0; i < data.length; i += 4) {
    if (data[i + 3] && Math.min(...data.slice(i, i + 3)) < 200) bars[(i / 4) % width] += 1 / height;
}
return bars;
"""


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

    def all(self, selector):
        return self.driver.find_elements("css selector", selector)

    def in_igv(self, selector):
        return self.all("#browser")[0].shadow_root.find_elements("css selector", selector)

    def bars(self, url):
        return self.run(_BARS, url)

    def shows(self, peak):
        contig, start, end = self.run(
            "const [frame] = genomeBrowser.referenceFrameList;"
            "return [frame.chr, frame.start, frame.end]"
        )
        return contig == peak["contig"] and start <= peak["summit"] < end < start + 1000


@pytest.fixture
def open_page(chromium):
    @contextlib.contextmanager
    def opened(store):
        page = Page(chromium)
        with serving(store.path) as address:
            chromium.get(address)
            page.until(
                lambda: page.run("return !!window.genomeBrowser") or page.all("#fault")[0].text
            )
            assert page.all("#fault")[0].text == ""
            yield page
            # A request to another host would be refused by the page's policy, and logged.
            assert [it for it in chromium.get_log("browser") if it["level"] == "SEVERE"] == []
            chromium.get("about:blank")

    return opened


def by_rank(store, tf=None):
    peaks = store.peaks(tf)
    return peaks[(-peaks["logit"]).argsort(kind="stable")]


def test_the_track_draws_and_a_click_on_a_peak_moves_the_view(scan, open_page):
    store = scan(genome=SLICE).store
    peaks = by_rank(store)
    with open_page(store) as page:
        assert page.shows(peaks[0])
        page.until(lambda: max(page.bars("hub/ref.bw")) > 0.9)
        bars = page.bars("hub/ref.bw")
        assert bars[len(bars) // 2] > 0.9 and sorted(bars)[len(bars) // 2] < 0.2
        page.until(lambda: page.bars("hub/ref.bb")[len(bars) // 2] > 0.1)
        start = int(peaks[0]["summit"])
        bases = page.run(
            f"return genomeBrowser.genome.getSequence('chr20_slice', {start}, {start + 30})"
        )
        assert bases == real_sequence()[start : start + 30].upper()

        rows = page.all("#peaks tbody tr")
        assert len(rows) == min(len(peaks), 100)
        assert rows[3].text.startswith(f"chr20_slice:{peaks[3]['summit'] + 1:,} ")
        assert not page.shows(peaks[3])
        rows[3].click()
        page.until(lambda: page.shows(peaks[3]))

        page.run("return genomeBrowser.search('chr20_slice:1-1,000,000')")
        page.until(lambda: sum(bar > 0.8 for bar in page.bars("hub/ref.bw")) > 5)
        assert sorted(page.bars("hub/ref.bw"))[len(bars) // 2] < 0.2

        (density,) = page.all("#density canvas")
        assert density.get_attribute("title") == f"{len(peaks)} peaks on chr20_slice"
        density.click()
        middle = len(real_sequence()) / 2
        page.until(
            lambda: (
                abs(page.run("return genomeBrowser.referenceFrameList[0].start") - middle) < 30_000
            )
        )
        assert REFERENCE.checksum[:12] in page.all("#record")[0].text


def test_the_browser_gets_the_address_from_a_private_file(scan, chromium, tmp_path):
    browser, words, page = tmp_path / "browser", tmp_path / "words", Page(chromium)
    browser.write_text(f'#!/bin/sh\necho "$@" > "{words}"\n')
    browser.chmod(0o700)
    with serving(scan().store.path, browser) as address:
        target = page.until(lambda: words.exists() and words.read_text().strip())
        link = Path(unquote(urlsplit(target).path))
        assert urlsplit(address).path.strip("/") not in target
        assert link.stat().st_mode & 0o077 == 0
        chromium.get(target)
        page.until(lambda: page.run("return !!window.genomeBrowser"))
        assert chromium.current_url == address
        chromium.get("about:blank")
    assert not link.exists()


def test_sixty_factors_start_with_the_best_and_each_can_be_chosen(scan, tmp_path, open_page):
    def model(number):
        bias = REFERENCE.tensors["output.2.bias"] + (number == 41)
        card = {"name": f"TF{number}", "threshold": 0.5}
        return Model({**REFERENCE.tensors, "output.2.bias": bias}, card)

    store = scan(model=map(model, range(60)), out=None, store=tmp_path / "all.zarr").store
    with open_page(store) as page:
        assert page.shows(by_rank(store, "TF41")[0])
        assert page.all("#peak-note")[0].text.startswith("TF41 has")
        assert page.run("return genomeBrowser.findTracks('type', 'wig').length") == 4
        Select(page.all("#factor")[0]).select_by_visible_text("TF59")
        page.until(lambda: page.run("return genomeBrowser.findTracks('url', 'hub/TF59.bw').length"))
        page.until(lambda: max(page.bars("hub/TF59.bw")) > 0.9)
        assert page.all("#peak-note")[0].text.startswith("TF59 has 6 ")
        names = page.run("return genomeBrowser.tracks.map((track) => track.name)")
        assert names[-4:] == ["TF2", "TF2 peaks", "TF59", "TF59 peaks"]


def test_a_factor_of_the_atlas_is_written_when_it_is_chosen(scan, tmp_path, open_page):
    names = "CTCF,AR,ESR1,GATA1,MAX,RAD21,SOX2,TP53"
    options = {"model": None, "out": None, "store": tmp_path / "all.zarr"}
    store = scan(tf=names, network="atlas", **options).store

    def written():
        return {path.stem for path in tmp_path.rglob("*.bw")}

    with open_page(store) as page:
        page.until(lambda: max(page.bars("hub/CTCF.bw")) > 0.3)
        assert written() == {"CTCF"}
        Select(page.all("#factor")[0]).select_by_visible_text("RAD21")
        page.until(
            lambda: page.run("return genomeBrowser.findTracks('url', 'hub/RAD21.bw').length")
        )
        page.until(lambda: max(page.bars("hub/RAD21.bw")) > 0.1)
        assert written() == {"CTCF", "RAD21"}


def test_names_stay_text(scan, tmp_path, open_page):
    contig, name = 'a:1<u/class="injected">', '</script><u class="injected">'
    genome = tmp_path / "<u class=injected>.fa.gz"
    genome.write_bytes(gzip.compress(fasta_text({contig: planted(900, {450: CTCF_SITE})}).encode()))
    store = scan(
        genome=genome,
        model=Model(REFERENCE.tensors, {"name": name, "threshold": 0.5}),
        assembly=name,
    ).store
    with open_page(store) as page:
        assert page.shows(by_rank(store)[0])
        assert [label.text for label in page.in_igv(".igv-track-label")][-2:] == [
            name,
            f"{name} peaks",
        ]
        assert page.all("#peaks button")[0].text.startswith(contig)

        def click_peak():
            viewport = page.in_igv(".igv-column .igv-viewport")[-1]
            ActionChains(page.driver).move_to_element_with_offset(viewport, 0, -5).click().pause(
                0.7
            ).perform()
            return any(contig in it.text for it in page.in_igv(".igv-ui-popover"))

        page.until(click_peak)
        assert page.all(".injected") == page.in_igv(".injected") == []


def test_a_draft_genome_whose_contig_names_fill_a_megabyte(scan, tmp_path, open_page):
    contigs = {f"{number:0200}": "ACGT" for number in range(6000)}
    contigs["last"] = planted(900, {450: CTCF_SITE})
    with open_page(scan(genome=write_fasta(tmp_path / "draft.fa", contigs)).store) as page:
        page.until(lambda: max(page.bars("hub/ref.bw")) > 0.9 and max(page.bars("hub/ref.bb")))


def test_a_genome_with_no_value_and_no_peak(scan, open_page):
    with open_page(scan(regions="gap").store) as page:
        assert "has 0 " in page.all("#peak-note")[0].text
        assert page.run("return genomeBrowser.referenceFrameList[0].chr") == "gap"
