import json

import numpy as np
import pytest
import zarr
from helpers import (
    DATA,
    REFERENCE,
    random_model,
    read_rows,
    read_track,
    real_sequence,
    snapshot,
    write_fasta,
)

import scanner
from scanner.models.model import Model
from scanner.store.locking import locked


@pytest.mark.filterwarnings("error")
def test_plain_zarr_reads_track_peaks_and_record(scan):
    result = scan()
    root = zarr.open_group(result.store.path, mode="r")
    (name,) = root.attrs["scans"]
    assert f"scans/{name}/peaks/0/summit" in dict(root.members(max_depth=None))
    assert root.attrs["format_version"] == 2
    assert root.attrs["options"] == {"bin": 10, "bin_stat": "mean", "strand": "both"}
    record = root[f"scans/{name}"].attrs
    assert record["models"][0]["checksum"] == REFERENCE.checksum
    assert record["versions"]["tfbs-scan"] == scanner.__version__
    assert record["seconds"] > 0

    names = root["contigs/name"][:].tolist()
    first = root["contigs/first_bin"][names.index("chr2")]
    stored = root[f"scans/{name}/track"][0, first : first + 251]
    values = np.where(stored == 65535, np.nan, stored / 1000)
    np.testing.assert_allclose(values, read_track(result.track, "chr2")[::10], atol=1e-7)

    peaks = root[f"scans/{name}/peaks/0"]
    strong = peaks["logit"][:] >= 0
    found = zip(peaks["contig"][:][strong], peaks["summit"][:][strong], strict=True)
    assert [(names[c], s) for c, s in found] == [
        (row[0], row[6]) for row in read_rows(result.peaks)
    ]


def test_a_newer_format_is_refused(scan):
    path = scan().store.path
    metadata = json.loads((path / "zarr.json").read_text())
    metadata["attributes"]["format_version"] = 3
    (path / "zarr.json").write_text(json.dumps(metadata))
    with pytest.raises(scanner.ScanError, match="upgrade tfbs-scan"):
        scanner.open_store(path)


def test_an_interrupted_run_resumes_to_the_same_bytes(scan, tmp_path, written):
    written.limit = 3
    with pytest.raises(KeyboardInterrupt):
        scan(chunk=500)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["genome.fa", "out.zarr"]
    with pytest.raises(scanner.ScanError, match="unfinished"):
        scanner.export(tmp_path / "out.zarr", tmp_path / "early.bed")

    written.limit = None
    resumed = scan(chunk=900)
    assert written == list(range(8))
    fresh = scan("fresh")
    assert resumed.track.read_bytes() == fresh.track.read_bytes()
    assert resumed.peaks.read_bytes() == fresh.peaks.read_bytes()


def test_finished_work_is_not_repeated(scan, tmp_path, genome, contigs, written):
    first = scan()
    written.clear()
    modified = first.track.stat().st_mtime_ns
    scan(threshold=0.999)
    scan(peaks=tmp_path / "other.narrowPeak")
    scan(genome=write_fasta(tmp_path / "respelt.fa", dict(reversed(contigs.items())), width=71))
    assert written == []
    assert first.track.stat().st_mtime_ns == modified


def test_an_added_factor_is_scanned_alone(scan, tmp_path):
    scan(out=tmp_path / "{tf}.bw")
    store = scan(out=tmp_path / "{tf}.bw", model=[REFERENCE, random_model(1)]).store
    assert [each.names for each in store.scans] == [["ref"], ["random"]]


def test_a_track_can_be_added_to_peaks(scan):
    scan(track=False)
    assert scan().track.read_bytes() == scan("fresh").track.read_bytes()


@pytest.mark.parametrize(
    "change, named",
    [
        ({"bin": 5}, "--bin 10, not 5"),
        ({"bin_stat": "max"}, "--bin-stat mean, not max"),
        ({"strand": "forward"}, "--strand both, not forward"),
        ({"regions": "chr2"}, "other regions"),
        ({"model": random_model(0, name="ref")}, "another model named ref"),
    ],
)
def test_other_options_are_named_and_need_force(scan, tmp_path, change, named):
    scan()
    before = snapshot(tmp_path)
    with pytest.raises(scanner.ScanError, match=named):
        scan(**change)
    assert snapshot(tmp_path) == before
    assert (
        scan(force=True, **change).track.read_bytes() == scan("fresh", **change).track.read_bytes()
    )


def test_one_changed_base_is_noticed(scan, genome, contigs):
    scan(chunk=500)
    bases = contigs["chr2"]
    write_fasta(genome, {**contigs, "chr2": bases[:2400] + "AC"[bases[2400] == "A"] + bases[2401:]})
    with pytest.raises(scanner.ScanError, match="the bases differ in chr2:"):
        scan()


def test_an_edited_export_is_no_longer_the_stores(scan):
    peaks = scan().peaks
    peaks.write_text(peaks.read_text() + "# my notes\n")
    with pytest.raises(scanner.ScanError, match="did not write it"):
        scan(threshold=0.9)
    assert "my notes" in peaks.read_text()


def test_force_keeps_old_files_until_the_new_are_whole(scan, tmp_path, written):
    (tmp_path / "out.bed").write_text("old")
    written.limit = 1
    with pytest.raises(KeyboardInterrupt):
        scan(chunk=500, force=True)
    assert (tmp_path / "out.bed").read_text() == "old"
    written.limit = None
    assert len(read_rows(scan().peaks)) == 6


@pytest.fixture
def three(scan, tmp_path):
    """Scan factors of these names into one store that holds A and B."""

    def run(names, seed=0, **options):
        models = [random_model("ABC".index(name) + seed, name=name) for name in names]
        return scan(model=models, out=tmp_path / "{tf}.bw", threshold=0.5, **options).store

    run("AB")
    return run


def test_force_replaces_a_file_and_keeps_the_other_factors(three, tmp_path):
    before = scanner.open_store(tmp_path / "factors.zarr").track("chr2", "A")
    (tmp_path / "C.bed").write_text("mine")
    with pytest.raises(scanner.ScanError, match=r"--force to replace it$"):
        three("C")
    store = three("C", force=True)
    assert store.factors == ["A", "B", "C"] and (tmp_path / "C.bed").read_text() != "mine"
    np.testing.assert_array_equal(store.track("chr2", "A"), before)
    assert three("AB").scans[0].id == store.scans[0].id  # its files are still its own


def test_force_scans_only_the_factors_named(three, tmp_path, written):
    old = {name: (tmp_path / f"{name}.bw").read_bytes() for name in "AB"}
    with pytest.raises(scanner.ScanError, match="another model named A"):
        three("A", seed=5)
    written.clear()
    written.limit = 2
    with pytest.raises(KeyboardInterrupt):
        three("A", seed=5, force=True, chunk=500)
    scanner.export(tmp_path / "factors.zarr", tmp_path / "still-{tf}.bw")
    assert {name: (tmp_path / f"still-{name}.bw").read_bytes() for name in "AB"} == old

    written.limit = None
    store = three("A", seed=5)
    assert written == list(range(8))
    assert [each.names for each in store.scans] == [["A", "B"], ["A"]]
    assert (tmp_path / "A.bw").read_bytes() != old["A"]
    assert [each.names for each in three("B", force=True).scans] == [["A"], ["B"]]
    assert len(list(tmp_path.glob("factors.zarr/scans/*/"))) == 2
    assert (tmp_path / "B.bw").read_bytes() == old["B"]


@pytest.mark.parametrize("change", ["bin", "bases"])
def test_factors_that_force_cannot_keep_are_named(three, tmp_path, contigs, change, caplog):
    other = write_fasta(tmp_path / "other.fa", {**contigs, "chr10": contigs["chr10"][::-1]})
    options = {"bin": 5} if change == "bin" else {"genome": other}
    (tmp_path / "C.bed").write_text("mine")
    with pytest.raises(scanner.ScanError, match=r"--force to discard it, .* results for A, B$"):
        three("C", **options)
    assert three("C", force=True, **options).factors == ["C"]
    assert "results for A, B" in caplog.text


def test_force_is_not_said_to_keep_what_another_genome_would_cost(three, tmp_path, contigs):
    other = write_fasta(tmp_path / "other.fa", {**contigs, "chr10": contigs["chr10"][::-1]})
    with pytest.raises(scanner.ScanError, match=r"--force to discard it, .* results for B$"):
        three("A", seed=5, genome=other)


def test_a_factor_begun_again_since_the_plan_is_named(three, genome, tmp_path, written, caplog):
    out, store = tmp_path / "{tf}.bw", tmp_path / "factors.zarr"
    scanner.plan(genome, model=random_model(2, name="C"), out=out, parts=1)
    written.limit = 0
    for force in (True, False):
        with pytest.raises(KeyboardInterrupt):
            three("C", force=force)
        with pytest.raises(scanner.ScanError, match="has begun C again"):
            scanner.finish(store)
    scanner.export(store, tmp_path / "all.tsv")
    assert "leaving out C, whose scan is unfinished" in caplog.text
    written.limit = None
    three("C")
    assert scanner.finish(store).factors == ["A", "B", "C"]


def test_an_interrupted_force_is_not_advised_again(command, genome, written):
    written.limit = 1
    result = command(
        "--tf",
        "CTCF",
        "--genome",
        genome,
        "--out",
        "x.bw",
        "--chunk",
        500,
        "--force",
        "--workers",
        1,
    )
    assert "same command without --force" in result.err


def test_finish_replaces_a_file_without_losing_the_parts(command, genome, tmp_path, written):
    command("plan", "--tf", "CTCF", "--genome", genome, "--out", "x.bw", "--parts", 1)
    command("part", "x.zarr", 1, "--workers", 1)
    (tmp_path / "x.bed").write_text("mine")
    assert "--force" in command("finish", "x.zarr").err
    assert command("finish", "x.zarr", "--force").status == 0
    assert len(read_rows(tmp_path / "x.bed")[0]) == 8 and written == [0]


def test_the_latest_scans_cut_off_is_kept(three, scan, tmp_path):
    store = scan(out=tmp_path / "{tf}.bw").store
    assert [store.scan_threshold(name) for name in ("A", "ref")] == [0.5, None]
    store = scan(out=None, store=store.path, threshold=0.9).store
    assert [store.scan_threshold(name) for name in ("A", "ref")] == [0.5, 0.9]


def test_empty_results_are_explained(scan, caplog):
    scan(regions="gap")
    assert "no base has a score for ref" in caplog.text
    scan("none", regions="chr2:1-300", threshold=0.99)
    assert "ref has no peak" in caplog.text
    caplog.clear()
    scan("some")
    assert "no peak" not in caplog.text


def test_a_store_alone_names_only_factors_without_candidates(scan, caplog, tmp_path):
    options = {"model": None, "tf": "REST,SPI1", "regions": "chr2:101-110"}
    scan(out=None, store=tmp_path / "s.zarr", **options)
    assert "2 factors have no peak at any cut-off: REST" in caplog.text
    scan(out=tmp_path / "{tf}.bw", store=tmp_path / "s.zarr", **options)
    assert "2 factors have no peak: REST" in caplog.text


@pytest.mark.parametrize("letter", ["x", "é", "好"])
def test_the_longest_names_are_written_and_longer_ones_refused_at_once(scan, letter, written):
    name = letter * (250 // len(letter.encode()))
    with pytest.raises(scanner.ScanError, match="over 255 bytes"):
        scan(name, peaks=scan(name).peaks.with_suffix(".narrowPeak"))
    assert written == [0]


def test_attributes_that_a_user_adds_are_kept(scan):
    path = scan().store.path
    zarr.open_group(path, mode="r+").attrs["project"] = "mine"
    scan(threshold=0.9)
    assert zarr.open_group(path, mode="r").attrs["project"] == "mine"


def test_a_second_run_on_one_store_is_refused(scan):
    with locked(scan().store.path), pytest.raises(scanner.ScanError, match="another run"):
        scan()


def test_the_specifications_example_reads_what_the_package_does(scan, tmp_path, monkeypatch):
    text = (DATA.parents[1] / "docs/formats.md").read_text(encoding="utf-8")
    example = text.split("```python\n")[1].partition("```")[0]
    genome = write_fasta(tmp_path / "chr20.fa", {"a": "ACGT" * 9, "chr20": real_sequence()})
    options = {"genome": genome, "regions": "chr20:1,000,001-1,100,000"}
    store = scan("ctcf", model=Model(REFERENCE.tensors, {"name": "CTCF"}), **options).store
    monkeypatch.chdir(tmp_path)
    exec(example, found := {})
    np.testing.assert_allclose(found["track"], store.track("chr20:1,000,001-1,001,000"), atol=1e-7)
    assert found["summits"].tolist() == store.peaks(threshold=0.9)["summit"].tolist() != []
