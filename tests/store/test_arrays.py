"""The store's own reading and writing of arrays, against zarr's."""

import numpy as np
import pytest
import zarr
from zarr.codecs import BloscCodec

from scanner.core.scores import PEAK
from scanner.store.arrays import Files
from scanner.store.peak_tables import PeakTable
from scanner.store.storage import Folder


@pytest.mark.parametrize("rows", [0, 1, 3, 4, 24, 53])
def test_zarr_reads_a_table_of_any_number_of_blocks_and_files(rows, tmp_path, monkeypatch):
    monkeypatch.setattr("scanner.store.peak_tables._BLOCK_ROWS", 3)
    folder, peaks = Folder(tmp_path, writable=True), np.zeros(rows, PEAK)
    for number, name in enumerate(PEAK.names):
        peaks[name] = np.arange(rows) - number
    table = PeakTable("table", PEAK, rows)
    checksums = table.fill(Files(folder, "", None), np.array_split(peaks, 5))
    assert sorted(checksums) == sorted(table.file_names())

    group = zarr.open_group(tmp_path / "table", mode="r")
    for name in PEAK.names:
        np.testing.assert_array_equal(group[name][:], peaks[name], strict=True)
    files = Files(folder, "", checksums)
    blocks = [table.read_block(files, number)[own] for number, own in table.blocks_of(0, rows)]
    np.testing.assert_array_equal(np.concatenate([peaks[:0], *blocks]), peaks)


def test_a_shard_of_zarrs_with_a_block_left_out_is_read(tmp_path):
    values = np.array([[1, 2, 3, 4], [9, 9, 9, 9], [5, 6, 9, 8]], np.uint16)
    options = {"chunks": (1, 4), "shards": (3, 4), "compressors": BloscCodec(), "fill_value": 9}
    zarr.create_array(tmp_path, data=values, **options)
    found, files = np.full_like(values, 9), Files(Folder(tmp_path, writable=False), "", None)
    for number, block in enumerate(found):
        files.read_blocks({"c/0/0": block}, number, 3, 4)
    np.testing.assert_array_equal(found, values)
