"""Weight matrices on the scan's pipeline."""

import gzip

import MOODS.scan
import MOODS.tools
import numpy as np
import pytest
from helpers import CTCF_SITE, REFERENCE, jaspar, read_rows, read_track, real_sequence, write_fasta
from reference import reverse_complement
from scipy.stats import false_discovery_control

import scanner
from scanner.core.bases import encode
from scanner.core.scores import probability
from scanner.engines.base import create_engine
from scanner.motifs.matrix_loading import load_motifs


def counts(word, seed):
    noise = np.random.default_rng(seed).integers(0, 9, (len(word), 4))
    return noise + 30 * np.eye(4, dtype=int)[encode(word)]


TABLES = {
    "M1 CTCF": counts(CTCF_SITE, 0),
    "M2 BOX": counts("CCACGTGG", 1),
    "M3": counts("A" * 9, 2),
}


@pytest.fixture
def motifs(tmp_path):
    (tmp_path / "m.jaspar").write_text("".join(jaspar(*entry) for entry in TABLES.items()))
    return tmp_path / "m.jaspar"


@pytest.fixture
def run(command, motifs, genome):
    def scan(*words, verb="scan", status=0):
        workers = ("--workers", 1) if verb == "scan" else ()
        result = command(verb, "--motif", motifs, "--genome", genome, *workers, *words)
        assert result.status == status, result.err
        return result

    return scan


def test_hits_are_those_of_moods_and_peaks_the_best_of_them(tmp_path, motifs):
    contigs = {"a": real_sequence()[:60_000] + "NN" + "A" * 30, "short": CTCF_SITE}
    genome, hits = write_fasta(tmp_path / "real.fa", contigs), tmp_path / "hits.tsv"
    options = {"p_value": 5e-4, "chunk": 20_000, "workers": 1, "track": False}
    store = scanner.scan(genome, model=load_motifs(motifs), hits=hits, **options)
    header, *rows = read_rows(hits)
    assert header[2:8] == ["sequence_name", "start", "stop", "strand", "score", "p-value"]
    for (title, table), name in zip(TABLES.items(), store.factors, strict=True):
        flat = MOODS.tools.flat_bg(4)
        forward = MOODS.tools.log_odds(table.T.tolist(), flat, 1)
        both = [forward, MOODS.tools.reverse_complement(forward)]
        cut_off = MOODS.tools.threshold_from_p(forward, flat, 5e-4)
        theirs = {
            (contig, hit.pos + 1, strand): hit.score
            for contig, bases in contigs.items()
            for strand, found in zip(
                "+-", MOODS.scan.scan_dna(bases, both, flat, 2 * [cut_off - 0.01]), strict=True
            )
            for hit in found
        }
        own = [row for row in rows if row[0] == title[:2]]
        ours = {(row[2], row[3], row[5]): float(row[6]) * np.log(2) for row in own}
        assert {hit for hit in theirs if theirs[hit] > cut_off + 0.01} <= ours.keys()
        assert len(own) == len(ours) > 10
        assert ours == pytest.approx({hit: theirs[hit] for hit in ours}, abs=0.002)
        assert 4e-4 < max(float(row[7]) for row in own) <= 5e-4
        p_values = np.ones(2 * sum(map("".join(contigs.values()).upper().count, "ACGT")))
        p_values[: len(own)] = [float(row[7]) for row in own]
        q_values = false_discovery_control(p_values)[: len(own)]
        assert [float(row[8]) for row in own] == pytest.approx(q_values, rel=0.006)
        for _, _, contig, start, stop, strand, *_, word in own:
            bases = contigs[contig][start - 1 : stop].upper()
            assert word == (bases if strand == "+" else reverse_complement(bases))

        ranked = sorted(ours, key=lambda hit: (-ours[hit], hit))
        best = [
            (contig, start - 1, strand)
            for rank, (contig, start, strand) in enumerate(ranked)
            if not any(c == contig and abs(s - start) < len(table) for c, s, _ in ranked[:rank])
        ]
        scanner.export(store.path, tmp_path / "p.bed", tf=name, p_value=5e-4)
        assert [(r[0], r[1], r[5]) for r in read_rows(tmp_path / "p.bed")] == sorted(best)
    assert ["M1", "CTCF", "short", 1, 19, "+"] in [row[:6] for row in rows]


@pytest.mark.parametrize("strand", ["both", "reverse"])
def test_the_track_is_occupancy_up_to_each_matrix_s_own_gaps(
    run, tmp_path, motifs, contigs, strand
):
    run("--out", "{tf}.bw", "--bin", 1, "--strand", strand, "--mu", -3, "--background", 0.4)
    for model in load_motifs(motifs, mu=-3, background=(0.3, 0.2, 0.2, 0.3)):
        for contig in ("chr2", "hundred"):
            logits = create_engine("auto", model).base_logits(encode(contigs[contig]), strand)
            found = read_track(tmp_path / f"{model.name}.bw", contig)
            np.testing.assert_allclose(found, probability(logits), atol=0.00052)
    strands = {row[5] for row in read_rows(tmp_path / "CTCF_M1.bed")}
    assert strands == ({"+", "-"} if strand == "both" else {"-"})


def test_a_job_array_in_small_chunks_and_an_export_equal_a_scan(run, command, tmp_path):
    run("--out", "a{tf}.bw", "--hits", "a.tsv", "--p-value", 1e-3)
    words = ("--out", "b{tf}.bw", "--hits", "b.tsv.gz", "--chunk", 400, "--parts", 2)
    run(*words, "--p-value", 1e-3, verb="plan")
    for step in (("part", 2), ("part", 1), ("finish",)):
        assert command(step[0], "bfactors.zarr", *step[1:], "--workers", 1).status == 0
    for name in ("CTCF_M1.bw", "CTCF_M1.bed", "M3.bw", "M3.bed"):
        assert (tmp_path / f"a{name}").read_bytes() == (tmp_path / f"b{name}").read_bytes()
    assert (
        gzip.decompress((tmp_path / "b.tsv.gz").read_bytes()) == (tmp_path / "a.tsv").read_bytes()
    )

    run("--hits", "c.tsv")
    scanner.export("afactors.zarr", hits="d.tsv")
    assert read_rows(tmp_path / "c.tsv") == read_rows(tmp_path / "d.tsv")
    assert 5 < len(read_rows(tmp_path / "c.tsv")) < len(read_rows(tmp_path / "a.tsv"))


def test_a_cut_off_below_what_was_kept_is_refused(run, tmp_path):
    run("--hits", "h.tsv")
    assert "already has" in run("--hits", "h.tsv", "--p-value", 1e-3).err
    assert "--force" in run("--hits", "h.tsv", "--p-value", 0.01, status=1).err
    with pytest.raises(scanner.ScanError, match="kept the hits"):
        scanner.export("h.zarr", hits="more.tsv", p_value=0.01)
    assert "another model" in run("--hits", "h.tsv", "--pseudocount", 2, status=1).err
    run("--hits", "h.tsv", "--p-value", 0.01, "--force")
    assert max(float(row[7]) for row in read_rows(tmp_path / "h.tsv")[1:]) > 0.009


def test_each_of_many_matrices_keeps_its_own_hits(tmp_path, monkeypatch):
    monkeypatch.setattr("scanner.kinds.matrix_kind.MatrixKind.factors_per_scan", 3)
    monkeypatch.setattr("scanner.store.scans._FACTORS_PER_TABLE", 2)
    monkeypatch.setattr("scanner.store.peak_tables._BLOCK_ROWS", 3)
    bases = real_sequence()[:3000].upper()
    genome = write_fasta(tmp_path / "g.fa", {"c": bases})
    words = [bases[100 * width : 101 * width] for width in (11, 12, 13, 14)] + [bases[2000:2064]]
    (tmp_path / "m").write_text("".join(jaspar(it[:9], counts(it, 0)) for it in words))
    options = {"regions": "c:1,103-2,050", "p_value": 1e-6, "workers": 1, "track": False}
    model, hits, peaks = load_motifs(tmp_path / "m"), tmp_path / "h.tsv", tmp_path / "{tf}.bed"
    scanner.scan(genome, model=model, hits=hits, peaks=peaks, **options)
    found = {(row[0], row[3] - 1, row[-1]) for row in read_rows(hits)[1:]}
    assert {(word[:9], bases.index(word), word) for word in words} <= found
    assert {(name, len(word)) for name, _, word in found} == {(it[:9], len(it)) for it in words}
    # Peaks, unlike hits, are cut to the region.
    assert read_rows(tmp_path / f"{words[0][:9]}.bed")[0][1:3] == [1102, 1111]
    assert read_rows(tmp_path / f"{words[-1][:9]}.bed")[0][1:3] == [2000, 2050]


def test_networks_and_matrices_share_a_run_on_a_machine_with_a_gpu(machine, tmp_path, motifs):
    genome = write_fasta(tmp_path / "g.fa", {"c": real_sequence()[:80] + CTCF_SITE + "ACGT" * 15})
    models = [*load_motifs(motifs, "CTCF"), REFERENCE]
    store = scanner.scan(genome, model=models, out=tmp_path / "{tf}.bw", p_value=1e-6, workers=1)
    network, matrix = store.record["scans"]
    assert network["device"] != matrix["device"] == "the CPU"
    assert read_rows(tmp_path / "CTCF_M1.bed")[0][:3] == ["c", 80, 99]
    assert (
        np.isfinite(store.track("c", "CTCF_M1")).sum() > np.isfinite(store.track("c", "ref")).sum()
    )


def test_a_lost_track_is_noticed(run, tmp_path):
    run("--out", "{tf}.bw")
    next((tmp_path / "factors.zarr").rglob("track/c.0.0")).unlink()
    with pytest.raises(scanner.ScanError, match=r"track/c\.0\.0 is missing"):
        scanner.open_store("factors.zarr").track("chr2", "CTCF_M1")


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (("--background", "41"), 2, "GC content"),
        (("--pseudocount", "0"), 2, "above 0"),
        (("--p-value", "nan"), 2, "between 0 and 1"),
        (("--p-value", "1e-4", "--threshold", "0.5"), 2, "one cut-off"),
        (("--mu", "90"), 2, "--mu"),
        (("--hits", "h.bed"), 2, "must end in"),
        (("--hits", "m.jaspar", "--force"), 1, "both an output and an input"),
    ],
)
def test_bad_options_are_refused_before_any_work(run, tmp_path, words, status, message):
    assert message in run("--out", "{tf}.bw", *words, status=status).err
    assert not list(tmp_path.glob("*.zarr"))


def test_hits_named_after_a_matrix_never_replace_its_file(command, genome, tmp_path):
    (tmp_path / "M1.tsv").write_text(jaspar("M1", counts(CTCF_SITE, 0)))
    result = command("--motif", "M1.tsv", "--genome", genome, "--hits", "{tf}.tsv", "--force")
    assert "both an output and an input" in result.err
    assert (tmp_path / "M1.tsv").read_text() == jaspar("M1", counts(CTCF_SITE, 0))


@pytest.mark.parametrize("words", [("--p-value", 1e-4), ("--hits", "h.tsv"), ("--mu", 0)])
def test_options_for_matrices_need_one(command, genome, words):
    assert command("--tf", "CTCF", "--genome", genome, "--out", "o.bw", *words).status == 2


def test_the_other_commands_take_matrices(run, command, tmp_path, genome, motifs):
    run("--out", "{tf}.bw", "--hits", "strict.tsv", "--p-value", 1e-5)
    assert command("export", "factors.zarr", "--hits", "again.tsv", "--p-value", 1e-5).status == 0
    assert read_rows(tmp_path / "again.tsv") == read_rows(tmp_path / "strict.tsv")
    peaks = scanner.open_store("factors.zarr").peaks("CTCF_M1", p_value=1e-5)
    assert peaks["start"].tolist() == [row[1] for row in read_rows(tmp_path / "CTCF_M1.bed")]
    assert f"CTCF_M1\t19\t{CTCF_SITE}\t" in command("models", "--motif", motifs).out
    # A moved genome is compared by checksums, which cover contigs too short for a network.
    moved = genome.rename(tmp_path / "moved.fa")
    words = ("--no-serve", "--genome", moved, "--p-value", 1e-5)
    assert command("view", "factors.zarr", *words).status == 0
