"""The factor × bin table."""

import gzip

import numpy as np
import pytest
from helpers import REFERENCE, random_model, read_rows

import scanner


@pytest.fixture
def store_of(scan, tmp_path):
    models = [REFERENCE, random_model(1, name="other one")]
    return lambda **options: scan(model=models, out=tmp_path / "{tf}.bw", **options).store


def expected_rows(store, size, statistic):
    rows, step = [["chrom", "start", "end", "ref", "other_one"]], size // 10
    for name, length in store.layout.contig_lengths.items():
        for start in range(0, length, size):
            tracks = [store.track(name, tf)[start // 10 :][:step] for tf in store.factors]
            known = [np.round(1000.0 * track[np.isfinite(track)]) for track in tracks]
            if len(known[0]):
                values = [f"{int(statistic(its) + 0.5) / 1000:.3f}" for its in known]
                rows.append([name, start, min(start + size, length), *values])
    return rows


@pytest.mark.parametrize("size, statistic", [(10, np.mean), (70, np.mean), (1000, np.max)])
def test_rows_are_the_stores_bins(store_of, tmp_path, monkeypatch, size, statistic):
    store = store_of(bin_stat=statistic.__name__, exclude="chr2:604-903")
    (whole,) = scanner.export(store.path, tmp_path / "whole.tsv", bin=size)
    assert read_rows(whole) == expected_rows(store, size, statistic)
    monkeypatch.setattr("scanner.exports.tables._MAX_BINS_AT_ONCE", 33)
    (packed,) = scanner.export(store.path, tmp_path / "cut.tsv.gz", bin=size, workers=3)
    assert gzip.decompress(packed.read_bytes()) == whole.read_bytes()


def test_factors_and_regions_choose_columns_and_rows(store_of, command, tmp_path):
    store = store_of(chunk=300)
    command("export", store.path, "--out", "x.tsv")
    header, *rows = read_rows(tmp_path / "x.tsv")
    regions = "--regions", "chr2:385-401", "chr2:403-404", "one"
    assert command("export", "--regions", "one", store.path, "--out", "one.tsv").status == 0
    assert command("export", store.path, "--out", "x.tsv", "--tf", "ref", *regions).status == 0
    chosen = [row for row in rows if row[0] == "one" or (row[0] == "chr2" and 380 <= row[1] <= 400)]
    assert len(chosen) == 4
    assert read_rows(tmp_path / "x.tsv") == [row[:4] for row in [header, *chosen]]


@pytest.mark.parametrize(
    "words, message",
    [
        (["x.tsv", "--bin", 15], "multiple of the store's 10"),
        (["x.bw", "--bin", 20], "is for tables"),
        (["x.csv"], ".tsv, .tsv.gz"),
    ],
)
def test_wrong_usage(scan, command, words, message):
    result = command("export", scan().store.path, "--out", *words)
    assert result.status == 2 and message in result.err
