import numpy as np
import pandas as pd
import pytest
from helpers import CTCF_SITE, REFERENCE, REFERENCE_FILE, random_model

import scanner
from scanner.core.bases import encode

# Unsorted and overlapping; one is longer than a chunk, one empty, and one in a gap.
BED = """chr2\t2050\t2150\tsite\t0\t-
chr10\t0\t650\t=whole\t0\t+
chr2\t0\t2503\tlong\t0\t.
chr2\t390\t391\tbase\t0\t.
chr2\t500\t500\tempty\t0\t.
gap\t10\t200\tgap\t0\t.
chr2\t340\t420\tsite\t0\t+
"""
MODELS = [
    REFERENCE,
    scanner.matrix_model("even", np.eye(4)[encode(CTCF_SITE[1:])]),
    random_model(1, filters=4),
]


@pytest.fixture
def bed(tmp_path, monkeypatch):
    monkeypatch.setattr("scanner.analysis.region_scores._CHUNK", 170)
    (tmp_path / "r.bed").write_text(BED)
    return tmp_path / "r.bed"


@pytest.mark.parametrize("source", ["genome", "store"])
def test_each_region_has_the_highest_score_of_a_scan(bed, genome, tmp_path, source):
    store = scanner.scan(genome, model=MODELS, store=tmp_path / "x.zarr", bin=1, chunk=700)
    given = {"store": store} if source == "store" else {"genome": genome, "model": MODELS}
    table = scanner.score_regions(bed, **given)
    rows = [line.split("\t") for line in BED.splitlines()]
    assert table.iloc[:, :5].astype(str).to_numpy().tolist() == [[*it[:4], it[5]] for it in rows]
    for name in ("ref", "even", "random"):
        tracks = (store.track(it.chrom, name)[it.start : it.end] for it in table.itertuples())
        expected = [np.fmax.reduce(track, initial=np.nan) for track in tracks]
        np.testing.assert_allclose(table[name], expected, atol=6e-4)
    assert table["ref"].isna().tolist() == [False] * 4 + [True, True, False]


def test_the_command_writes_that_table(command, bed, genome):
    words = "score", "--model", REFERENCE_FILE, "--regions", bed
    assert command(*words, "--genome", genome, "--out", "x.tsv").status == 0
    found, expected = (
        pd.read_table("x.tsv"),
        scanner.score_regions(bed, genome=genome, model=REFERENCE),
    )
    np.testing.assert_allclose(found["reference"], expected["ref"], rtol=1e-3)
    assert found["name"][1] == "'=whole"
    assert command(*words).status == 2


def test_anndata_has_a_row_for_each_region_under_its_own_name(command, bed, genome):
    import anndata

    bed.write_text(BED + "absent\t1\t9\t.\t0\t.\n")
    words = "score", "--model", REFERENCE_FILE, "--genome", genome, "--regions", bed, "chr2:391-410"
    run = command(*words, "--out", "x.h5ad")
    assert run.status == 0 and "no value for absent" in run.err
    data = anndata.read_h5ad("x.h5ad")
    names = "site =whole long base empty gap site-1 absent:1-9 chr2:391-410"
    assert (list(data.obs_names), list(data.var_names)) == (names.split(), ["reference"])
    expected = scanner.score_regions([bed, "chr2:391-410"], genome=genome, model=REFERENCE)
    np.testing.assert_array_equal(data.X[:, 0], expected["ref"])
    assert data.obs.to_numpy().tolist() == expected.iloc[:, :5].to_numpy().tolist()
    assert np.isnan(data.X[-2, 0]) and data.X[-1, 0] > 0.5
    refused = command("score", "--tf", "CTCF", "--sequences", genome, "--out", "y.h5ad")
    assert ".h5ad is not written here" in refused.err
