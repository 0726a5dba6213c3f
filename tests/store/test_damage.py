"""A store's files lost or altered: the result is right, or the error names the file."""

import shutil

import numpy as np
import pytest
import zarr
from helpers import CTCF_SITE, REFERENCE, random_model, read_rows, spoil

import scanner
from scanner.core.bases import encode

STATES = ("gone", "empty", "zeros", "short", "flipped", "another's")
MATRIX = scanner.matrix_model("matrix", 2 * np.eye(4)[encode(CTCF_SITE)] - 1)


def files_of(store):
    return sorted(path for path in store.rglob("*") if path.is_file())


def contents(path):
    """All that the package reads of a store."""
    store = scanner.open_store(path)
    found = [store.layout.names, store.layout.regions.tolist(), store.header.options]
    for name, result in store.results.items():
        found += [result.model.checksum, store.peaks(name, threshold=0.01).tolist()]
        found += [store.track(contig, name).tobytes() for contig in ("chr2", "chr10", "one")]
    return found


def by_zarr(path):
    """Every array as zarr reads it, but for which scan holds it."""
    members = zarr.open_group(path, mode="r").members(max_depth=None)
    arrays = [(key.split("/")[-1], it[...]) for key, it in members if isinstance(it, zarr.Array)]
    return sorted((name, str(values.tolist())) for name, values in arrays if name != "model_files")


@pytest.fixture(params=["networks", "matrix", "cell type"])
def options(request, tmp_path):
    (dnase := tmp_path / "dnase.bed").write_text("chr2\t300\t500\tx\t9\nchr2\t900\t1100\ty\t5\n")
    return {"chunk": 1500, "out": tmp_path / "{tf}.bw", "threshold": 0.01} | {
        "networks": {"model": [REFERENCE, random_model(1, filters=4)]},
        "matrix": {"model": MATRIX},
        "cell type": {"accessibility": dnase},
    }[request.param]


def test_any_damage_gives_the_right_result_or_names_the_file(scan, options):
    store = scan(**options).store.path
    right, files, refused = contents(store), files_of(store), set()
    for number, file in enumerate(files):
        whole = file.read_bytes()
        # A file of the same name is the likeliest to pass for this one.
        alike = [it for it in files if it.name[:3] == file.name[:3] and it.read_bytes() != whole]
        for state in STATES:
            spoil(file, state, alike[number % len(alike)], seed=number)
            try:
                assert contents(store) == right, (file, state)
            except scanner.ScanError as error:
                assert str(file) in str(error), state
                refused.add(file)
            file.write_bytes(whole)
    assert {store / "zarr.json", store / "regions/c.0.0", *store.rglob("track/c*")} <= refused


@pytest.mark.parametrize(
    "pattern, chunks_scanned",
    [
        ("regions/c.0.0", 0),
        ("contigs/name/c.0", 0),
        ("contigs/zarr.json", 0),
        ("scans/*/track/zarr.json", 0),
        ("scans/*/peaks/0/summit/zarr.json", 0),
        ("scans/*/track/c.0.1", 1),
        ("scans/*/peaks/0/logit/c.0", 3),
        ("scans/*/chunks/filled_bins/c.0", 3),
        ("scans/*/model_files/c.0", 3),
        ("scans/*/zarr.json", 3),
    ],
)
@pytest.mark.parametrize("state", ["gone", "flipped"])
def test_the_scans_own_command_repairs(scan, written, pattern, chunks_scanned, state):
    store = scan(chunk=1500).store.path
    right = contents(store), by_zarr(store)
    spoil(next(store.glob(pattern)), state)
    written.clear()
    scan(chunk=1500)
    assert len(written) == chunks_scanned
    assert (contents(store), by_zarr(store)) == right
    assert not list(store.rglob("parts"))


def test_lost_open_sites_are_repaired(scan, tmp_path, written):
    (dnase := tmp_path / "dnase.bed").write_text("chr2\t300\t500\n")
    store = scan(accessibility=dnase).store.path
    right = by_zarr(store)
    shutil.rmtree(store / "accessibility")
    scan(accessibility=dnase)
    assert by_zarr(store) == right and written == [0]


def test_damage_to_one_factor_leaves_the_others(scan, tmp_path):
    out, other = tmp_path / "{tf}.bw", random_model(1, filters=4)
    scan(out=out)
    store = scan(out=out, model=other).store
    (store.path / store.scans[1].key / "zarr.json").unlink()
    scanner.export(store.path, tmp_path / "again.bed", tf="ref")
    assert len(read_rows(tmp_path / "again.bed")) == 6
    assert scan(out=out, model=other).store.factors == ["ref", "random"]


def test_a_job_array_repairs_a_chunk(scan, genome, written):
    store = scan(chunk=500).store.path
    right = contents(store)
    spoil(next(store.rglob("c.0.2")), "flipped")
    written.clear()
    assert scanner.plan(genome, model=REFERENCE, store=store, parts=2).chunks == 1
    with pytest.raises(scanner.ScanError, match="lacks 1 of 2 parts: 1"):
        scanner.finish(store)
    scanner.part(store, 1, workers=1)
    scanner.finish(store)
    assert written == [2] and contents(store) == right


def test_a_lost_header_needs_force_and_names_what_that_costs(scan, tmp_path):
    store = scan(out=tmp_path / "{tf}.bw", model=[REFERENCE, random_model(1, filters=4)]).store
    (store.path / "zarr.json").unlink()
    with pytest.raises(scanner.ScanError, match=r"zarr/zarr.json is missing.* results for random"):
        scan(out=tmp_path / "{tf}.bw")
    assert scan(out=tmp_path / "{tf}.bw", force=True).store.factors == ["ref"]


def test_two_damaged_scans_and_a_moved_genome_do_not_wait_for_each_other(scan, genome, tmp_path):
    out, models = tmp_path / "{tf}.bw", [REFERENCE, random_model(1, filters=4)]
    for model in models:
        store = scan(out=out, model=model).store.path
    right, moved = contents(store), shutil.copy(genome, tmp_path / "moved.fa")
    for file in store.glob("scans/*/chunks/checksum/c.0"):
        file.unlink()
    with pytest.raises(scanner.ScanError, match=r"checksum/c\.0 .* add these factors .*: random$"):
        scan(out=out, genome=moved)
    scan(out=out, genome=moved, model=models)
    assert contents(store) == right


def test_what_the_scans_own_command_repairs_is_not_called_lost(scan):
    store = scan(regions="chr2").store.path
    (store / "regions/c.0.0").unlink()
    with pytest.raises(scanner.ScanError, match="was made with another genome or other regions"):
        scan()


def test_an_export_names_a_file_that_it_cannot_read(scan, tmp_path):
    store = scan().store.path
    (file := next(store.glob("scans/*/track/c.0.0"))).unlink()
    file.mkdir()
    with pytest.raises(scanner.ScanError, match=str(file)):
        scanner.export(store, tmp_path / "again.bw")
