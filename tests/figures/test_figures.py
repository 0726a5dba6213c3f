import re
import xml.etree.ElementTree as ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pyBigWig
import pytest
from helpers import CTCF_SITE, REFERENCE, planted, write_fasta
from reference import reverse_complement

import scanner
from scanner.core.bases import encode
from scanner.figures import plotting
from scanner.figures.changed_sites import ChangedSite, aligned
from scanner.models.model import Motif
from scanner.store import peak_tables

HOSTILE = r"$\bad{$ <b>&"
WEAKER = CTCF_SITE[:-2] + "GG"
SITES = {1000: CTCF_SITE, 2000: reverse_complement(CTCF_SITE), 6500: WEAKER, 7000: CTCF_SITE}


def matrix(name, word):
    return scanner.matrix_model(name, 2.0 * np.eye(4)[encode(word)] - 1.5)


def motif_of(word, min_bits):
    return Motif(np.where(np.eye(4)[encode(word)], 1.5, -2.0), min_bits)


def texts(path):
    return [it.text for it in ElementTree.parse(path).findall(".//{*}text")]


def labels(figure):
    return [it.get_text() for it in figure.findobj(matplotlib.text.Text) if it.get_text()]


def marks(figure):
    """The summits, by marker and by whether it is hollow."""
    lines = [line for axes in figure.axes for line in axes.lines if line.get_marker() in [*"<>D"]]
    return {(it.get_marker(), it.get_mfc() == "white"): it.get_xdata().tolist() for it in lines}


def hatched(figure):
    areas = [it for axes in figure.axes for it in axes.collections if it.get_hatch()]
    return [tuple(it.get_extents().intervalx) for area in areas for it in area.get_paths()]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The weaker site is an indirect peak."""
    folder = tmp_path_factory.mktemp("figures")
    bases = planted(12_000, SITES)
    genome = write_fasta(folder / "g.fa", {"c": bases[:8000] + "N" * 500 + bases[8500:]})
    motif = motif_of(CTCF_SITE, 10).as_card()
    model = REFERENCE.with_card(name=HOSTILE, motif=motif, own_sites={"min_bits": 25})
    options = {"model": model, "regions": ["c:1-3000", "c:6001-9000"], "workers": 1, "quiet": True}
    scanner.scan(genome, store=folder / "s.zarr", **options)
    scanner.scan(genome, store=folder / "bare.zarr", track=False, **options)
    (folder / "genes.bed").write_text("c\t2500\t4000\tGENE$1$\t0\t+\nc\t2600\t2700\tinner\t0\t-\n")
    (folder / "$mine$.bed").write_text("c\t900\t1100\n")
    with pyBigWig.open(str(folder / "chip.bw"), "w") as file:
        file.addHeader([("c", 12_000)])
        file.addEntries(["c", "c"], [100, 5000], ends=[900, 5001], values=[-2.0, 37.2])
    return folder


def test_the_figure_holds_the_stores_track_and_peaks(folder, monkeypatch):
    monkeypatch.setattr(plotting, "COLUMNS", 300)
    store, figure = scanner.open_store(folder / "s.zarr"), scanner.plot(folder / "s.zarr", "c")
    ((values, edges, _),) = (it.get_data() for axes in figure.axes for it in axes.patches)
    assert edges.tolist() == list(range(0, 12_001, 40))
    highest = pd.DataFrame(store.track("c").reshape(-1, 4)).max(axis=1).to_numpy()
    assert values == pytest.approx(highest, nan_ok=True)
    own = {(">", False): [1000.5, 7000.5], ("<", False): [2000.5]}
    assert marks(figure) == own and any("own sites" in it for it in labels(figure))
    assert marks(scanner.plot(store.path, "c", indirect=True)) == own | {(">", True): [6500.5]}
    gaps = [(0, 50), (3000, 6000), (7950, 8550), (9000, 12_000)]
    assert np.array(hatched(figure)) == pytest.approx(np.array(gaps), abs=40)


def test_a_ranges_peaks_are_found_among_many_blocks(scan, monkeypatch, tmp_path):
    monkeypatch.setattr(peak_tables, "_BLOCK_ROWS", 4)
    models = [matrix("a", "ACGT"), matrix("none", "CG" * 12), matrix("b", "TTAA")]
    for result in scan(model=models, out=None, store=tmp_path / "s.zarr").store.results.values():
        every = result.peaks(0, indirect=True)
        for contig, start, end in (0, 0, 650), (1, 0, 1), (1, 700, 2100), (1, 2400, 2503):
            near = (every["contig"] == contig) & (every["start"] < end) & (every["end"] > start)
            assert result.peaks_within(contig, start, end).tolist() == every[near].tolist()
    assert len(every) > 12


def test_without_a_track_unscanned_sequence_and_gaps_are_still_hatched(folder):
    figure = scanner.plot(folder / "bare.zarr", "c:1-7,500")
    assert hatched(figure) == [(3000, 6000)] and marks(figure)[">", False] == [1000.5, 7000.5]
    assert hatched(scanner.plot(folder / "bare.zarr", "c:7001-9500")) == [
        (8000, 8500),
        (9000, 9500),
    ]
    assert "not scanned, or a gap" not in labels(scanner.plot(folder / "s.zarr", "c:1001"))


def test_every_name_is_editable_text_whatever_the_users_settings(command, folder, tmp_path):
    words = ["plot", folder / "s.zarr", "--regions", "gene$1$", "--genes", folder / "genes.bed"]
    words += ["--tracks", folder / "chip.bw", folder / "$mine$.bed", "--out"]
    with matplotlib.rc_context({"text.usetex": True, "svg.fonttype": "path"}):
        assert [command(*words, f"x.{it}").status for it in ("svg", "pdf")] == [0, 0]
    found = texts(tmp_path / "x.svg")
    assert {HOSTILE, "GENE$1$", "inner", "$mine$", "chip", "38", "−2"} <= set(found)
    assert found.count("GENE$1$   c:501–6,000") == 1
    pdf = (tmp_path / "x.pdf").read_bytes()
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf and b"/MediaBox [ 0 0 510.2" in pdf


def test_a_pdf_has_a_page_for_each_locus(folder, tmp_path):
    path = scanner.plot(folder / "s.zarr", ["c:1001", "c:7001"], out=tmp_path / "x.PDF")
    assert len(re.findall(rb"/Type /Page\b", path.read_bytes())) == 2


def test_of_many_factors_the_best_of_each_family_with_a_peak_is_drawn(tmp_path, monkeypatch):
    monkeypatch.setattr(plotting, "CHOSEN", 3)
    words = {"JUN": "ATGACTCATCGC", "FOS": "ATGACTCATCG", "GATA1": "CAGATAAGGCCT", "far": "CG" * 6}
    sites = {300: words["JUN"], 500: words["GATA1"], 1500: words["far"]}
    genome = write_fasta(tmp_path / "g.fa", {"c": planted(2000, sites)})
    models = [matrix(*it) for it in words.items()]
    store = scanner.scan(genome, model=models, store=tmp_path / "s.zarr", p_value=1e-6, workers=1)
    shown = labels(scanner.plot(store.path, "c:1-1000"))
    assert len({"JUN", "FOS"} & set(shown)) == 1 and "GATA1" in shown and "far" not in shown
    assert any("a peak here: 3 of 4" in it for it in shown)
    assert any("None of 4 factors" in it for it in labels(scanner.plot(store.path, "c:900-1100")))
    assert set(words) <= set(labels(scanner.plot(store.path, "c:1-1000", tf=list(words))))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--regions c:4001-5000 --out x.png", "no base of c:4001-5000 was scanned"),
        ("--regions c:1001 c:7001 --out x.png", "2 loci"),
        ("--regions c --out x.jpg", "must end in .png"),
        ("--regions c --out old.png", "exists"),
        ("--regions c --out x.png --tracks none.bw", "no such track file"),
    ],
)
def test_refusals_write_nothing(command, folder, tmp_path, words, message):
    (tmp_path / "old.png").write_text("mine")
    result = command("plot", folder / "s.zarr", *words.split())
    assert result.status and message in result.err
    assert [(it.name, it.read_text()) for it in tmp_path.iterdir()] == [("old.png", "mine")]


@pytest.mark.parametrize(
    ("ref", "alt", "is_reversed", "expected"),
    [
        ("T", "C", False, ["aaaGATAAGCccc", "aaaGACAAGCccc"]),
        ("T", "C", True, ["aaaGATAAGCccc", "aaaGACAAGCccc"]),
        ("T", "TGG", False, ["aaaGAT––AAGCccc", "aaaGATggAAGCccc"]),
        ("T", "GGT", True, ["aaaGA––TAAGCccc", "aaaGAggTAAGCccc"]),
        ("T" + "G" * 300, "T", False, ["aaaGATggg…gggAAGCccc", "aaaGAT–––…–––AAGCccc"]),
    ],
)
def test_alleles_are_lined_up_under_the_motif(ref, alt, is_reversed, expected):
    """Capitals stand under the motif."""
    turn = reverse_complement if is_reversed else str
    alleles = tuple(encode(turn("A" * 10 + f"GA{it}AAGC" + "C" * 8)) for it in (ref, alt))
    site = ChangedSite(*[""] * 6, (0, 0), alleles, 12, motif_of("GATAAGC", 5))
    columns, is_turned = aligned(site)
    rows = ["".join(it[n] if it.in_motif else it[n].lower() for it in columns) for n in (0, 1)]
    assert (rows, is_turned) == (expected, is_reversed)


def test_the_picture_of_variants_has_the_surest_first(command, folder, tmp_path):
    changes = [(4000, "quiet"), (1001, "$b$"), (7002, "$c$")]
    bases = planted(12_000, SITES)
    lines = [f"c\t{at}\t{name}\t{bases[at - 1]}\tT\n" for at, name in changes]
    (tmp_path / "x.vcf").write_text("".join(lines))
    options = {"model": REFERENCE.with_card(name=HOSTILE), "best": True, "quiet": True}
    plot = tmp_path / "x.svg"
    table = scanner.score_variants(folder / "g.fa", tmp_path / "x.vcf", plot=plot, **options)
    table, found = table.dropna().sort_values("confidence", ascending=False), texts(plot)
    assert [it for it in found if it in set(table.id)] == table.id.tolist()
    assert found.count(f"{HOSTILE}: lost") == (table.call == "lost").sum() > 0
    words = "--genome", folder / "g.fa", "--vcf", "x.vcf", "--tf", "CTCF", "--plot", "y.png"
    assert "add --best" in command("variants", *words).err
    assert "another output" in command("variants", *words, "--best", "--out", "y.png").err


def test_the_picture_of_enrichment_has_the_tables_rows(tmp_path):
    starts = np.arange(200, 24_000, 300)
    bases = planted(25_000, dict.fromkeys(starts[:30] + 50, "CAGATAAGGC"))
    genome = write_fasta(tmp_path / "g.fa", {"c": bases})
    spans = pd.DataFrame({"chrom": "c", "start": starts, "end": starts + 100})
    models, plot = [matrix(HOSTILE, "TTGCGCAA"), matrix("GATA1", "AGATAAGG")], tmp_path / "x.svg"
    options = {"background": spans[30:], "genome": genome, "model": models, "plot": plot}
    table, found = scanner.enrich(spans[:30], **options), texts(plot)
    assert [it for it in found if it in set(table.family)] == ["GATA", HOSTILE]
    assert {f"{it:.1f}" for it in table.fold} <= set(found)
    assert "1 of 2 families enriched in 30 regions, against 50 of the background" in found
