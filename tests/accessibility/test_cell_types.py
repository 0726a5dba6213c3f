"""Scans with `--accessibility`."""

import json
from dataclasses import replace

import numpy as np
import pytest
import reference
from helpers import CTCF_SITE, REFERENCE, REFERENCE_FILE, read_rows, read_track, snapshot

import scanner
from scanner.accessibility import cell_types
from scanner.accessibility.cell_types import joint_terms
from scanner.accessibility.open_site_files import read_open_sites
from scanner.accessibility.states import Openness
from scanner.genome.regions import places
from scanner.models.catalog import shipped_models
from scanner.models.weight_matrix import matrix_model

OPEN = "chr2\t325\t475\t.\t0\t.\t50\t-1\t-1\t-1\nchr10\t100\t500\t.\t0\t.\t9\t-1\t-1\t120\n"
MATRIX = matrix_model("ctcf", np.where(np.c_[list(CTCF_SITE)] == list("ACGT"), 1.2, -2))


@pytest.fixture
def dnase(tmp_path):
    (path := tmp_path / "dnase.narrowPeak").write_text(OPEN)
    return path


def files(result):
    return result.track.read_bytes(), result.peaks.read_bytes()


def test_the_track_is_the_regression_on_the_float64_network(scan, dnase, contigs):
    result = scan(accessibility=dnase, bin=1)
    lengths = {name: len(bases) for name, bases in contigs.items()}
    openness, fit = Openness(read_open_sites(dnase, lengths)), result.store.result().model.card
    for number, name in enumerate(["chr10", "chr2"]):
        sequence = reference.track(REFERENCE.tensors, contigs[name])
        states = openness.states(places(number, np.array([[0, 3000]]))).repeat(10)[: len(sequence)]
        logits = np.log(sequence / (1 - sequence))
        terms = joint_terms(fit["cell_type"]["chromatin"], states, logits)
        expected = 1 / (1 + np.exp(-terms @ fit["cell_type"]["joint"]))
        np.testing.assert_allclose(read_track(result.track, name), expected, atol=0.0015)


@pytest.mark.parametrize("model", [REFERENCE, "CTCF", MATRIX], ids=["own", "shipped", "matrix"])
def test_an_open_site_outscores_the_same_site_closed(scan, dnase, model):
    model = scanner.load_model(model) if isinstance(model, str) else model
    result = scan(model=model, accessibility=dnase, threshold=0.01)
    peaks = result.store.peaks(threshold=0.01)
    by_summit = {it.summit: it for it in peaks[peaks.contig == "chr2"]}
    is_open, closed = (min(by_summit, key=lambda it: abs(it - at)) for at in (400, 2100))
    assert abs(is_open - 400) <= 12 and abs(closed - 2100) <= 12
    assert by_summit[is_open].probability > 0.5
    assert by_summit[is_open].logit > by_summit[closed].logit + 1
    assert len(read_rows(result.peaks)) == len(peaks)


@pytest.mark.parametrize("model", [REFERENCE, MATRIX], ids=["network", "matrix"])
def test_chunks_and_regions_change_nothing(scan, dnase, model):
    options = {"model": model, "accessibility": dnase, "threshold": 0.01, "bin": 7}
    whole = scan("whole", **options)
    assert files(scan("cut", chunk=130, **options)) == files(whole)
    part = scan("part", regions="chr2:501-1100", **options)
    inside = [read_track(it.track, "chr2")[500:1100] for it in (part, whole)]
    np.testing.assert_array_equal(*inside)


@pytest.mark.parametrize("device", ["simulated", "card"], indirect=True)
def test_a_card_agrees_with_the_cpu(scan, dnase, device):
    options = {"accessibility": dnase, "regions": "chr2:1-700"}
    card, cpu = scan("card", device="cuda", **options), scan("cpu", device="cpu", **options)
    assert card.store.scans[0].record.device.startswith("cuda")
    np.testing.assert_allclose(card.store.track("chr2"), cpu.store.track("chr2"), atol=0.00101)
    assert read_rows(card.peaks)[0][:4] == read_rows(cpu.peaks)[0][:4]


def test_parts_need_only_the_store(scan, command, genome, dnase, tmp_path):
    expected = files(scan("whole", model=REFERENCE_FILE, accessibility=dnase))
    words = "--model", REFERENCE_FILE, "--genome", genome, "--accessibility", dnase, "--chunk", 900
    assert command("plan", *words, "--out", "x.bw", "--parts", 2).status == 0
    dnase.unlink()
    assert command("part", "x.zarr", 2, "--workers", 1).status == 0
    (kept := tmp_path / "x.zarr/accessibility/strengths/c.0").rename(tmp_path / "lost")
    assert (
        "accessibility/strengths/c.0 is missing" in command("part", "x.zarr", 1, "--workers", 1).err
    )
    (tmp_path / "lost").rename(kept)
    assert command("part", "x.zarr", 1, "--workers", 1).status == 0
    assert command("finish", "x.zarr").status == 0
    assert tuple((tmp_path / name).read_bytes() for name in ("x.bw", "x.bed")) == expected


def test_a_store_keeps_to_its_accessibility(scan, dnase, tmp_path, monkeypatch):
    def refused(message, **options):
        before = snapshot(tmp_path)
        with pytest.raises(scanner.ScanError, match=message):
            scan(**options)
        assert snapshot(tmp_path) == before

    plain = files(scan())
    refused("made with no --accessibility", accessibility=dnase)
    first = scan(accessibility=dnase, force=True).store.scans[0].id
    refused(r"made with --accessibility .*dnase")
    (moved := tmp_path / "moved.bed").write_text("\n".join(OPEN.splitlines()[::-1]))
    assert [it.id for it in scan(accessibility=moved).store.scans] == [first]
    moved.write_text(OPEN.replace("325", "305"))
    refused("other open sites", accessibility=moved)
    with monkeypatch.context() as patch:
        patch.setitem(cell_types._shipped_fits(), "pooled", cell_types._shipped_fits()["matrix"])
        refused("another cell-type fit of ref", accessibility=dnase)
    assert files(scan(force=True)) == plain
    assert not (tmp_path / "out.zarr/accessibility").exists()


def test_the_cut_offs_are_the_cell_types(scan, dnase, tmp_path):
    result = scan(model=scanner.load_model("CTCF"), accessibility=dnase, precision=0.7)
    shipped = json.loads(cell_types.FITS_FILE.read_text())["factors"]["CTCF"]["ranked"]
    shipped = shipped["own_sites"]
    card = result.store.result().model.card
    assert card["threshold"] == shipped["threshold"] and "measured" not in card
    assert [list(row.values()) for row in card["cut_offs"]] == shipped["cut_offs"]
    scanner.export(result.store.path, tmp_path / "again.bed", precision=0.7)
    assert (tmp_path / "again.bed").read_bytes() == result.peaks.read_bytes() != b""


def test_a_fit_that_is_not_the_models_own_is_noticed(scan, dnase, caplog):
    scan("pooled", accessibility=dnase, precision=0.3)
    assert "no cell-type fit for ref" in caplog.text
    scan(
        "named",
        accessibility=dnase,
        model=replace(REFERENCE, card={"name": "ctcf", "threshold": 0.5}),
    )
    assert "made with other weights for ctcf" in caplog.text
    bare = replace(REFERENCE, card={"name": "bare"})
    scan("bare", accessibility=dnase, model=bare)
    assert "no calibration for bare" in caplog.text
    with pytest.raises(scanner.ScanError, match="no measured precision"):
        scan("bare", accessibility=dnase, model=bare, precision=0.3)


def test_a_matrix_in_a_cell_type_has_no_hits(scan, dnase, tmp_path):
    store = scan(model=MATRIX, accessibility=dnase).store
    with pytest.raises(scanner.ScanError, match="accessibility"):
        scanner.export(store.path, hits=tmp_path / "hits.tsv")
    assert not (tmp_path / "hits.tsv").exists()
    with pytest.raises(scanner.ScanError, match="p-value is for the sequence alone"):
        scanner.export(store.path, tmp_path / "rare.bed", p_value=1e-5)


def test_refusals_write_nothing(scan, dnase, tmp_path):
    for options, message in [
        ({"accessibility": "none.bed"}, "no such accessibility file"),
        ({"peaks": dnase}, "both an output and an input"),
        ({"regions": "one"}, "none on one"),
        ({"model": MATRIX, "p_value": 1e-4}, "drop --accessibility"),
    ]:
        with pytest.raises(scanner.ScanError, match=message):
            scan(**{"accessibility": dnase, **options})
    assert not list(tmp_path.glob("out.*"))


@pytest.mark.parametrize("is_ranked", [True, False])
def test_every_shipped_factor_prefers_open_chromatin(dnase, is_ranked):
    sites = read_open_sites(dnase, {"chr2": 90_000})
    sites = replace(sites, strengths=0 * sites.strengths + 3)
    states = Openness(sites).states(np.array([[400, 410], [50_000, 50_010]]))
    for model in shipped_models():
        fitted = cell_types.for_cell_type(model, is_ranked)
        logits = np.tile(np.linspace(-12, 15, 10, dtype=np.float32), 2)
        is_open, closed = cell_types.cell_type_logits(fitted, logits, states).reshape(2, -1)
        assert (is_open > closed).all() and (np.diff([is_open, closed]) > 0).all(), model.name
        assert 0.01 <= fitted.threshold < 0.8, model.name
