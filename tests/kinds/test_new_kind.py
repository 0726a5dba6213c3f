"""A new kind of model is one file: here one with three factors, 191 bp and a step of 20."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import REFERENCE, planted, read_rows, read_track, write_fasta
from reference import sigmoid

import scanner
import scanner.kinds
from scanner.core.bases import encode
from scanner.models.model import Model

WORDS = {"ONE": "ACGTTGCAAGCT", "TWO": "GGATCCGTACGA", "THREE": "TTGACCGGTAAC"}
CONTIGS = {
    "a": planted(3011, {500: WORDS["ONE"], 1210: WORDS["TWO"], 2400: WORDS["ONE"]}, seed=1),
    "b": "N" * 50 + planted(700, {333: WORDS["THREE"]}, seed=2),
    "short": planted(190, {95: WORDS["ONE"]}, seed=3),
}


def expected_track(contig, name):
    """Each base's probability: that of the window centred in its 20 bp."""
    bases, values = CONTIGS[contig], np.full(len(CONTIGS[contig]), np.nan)
    for start in range(0, len(bases), 20):
        window = bases[max(start + 10 - 95, 0) : start + 10 + 96]
        if len(window) == 191 and "N" not in window:
            values[start : start + 20] = sigmoid(8 * window.count(WORDS[name]) - 6)
    return values


@pytest.fixture
def run(command, monkeypatch, tmp_path):
    folders = [*scanner.kinds.__path__, str(Path(__file__).parent)]
    monkeypatch.setattr(scanner.kinds, "__path__", folders)
    words = np.array([*map(encode, WORDS.values())], np.float32)
    factors = [{"name": name, "threshold": 0.5} for name in WORDS]
    card = {"name": "toy", "architecture": "toy", "factors": factors}
    Model({"words": words}, card).save(tmp_path / "toy.safetensors")
    write_fasta(tmp_path / "g.fa", CONTIGS)

    def run(*words):
        result = command(*words)
        assert result.status == 0, result.err
        return result.out

    return run


SCAN = "--model", "toy.safetensors", "--genome", "g.fa", "--out", "{tf}.bw"


def test_scan_and_export(run, tmp_path):
    run(*SCAN, "--workers", 1)
    store = scanner.open_store("factors.zarr")
    (record,) = store.record["scans"]
    assert (record["window"], record["step"], record["bin"]) == (191, 20, 20)
    assert [it["bytes"] > 0 for it in record["models"]] == [True, False, False]
    for name in WORDS:
        for contig in CONTIGS:
            expected = expected_track(contig, name)
            np.testing.assert_allclose(read_track(f"{name}.bw", contig), expected, atol=6e-4)
            np.testing.assert_allclose(store.track(contig, name), expected[::10], atol=6e-4)
    peaks = read_rows(tmp_path / "ONE.bed")
    assert [row[0] for row in peaks] == ["a", "a"]
    assert [row[6] for row in peaks] == pytest.approx([500, 2400], abs=20)

    run("export", "factors.zarr", "--out", "again-{tf}.bw")
    assert Path("again-TWO.bw").read_bytes() == Path("TWO.bw").read_bytes()
    run("export", "factors.zarr", "--out", "table.tsv", "--regions", "b")
    table = pd.read_table("table.tsv")
    np.testing.assert_allclose(table["THREE"], expected_track("b", "THREE")[table.start], atol=6e-4)


@pytest.mark.parametrize("bin", [10, 30, 100])
def test_files_do_not_depend_on_chunks_or_workers(run, bin):
    def files(*words):
        run(*SCAN, "--force", "--bin", bin, *words)
        return [Path(f"{name}.{end}").read_bytes() for name in WORDS for end in ("bw", "bed")]

    assert files("--workers", 1) == files("--chunk", 300, "--workers", 2)
    whole_bins = expected_track("a", "ONE")[300:2700].reshape(-1, bin).mean(axis=1)
    np.testing.assert_allclose(read_track("ONE.bw", "a")[300:2700:bin], whole_bins, atol=6e-4)


def test_some_of_its_factors_share_a_store_with_another_kind(run):
    one, _, three = scanner.load_model(Path("toy.safetensors")).factors
    store = scanner.scan("g.fa", model=[three, REFERENCE, one], store="x.zarr", workers=1)
    assert [scan.names for scan in store.scans] == [["THREE", "ONE"], ["ref"]]
    frame = store.frame("a")
    np.testing.assert_allclose(frame["ONE"], expected_track("a", "ONE")[::10], atol=6e-4)
    assert frame["ref"].nunique() > 2
    assert len(scanner.scan("g.fa", model=one, store="x.zarr", workers=1).scans) == 2


def test_score(run):
    table = pd.read_table(
        io.StringIO(run("score", "--model", "toy.safetensors", "--sequences", "g.fa"))
    )
    found = table[table.score > 0.5]
    assert found[["name", "tf"]].to_numpy().tolist() == [["a", "ONE"], ["a", "TWO"], ["b", "THREE"]]
    assert (abs(found.position - [500, 1210, 383]) <= 95).all()
    assert set(table[table.name == "short"].status) == {"too_short"}
    exact = scanner.score_sequences([planted(191, {9: WORDS["TWO"]})], model="toy.safetensors")
    assert exact.score.tolist() == pytest.approx(sigmoid(np.r_[-6, 2, -6]), rel=1e-5)
    assert set(exact.position) == {95}


def test_variants(run):
    ref = CONTIGS["a"][1210]
    header = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"
    rows = [f"a\t1211\t.\t{ref}\t{'AC'[ref == 'A']}", f"a\t1801\t.\t{CONTIGS['a'][1800]}\t"]
    rows[1] += CONTIGS["a"][1800] + WORDS["THREE"]
    Path("v.vcf").write_text(header + "".join(f"{row}\t.\t.\t.\n" for row in rows))
    words = "variants", "--model", "toy.safetensors", "--genome", "g.fa", "--vcf", "v.vcf"
    table = pd.read_table(io.StringIO(run(*words)))
    assert table.tf.tolist() == 2 * [*WORDS]
    assert table.delta.tolist() == [0, -8, 0, 0, 0, 8]


def test_a_regions_windows_are_placed_on_it(run):
    """The first holds the first base whose window has the whole word."""
    regions = ["a:411-411", "a:410-410", "a:1000-1400"]
    placed = scanner.score_regions(regions, genome="g.fa", model="toy.safetensors")
    assert (placed[["ONE", "TWO"]] > 0.5).to_numpy().tolist() == [
        [True, False],
        [False, False],
        [False, True],
    ]
    run(*SCAN)
    stored = scanner.score_regions(regions, store="factors.zarr")
    assert stored["ONE"].tolist() == pytest.approx(
        expected_track("a", "ONE")[[410, 409, 1000]], abs=6e-4
    )
