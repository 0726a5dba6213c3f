"""The shipped atlas, through everything that takes `--tf`."""

import io
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import zarr
from atlas_reference import reference_logits
from helpers import CTCF_SITE, planted, read_rows, read_track, real_sequence, write_fasta
from reference import sigmoid

import scanner
from scanner.core.bases import encode
from scanner.models.catalog import ATLAS_FILE, choose_models

CONTIGS = {
    "real": real_sequence()[:9000],
    "made": "N" * 70 + planted(2931, {500: CTCF_SITE, 1500: CTCF_SITE, 1545: CTCF_SITE}, seed=1),
    "short": planted(150, {75: CTCF_SITE}),
}
FEW = "--tf", "CTCF,TP53,MAX", "--network", "atlas", "--genome", "g.fa"


def expected(tf, window):
    model = scanner.load_model(tf, "atlas")
    return reference_logits(model.tensors, encode(window))[model.outputs[0]]


@pytest.fixture
def run(command, tmp_path):
    write_fasta(tmp_path / "g.fa", CONTIGS)

    def run(*words, status=0):
        result = command(*words)
        assert result.status == status, result.err
        return result

    return run


def table(result):
    return pd.read_table(io.StringIO(result.out))


def test_it_ships_350_factors_that_beat_chance_and_their_matrices():
    factors = scanner.shipped_models("atlas")
    assert len(factors) >= 350
    assert ATLAS_FILE.stat().st_size < 15e6
    for factor in factors:
        measured = factor.card["measured"]
        bar = max(10 * measured["chance"], measured.get("matrix_average_precision", 0))
        assert measured["average_precision"] > bar, factor.name
        assert factor.threshold
        is_best_sites = "GTRD" in factor.card["credit"]
        assert is_best_sites == any("GTRD's best" in note for note in factor.card["notes"])


def test_a_track_has_the_references_score_in_each_step(run):
    run(*FEW, "--out", "{tf}.bw")
    for tf in ("CTCF", "MAX"):
        track = read_track(f"{tf}.bw", "made")
        for start in (520, 560, 1600):
            window = CONTIGS["made"][start - 161 :][:363]
            assert track[start : start + 40] == pytest.approx(
                sigmoid(expected(tf, window)), abs=6e-4
            )
        assert np.isnan(track[:160]).all()
    (record,) = scanner.open_store("factors.zarr").record["scans"]
    assert record["bin"] == 40


def test_close_sites_part(run):
    run(*FEW, "--out", "{tf}.bw", "--threshold", 0.1)
    summits = [row[6] - 70 for row in read_rows(Path("CTCF.bed")) if row[0] == "made"]
    assert summits == pytest.approx([500, 1500, 1545], abs=3)
    assert np.diff(summits).tolist() == [1000, 45]


@pytest.mark.parametrize("more", [(), ("--bin", 25), ("--accessibility", "open.bed")])
def test_files_do_not_depend_on_chunks_workers_or_the_other_factors(run, more):
    Path("open.bed").write_text("made\t400\t800\nreal\t3000\t3500\n")

    def files(*words):
        run(*words, "--out", "{tf}.bw", "--threshold", 0.01, "--force", *more)
        return [Path(f"{tf}.{end}").read_bytes() for tf in ("CTCF", "MAX") for end in ("bw", "bed")]

    fewer = "--tf", "MAX,CTCF", *FEW[2:], "--store", "other.zarr"
    assert files(*FEW, "--workers", 1) == files(*fewer, "--chunk", 1000, "--workers", 2)


def test_factors_that_share_tables_keep_their_own_peaks_and_can_be_repaired(run, monkeypatch):
    def peaks(store):
        run(*FEW, "--store", store)
        return scanner.open_store(store).peak_frame(threshold=0.01, indirect=True)

    apart = peaks("apart.zarr")
    monkeypatch.setattr("scanner.store.scans._FACTORS_PER_TABLE", 2)
    pd.testing.assert_frame_equal(peaks("shared.zarr"), apart)
    (folder,) = Path("shared.zarr/scans").glob("*/")
    scan = zarr.open_group(folder, mode="r")
    logits = np.concatenate([scan[f"shared_peaks/{first}/logit"][:] for first in (0, 2)])
    assert apart["factor"].nunique() > 1 and "peaks" not in scan
    assert logits.tolist() == apart["logit"].tolist() and sum(scan.attrs["rows"]) == len(apart)

    (folder / "shared_peaks/0/logit/c.0").unlink()
    repaired = peaks("shared.zarr").sort_values(["factor", "chrom", "start"], ignore_index=True)
    assert repaired.equals(apart.sort_values(["factor", "chrom", "start"], ignore_index=True))


def test_a_stopped_scan_resumes_and_a_job_array_agrees(run, written):
    def peaks(store):
        return scanner.open_store(store).peak_frame(tf="CTCF", threshold=0.01).to_csv()

    run(*FEW, "--store", "whole.zarr")
    written.clear()
    written.limit = 2
    run(*FEW, "--store", "stopped.zarr", "--chunk", 2000, "--workers", 1, status=130)
    written.limit = None
    run(*FEW, "--store", "stopped.zarr")
    assert len(written) == len(set(written)) > 2
    run("plan", *FEW, "--store", "parts.zarr", "--parts", 2, "--chunk", 2000)
    for part in (2, 1):
        run("part", "parts.zarr", part)
    run("finish", "parts.zarr")
    assert peaks("whole.zarr") == peaks("stopped.zarr") == peaks("parts.zarr")


def test_all_is_the_atlas_and_a_named_factor_is_its_dssca(run):
    chosen = {it.name: it.architecture for it in choose_models("all,CTCF", None)}
    assert (chosen.pop("CTCF"), set(chosen.values())) == ("dssca", {"atlas"})
    assert {it.architecture for it in choose_models("all", None, "dssca")} == {"dssca"}
    assert [(it.name, it.architecture) for it in choose_models("p53", None)] == [("TP53", "atlas")]
    assert (
        "--network atlas is more accurate for GATA2"
        in run("--tf", "GATA2", *FEW[4:], "--store", "a.zarr").err
    )
    assert "more accurate" not in run("--tf", "CTCF", *FEW[4:], "--store", "b.zarr").err


@pytest.mark.parametrize(
    "text",
    [
        "TP53\nactb\nmax\n",
        "\ufeffgene,tpm\r\nTP53,4\r\nACTB,900\r\nMAX,12\r\n",
        'id\tsymbol\nENSG1\t"TP53"\nENSG2\t"ACTB"\nENSG3\t"MAX"\n',
        "TP53, ACTB, MAX",
        "TP53 ACTB\nMAX GAPDH\n",
        "tumor protein\tTP53\nMYC associated factor X\tMAX\nan SP1 partner\tACTB\n",
        ',name,gene\n0,,TP53\n1,MYC associated factor X,MAX\n2,"actin, SP1",ACTB\n',
        "up gene t\nT TP53 1,5\nT ACTB 2\nT MAX 3\n",
    ],
)
def test_a_file_of_genes_gives_the_factors_among_them(tmp_path, text):
    (path := tmp_path / "genes.txt").write_text(text)
    assert [(it.name, it.architecture) for it in choose_models(path, None)] == [
        ("TP53", "atlas"),
        ("MAX", "atlas"),
    ]


def test_all_keeps_what_a_store_holds_and_view_waits_to_be_asked(run):
    run("--tf", "CTCF", "--genome", "g.fa", "--store", "x.zarr")
    run("--tf", "all", "--genome", "g.fa", "--store", "x.zarr")
    results = scanner.open_store("x.zarr").results
    assert len(results) >= 350
    assert [name for name, it in results.items() if it.model.architecture == "dssca"] == ["CTCF"]
    assert "--network dssca for CTCF" in run(*FEW, "--store", "x.zarr", status=1).err
    run("view", "x.zarr", "--no-serve", "--out", "shown")
    assert [it.stem for it in Path("shown").rglob("*.bw")] == ["CTCF"]
    run("cobinding", "x.zarr", "--tf", "CTCF,RAD21,SMC3", "--out", "pairs.tsv")
    assert len(pd.read_table("pairs.tsv")) >= 3


def test_a_precision_leaves_out_those_of_many_factors_that_cannot_promise_it(run):
    Path("few.txt").write_text("CTCF\nARNT\n")
    scan = "--tf", "few.txt", "--genome", "g.fa", "--store", "x.zarr"
    precise = "--precision", 0.7
    assert "precision of 0.7: ARNT" in run(*scan, *precise, "--out", "{tf}.bw").err
    assert "precision of 0.7: ARNT" in run("export", "x.zarr", *precise, "--out", "{tf}.bb").err
    assert {it.name for it in Path().glob("*.b*")} == {"ARNT.bw", "CTCF.bw", "CTCF.bed", "CTCF.bb"}
    store = scanner.open_store("x.zarr")
    assert set(store.peak_frame(precision=0.7)["factor"]) == {"CTCF"}
    for tf, precision in (("CTCF,ARNT", 0.7), ("all", 1)):
        with pytest.raises(scanner.ScanError, match="cannot promise"):
            store.peak_frame(tf, precision=precision)


def test_regions_are_scored_for_all_factors_unless_some_are_named(run):
    scores = table(run("score", "--regions", "made:481-520", "--genome", "g.fa"))
    assert scores.shape[1] > 350
    assert scores["CTCF"].notna().all()


def test_a_repair_does_not_change_the_network(run):
    run(*FEW, "--store", "x.zarr")
    next(Path("x.zarr").glob("scans/*/peaks/0/logit/c.0")).unlink()
    assert "--network atlas" in run("--tf", "CTCF", *FEW[4:], "--store", "x.zarr", status=1).err
    assert "repairing" in run(*FEW, "--store", "x.zarr").err


def test_what_the_atlas_cannot_give_is_said(run):
    assert "--network dssca" in run(*FEW, "--store", "x.zarr", "--strand", "forward", status=2).err
    assert "every 40 bp" in run(*FEW, "--store", "x.zarr", "--bin", 1).err
    assert "TP53 has no dssca model" in run("models", "TP53", "--network", "dssca", status=1).err
    advice = run("models", "SOX21", status=1).err
    assert "--motif jaspar:SOX21" in advice
    assert "train --start atlas" in advice
    assert "did you mean" not in advice
    assert "did you mean CTCF" in run("models", "CTFC", status=1).err
    assert "no such" in run("--tf", "lost.txt", *FEW[4:], "--store", "x.zarr", status=1).err


def test_a_scan_that_will_not_fit_is_refused_before_it_starts(run, monkeypatch, written):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    assert "needs about" in run("--tf", "all", *FEW[4:], "--store", "x.zarr", status=1).err
    assert not written


def test_variants_have_windows_placed_on_them(run):
    bases, at = CONTIGS["made"], 571

    def alone(allele):
        return "N" * (at - 202) + allele[at - 202 : at + 203] + "N" * 100

    header = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"
    Path("v.vcf").write_text(f"{header}made\t{at + 1}\t.\t{bases[at]}\tT\t.\t.\t.\n")
    found = table(run("variants", *FEW, "--vcf", "v.vcf")).set_index("tf")
    ref, alt = (
        np.mean([expected("CTCF", alone(it)[at - back :][:363]) for back in range(101, 262, 40)])
        for it in (bases, bases[:at] + "T" + bases[at + 1 :])
    )
    assert found.delta["CTCF"] == pytest.approx(alt - ref, abs=1e-3)
    assert alt - ref < -0.5


def test_score_takes_sequences_and_regions(run):
    window = CONTIGS["made"][570 - 181 :][:363]
    write_fasta(Path("s.fa"), {"whole": window[80:-80], "short": window[:150]})
    result = run("score", *FEW[:4], "--sequences", "s.fa")
    found, score = table(result).set_index(["name", "tf"]), sigmoid(expected("CTCF", window))
    alone = sigmoid(expected("CTCF", "N" * 80 + window[80:-80] + "N" * 80))
    assert found.score["whole", "CTCF"] == pytest.approx(alone, abs=1e-4)
    assert found.status["short", "CTCF"] == "too_short"
    assert "--network dssca" in result.err
    assert table(run("score", *FEW, "--regions", "made:571-571")).CTCF[0] == pytest.approx(
        score, abs=1e-3
    )


def test_evaluate(run):
    Path("p.bed").write_text("made\t520\t620\nmade\t1550\t1650\n")
    report = run("evaluate", "--tf", "CTCF", *FEW[2:], "--peaks", "p.bed", "--json")
    assert json.loads(report.out)["average_precision"] == 1


def test_models_shows_both_networks_and_filters_by_family(run):
    lines = run("models", "--family", "GATA2").out.splitlines()
    assert {"GATA1", "GATA2"} <= {line.split()[0] for line in lines}
    assert "CTCF" not in "".join(lines)
    figures = [scanner.load_model("GATA2", it).card["measured"] for it in ("dssca", "atlas")]
    (row,) = [line for line in lines if line.startswith("GATA2")]
    assert all(str(it["average_precision"]) in row for it in figures)
    assert "own sites" in run("models", "TP53").out


def test_a_factor_exports_to_torchscript(run):
    torch = pytest.importorskip("torch")
    run("models", "TP53", "--torchscript", "x.pt")
    windows = [CONTIGS["real"][:363], CONTIGS["made"][:363], "N" * 363]
    logits = torch.jit.load("x.pt")(torch.tensor(np.array([*map(encode, windows)])))
    assert logits.tolist() == pytest.approx(
        [expected("TP53", it) for it in windows], abs=1e-3, nan_ok=True
    )


def test_a_store_keeps_the_scan_of_a_model_that_has_been_replaced(run):
    earlier = scanner.load_model("MAX").with_card(name="X")
    later = scanner.load_model("USF1").with_card(name="X")
    earlier.save("earlier.safetensors")
    later.save("unrelated.safetensors")
    later.with_card(replaces=[earlier.format1_checksum]).save("later.safetensors")
    words = "--genome", "g.fa", "--store", "x.zarr", "--model"
    run(*words, "earlier.safetensors")
    assert "another model named X" in run(*words, "unrelated.safetensors", status=1).err
    assert "keeping X" in run(*words, "later.safetensors").err
    assert scanner.open_store("x.zarr").result().model.checksum == earlier.checksum
    run(*words, "later.safetensors", "--force")
    assert scanner.open_store("x.zarr").result().model.checksum == later.checksum
