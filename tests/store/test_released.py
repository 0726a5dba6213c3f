"""The stores and models of the first release, with the files and scores that it made of them."""

import json
import shutil
import tarfile

import numpy as np
import pandas as pd
import pytest
import zarr
from helpers import DATA, REFERENCE, random_model, read_track, snapshot, spoil

import scanner
from scanner.store.storage import Folder

EXPORTS = {
    "networks": ["networks-{tf}.bw", "networks-{tf}.bed"],
    "celltype": ["celltype.bw", "celltype.bed"],
    "matrix": ["matrix.bw", "matrix.bed", "matrix.tsv"],
    "notrack": ["notrack.bed"],
}


@pytest.fixture
def released(tmp_path):
    with tarfile.open(DATA / "released_format1.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "format1"


def require_same_exports(released, name, tf=None):
    (again := released.parent / "again").mkdir(exist_ok=True)
    for template in EXPORTS[name]:
        where = {"hits" if template.endswith(".tsv") else "out": again / template}
        for path in scanner.export(released / f"{name}.zarr", tf=tf, workers=1, **where):
            if path.suffix == ".bw":
                (contig,) = scanner.open_store(released / f"{name}.zarr").layout.names
                tracks = (read_track(it, contig) for it in (path, released / path.name))
                np.testing.assert_array_equal(*tracks)
            else:
                assert path.read_bytes() == (released / path.name).read_bytes()
            path.unlink()


def add_factor(released, name):
    options = {"accessibility": released / "open.narrowPeak"} if name == "celltype" else {}
    model, store = random_model(0, filters=4), released / f"{name}.zarr"
    return scanner.scan(released / "genome.fa.gz", model=model, store=store, workers=1, **options)


def scan_again(released, tf):
    """With the models that the store holds, since the shipped ones may be newer."""
    store = released / "networks.zarr"
    model = [scanner.open_store(store).result(name).model for name in tf]
    out = released / "networks-{tf}.bw"
    return scanner.scan(released / "genome.fa.gz", model=model, store=store, out=out, workers=1)


@pytest.mark.filterwarnings("error::zarr.errors.ZarrUserWarning")
@pytest.mark.parametrize("name", EXPORTS)
def test_a_store_opens_whole_and_takes_another_factor(released, name):
    before = scanner.open_store(released / f"{name}.zarr").factors
    require_same_exports(released, name)
    assert scanner.open_store(released / f"{name}.zarr").record["format_version"] == 1
    store = add_factor(released, name)
    assert (store.record["format_version"], store.factors) == (2, [*before, "random"])
    require_same_exports(released, name, before)
    root = zarr.open_group(store.path, mode="r")
    assert {root[each.key].attrs["bin"] for each in store.scans} == {root.attrs["options"]["bin"]}
    members = root.members(max_depth=None)
    assert all(it[...].shape == it.shape for _, it in members if isinstance(it, zarr.Array))

    spoil(file := next(store.path.glob(f"{store.scans[0].key}/*/0/logit/c.0")), "flipped")
    with pytest.raises(scanner.ScanError, match=str(file)):
        store.peaks(before[0])


def test_a_migration_may_stop_at_any_write(released, monkeypatch):
    write_all, store = Folder.write_all, released / "networks.zarr"
    right = scanner.open_store(store).peaks("MAX").tolist()

    def write_and_check(self, contents):
        for key, content in contents.items():
            write_all(self, {key: content})
            assert scanner.open_store(store).peaks("MAX").tolist() == right

    monkeypatch.setattr(Folder, "write_all", write_and_check)
    assert add_factor(released, "networks").record["format_version"] == 2


@pytest.mark.parametrize("name", ["networks", "matrix"])
@pytest.mark.parametrize("state", ["gone", "empty", "zeros"])
def test_a_lost_file_of_format_1_gives_the_right_result_or_is_named(released, name, state):
    def contents():
        store = scanner.open_store(released / f"{name}.zarr")
        (contig,) = store.layout.names
        return [
            (store.peaks(it).tolist(), store.track(contig, it).tobytes()) for it in store.factors
        ]

    right = contents()
    for file, whole in snapshot(released / f"{name}.zarr").items():
        if whole:
            spoil(file, state)
            try:
                assert contents() == right, file
            except scanner.ScanError as error:
                assert str(file) in str(error)
            file.write_bytes(whole)


def test_flipped_bits_in_format_1_never_give_what_no_scan_could(released):
    store, refused = released / "networks.zarr", 0
    files = sorted([*store.rglob("c.*"), *store.glob("scans/*/zarr.json"), store / "zarr.json"])
    for seed, file in enumerate(files * 4):
        whole = file.read_bytes()
        spoil(file, "flipped", seed=seed)
        try:
            opened = scanner.open_store(store)
            for name in opened.factors:
                assert np.nanmax(opened.track(opened.layout.names[0], name)) <= 1
                peaks = opened.peaks(name, threshold=0.01)
                assert (
                    (peaks["start"] <= peaks["summit"]) & (peaks["summit"] < peaks["end"])
                ).all()
        except scanner.ScanError:
            refused += 1
        file.write_bytes(whole)
    assert refused > 2 * len(files)


def test_a_lost_chunk_of_format_1_is_repaired_and_not_taken_for_whole(released, written):
    store = scanner.open_store(released / "networks.zarr")
    for scan in store.scans:
        (store.path / scan.key / "track/c.0.1").unlink()
    scan_again(released, ["MAX"])
    assert written == [1]
    require_same_exports(released, "networks", "MAX")
    with pytest.raises(scanner.ScanError, match=r"track/c\.0\.1"):
        require_same_exports(released, "networks", "CTCF")


def test_a_scan_too_damaged_to_migrate_does_so_once_it_is_restored(released):
    store = scanner.open_store(released / "networks.zarr")
    folder = store.path / store.result("MAX").scan.key
    (folder / "peaks/0/logit/c.0").rename(released / "copy")
    add_factor(released, "networks")
    (released / "copy").rename(folder / "peaks/0/logit/c.0")
    (folder / "track/c.0.1").unlink()
    scan_again(released, ["MAX"])
    require_same_exports(released, "networks", "MAX")


def test_a_finished_command_leaves_format_1_as_it_is(released, written):
    assert scan_again(released, ["CTCF", "SPI1"]).record["format_version"] == 1
    assert written == []


def test_a_scan_that_an_earlier_release_left_unfinished_begins_afresh(released, caplog):
    store = scanner.open_store(released / "networks.zarr")
    model, file = store.result("MAX").model, store.path / store.scans[1].key / "zarr.json"
    group = json.loads(file.read_text())
    group["attributes"]["finished"] = None
    file.write_text(json.dumps(group))
    again = scanner.scan(released / "genome.fa.gz", model=model, store=store.path, workers=1)
    assert again.factors == ["CTCF", "SPI1", "MAX"] and "afresh" in caplog.text


def test_the_scans_cut_off_is_known(released):
    assert scanner.open_store(released / "networks.zarr").scan_threshold("SPI1") == 0.401


@pytest.mark.parametrize("name", ["dssca", "deepbind", "matrix"])
def test_a_model_gives_its_scores(released, name):
    if name == "deepbind":
        pytest.importorskip("torch")
    found = scanner.score_sequences(
        released / "sequences.fa", model=released / f"{name}.safetensors"
    )
    expected = pd.read_table(released / f"{name}.scores.tsv")
    np.testing.assert_allclose(found["score"], expected["score"], atol=1e-4)


def test_a_store_whose_tables_zarr_itself_wrote_opens_whole(tmp_path):
    shutil.unpack_archive(DATA / "format1.zarr.zip", tmp_path / "old.zarr")
    store = scanner.open_store(tmp_path / "old.zarr")
    assert store.result().model.format1_checksum == REFERENCE.format1_checksum
    assert store.track("c:281-300").tolist() == pytest.approx([0.999, 1.0])
    assert store.peaks()[["contig", "start", "end", "summit", "strand"]].tolist() == [
        ("c", 250, 351, 300, ".")
    ]
