"""What the page is told, against the store's own queries."""

import contextlib
import json
from concurrent.futures import wait

import numpy as np
import pytest
from helpers import CTCF_SITE, REFERENCE, planted, write_fasta
from reference import reverse_complement

import scanner
from scanner.genome.references import open_genome
from scanner.models.cutoffs import CutOff
from scanner.models.model import Model
from scanner.page.answers import Page
from scanner.view import profiles
from scanner.view.content import list_factors
from scanner.view.user_tracks import read_tracks


@pytest.fixture
def asker():
    def of(store, tracks=(), **cut_off):
        factors = list_factors(store, store.chosen(None), CutOff(**cut_off))
        genome = open_genome(store.header.genome.path)
        page = Page(store, genome, factors, None, read_tracks(tracks, genome.lengths))
        routes = stack.enter_context(contextlib.closing(page)).routes("", 1)
        wait(page.index.outlines)

        def ask(name, **question):
            reply = routes[name]({key: str(it) for key, it in question.items()})
            return json.loads(reply.text) if "json" in reply.type else reply.text

        return ask

    with contextlib.ExitStack() as stack:
        yield of


def test_a_column_is_the_maximum_of_its_bins_at_any_zoom(scan, asker, monkeypatch, contigs):
    monkeypatch.setattr(profiles, "_CELL", 4)
    monkeypatch.setattr(profiles, "_TILE", 32)
    store, rng = scan(bin=3, chunk=500).store, np.random.default_rng(0)
    ask = asker(store)
    for contig in ["chr2", "chr10"] * 30:
        start, end = sorted(rng.choice(len(contigs[contig]) + 1, 2, replace=False))
        columns = rng.choice([1, 5, 30, 900])
        profile = ask("factor", contig=contig, start=start, end=end, columns=columns)["profile"]
        bins = np.nan_to_num(1000 * store.track(contig), nan=-1).round()
        edges = (profile["start"] + profile["step"] * np.arange(len(profile["heights"]) + 1)) // 3
        assert 3 * edges[0] <= start and end <= 3 * edges[-1] and len(edges) <= 2 * columns + 3
        assert profile["heights"] == [
            bins[at : at + edges[1] - edges[0]].max() for at in edges[:-1]
        ]


def test_what_was_not_scanned_is_told_from_what_has_no_score(scan, asker):
    ask = asker(scan(regions=["chr2:1001-1800", "chr2:2001-2200"]).store)
    whole = {"contig": "chr2", "end": 2503, "columns": 2503}
    answer = ask("factor", **whole)
    assert answer["unscanned"] == [[0, 1000], [1800, 2000], [2200, 2503]]
    assert answer["unscored"][0] == [1250, 1580]  # the Ns, and half a window on each side
    assert ask("here", **whole)["unscanned"] == 1503
    assert ask("here", contig="chr2", start=1000, end=1800)["unscanned"] == 0
    elsewhere = ask("here", contig="chr10", end=650)
    assert elsewhere["unscanned"] == 650 and elsewhere["nearest_scanned"]["start"] == 1000


def test_without_a_track_the_genome_tells_the_gaps(scan, asker, monkeypatch, contigs):
    monkeypatch.setattr(profiles, "_STRETCH", 97)
    ask = asker(scan(regions=["chr2:1001-1400", "chr2:1451-2200"], track=False).store)
    answer = ask("factor", contig="chr2", start=1310, end=2503, columns=2503)
    scanned = [*range(1310, 1400), *range(1450, 2200)]
    unknown = [at for at in scanned if contigs["chr2"][at].upper() not in "ACGT"]
    assert [at for gap in answer["unscored"] for at in range(*gap)] == unknown
    assert answer["unscored"][:2] == [[1310, 1400], [1450, 1530]]
    assert ask("factor", contig="chr10", end=650)["unscored"] == []
    here = ask("here", contig="chr2", start=1350, end=1500)
    assert (here["unscanned"], here["n_bases"]) == (50, 100)


def test_the_factors_here_are_those_with_a_peak_in_the_range(scan, asker, tmp_path):
    def model(name, bias):
        tensors = REFERENCE.tensors | {"output.2.bias": REFERENCE.tensors["output.2.bias"] + bias}
        return Model(tensors, {"name": name, "threshold": 0.5})

    models = [model("weak", -1), model("strong", 2), model("none", -30)]
    store = scan(model=models, out=None, store=tmp_path / "s.zarr").store
    ask, peaks = asker(store), store.peak_frame().query("chrom == 'chr2'")
    assert set(peaks["factor"]) == {"weak", "strong"}
    for start, end in [(0, 2503), *((it, it + 1) for it in {*peaks["end"], *peaks["end"] - 1})]:
        inside = peaks[(peaks["start"] < end) & (peaks["end"] > start)]
        best = inside.groupby("factor")["probability"].agg(["max", "size"])
        expected = [
            (name, round(p, 3), n) for name, p, n in best.sort_values("max")[::-1].itertuples()
        ]
        listed = ask("here", contig="chr2", start=start, end=end)["factors"]
        assert [
            (store.factors[it["factor"]], it["probability"], it["sites"]) for it in listed
        ] == expected


@pytest.mark.parametrize("source", ["dssca", "atlas", "matrix"])
def test_a_site_has_its_motif_on_either_strand_and_an_explanation(scan, asker, tmp_path, source):
    bases = planted(1500, {500: CTCF_SITE, 1000: reverse_complement(CTCF_SITE)})
    chosen = {"tf": "CTCF", "network": source, "model": None}
    if source == "matrix":
        chosen = {"model": scanner.load_motif("MA0139.1")}
    result = scan(genome=write_fasta(tmp_path / "g.fa", {"a": bases}), **chosen)
    ask = asker(result.store)
    best = sorted(ask("best")["peaks"][:2], key=lambda it: it["start"])
    first, second = (ask("find", text=peak["name"])["site"] for peak in best)
    assert first["name"] in result.peaks.read_text() and first["next"] and second["previous"]
    assert first["bases"] == bases[first["start"] : first["end"]]
    words = [bases[it["motif"]["start"] : it["motif"]["end"]] for it in (first, second)]
    assert words[0] == reverse_complement(words[1]) and CTCF_SITE[5:-5] in words[0]
    assert [it["motif"]["is_reversed"] for it in (first, second)] == [
        it["strand"] < 0 for it in best
    ]
    assert first["logo"] != second["logo"]
    assert f">{second['summit'] + 1:,}<" in ask("explained", site=second["name"])


def test_indirect_peaks_are_shown_only_when_asked_for_and_as_such(scan, asker):
    motif = {"log_odds": [[2.0, -9, -9, -9]] * 30, "min_bits": 50.0}
    card = {"name": "ref", "threshold": 0.5, "motif": motif, "own_sites": {"min_bits": 50.0}}
    store = scan(model=Model(REFERENCE.tensors, card)).store
    without, having = asker(store), asker(store, indirect=True)
    peak = having("best")["peaks"][0]
    assert peak["indirect"] and peak["name"].endswith("_indirect") and not without("best")["count"]
    assert having("here", contig="chr2", end=2503)["factors"][0]["indirect"]
    assert having("find", text=peak["name"])["site"]["motif"] is None
    assert "--indirect may show it" in without("find", text=peak["name"])["note"]


def test_the_users_tracks_with_their_gaps_and_in_a_crowd(scan, asker, monkeypatch):
    result = scan()
    ask, whole = asker(result.store, [result.track, result.peaks]), {"contig": "chr2", "end": 2503}
    values = np.array(ask("track", **whole, columns=2503)["values"], float)
    np.testing.assert_allclose(values[::10], result.store.track("chr2"), atol=1e-6)
    peaks = ask("track", track=1, **whole)["intervals"]
    assert [it["name"] for it in peaks] == [
        it["name"] for it in ask("factor", **whole, columns=99)["peaks"]
    ]
    monkeypatch.setattr("scanner.page.answers._MAX_INTERVALS", 1)
    stretches = ask("track", track=1, **whole, columns=2503)["stretches"]
    assert stretches == [[it["start"], it["end"]] for it in peaks]


def test_a_damaged_factor_is_named_and_not_taken_for_one_without_peaks(scan, asker):
    store = scan().store
    next(store.path.glob("scans/*/peaks/0/logit/c.0")).unlink()
    ask = asker(store)
    assert "has lost data" in ask("here", contig="chr2", end=2503)["faults"]["0"]
    assert "has lost data" in ask("factor", contig="chr2", end=2503)["fault"]
