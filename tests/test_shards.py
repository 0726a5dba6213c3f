"""The store's own reading and writing of shards, against zarr's."""

import numpy as np
import pytest
import zarr
from zarr.codecs import BloscCodec

from scanner.results import PEAK
from scanner.store.peak_table import fill_table, read_block
from scanner.store.place import Place
from scanner.store.shards import DamagedShardError, read_blocks


@pytest.mark.parametrize("rows", [0, 1, 3, 4, 24, 53])
def test_zarr_reads_a_table_of_any_number_of_blocks_and_files(rows, tmp_path, monkeypatch):
    monkeypatch.setattr("scanner.store.peak_table._BLOCK_ROWS", 3)
    place, peaks = Place(tmp_path, writable=True), np.zeros(rows, PEAK)
    for number, name in enumerate(PEAK.names):
        peaks[name] = np.arange(rows) - number
    fill_table(place, "table", PEAK, rows, np.array_split(peaks, 5))

    table = zarr.open_group(tmp_path / "table", mode="r")
    for name in PEAK.names:
        np.testing.assert_array_equal(table[name][:], peaks[name], strict=True)
    blocks = [read_block(place, "table", PEAK, rows, number) for number in range(-(-rows // 3))]
    np.testing.assert_array_equal(np.concatenate([peaks[:0], *blocks]), peaks)


@pytest.fixture
def by_zarr(tmp_path):
    """A shard whose middle block zarr leaves out, and a function that reads a block of it."""
    values = np.array([[1, 2, 3, 4], [9, 9, 9, 9], [5, 6, 9, 8]], np.uint16)
    options = {"chunks": (1, 4), "shards": (3, 4), "compressors": BloscCodec(), "fill_value": 9}
    zarr.create_array(tmp_path, data=values, **options)

    def read(number):
        block = np.full(4, 9, np.uint16)
        read_blocks(Place(tmp_path, writable=False), {"c/0/0": block}, number, 3)
        return block

    return values, tmp_path / "c/0/0", read


def test_zarr_s_shard_is_read(by_zarr):
    values, _, read = by_zarr
    np.testing.assert_array_equal([read(number) for number in range(3)], values)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda content: b"",
        lambda content: content[:-1],
        lambda content: bytes(len(content)),
        lambda content: bytes(16) + content[16:],
        lambda content: content[:-30] + b"\1" + content[-29:],
    ],
)
def test_a_damaged_shard_is_refused(spoil, by_zarr):
    _, file, read = by_zarr
    file.write_bytes(spoil(file.read_bytes()))
    with pytest.raises(DamagedShardError):
        read(0)
