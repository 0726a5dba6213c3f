"""The tutorial's commands run as printed, and what it says of their results is true."""

import io
import re

import pandas as pd
from tutorial_steps import TEXT, prepare

import scanner

CD40_START = 44_746_910


def test_the_tutorial_is_true(command, tmp_path):
    printed = {}
    for words in prepare(tmp_path):
        result = command(*words)
        assert result.status == 0, result.err
        printed[words[0]] = result.out

    best = pd.read_table(io.StringIO(printed["annotate"])).nlargest(2, "probability")
    assert set(best.gene) == {"CD40"}
    assert sorted(round(best.distance / 1000)) == [10, 15]
    assert "precision" in printed["models"]
    store = scanner.open_store("all.zarr")
    assert (store.peaks("SPI1")["summit"] < CD40_START).sum() >= 2
    assert abs(store.peaks("RELA")["summit"] - CD40_START).min() < 1000

    assert f"'s {len(pd.read_table('atac.bed', comment='#', header=None))} ATAC-seq" in TEXT
    assert {"POU", "IRF", "SPI1", "PAX5"} <= set(pd.read_table("families.tsv").family[:12])

    calls = {
        f"{row.pos:,}": "none" if row.call == "none" else f"{row.family.split()[0]} {row.call}"
        for row in pd.read_table("best.tsv").itertuples()
    }
    assert calls == dict(re.findall(r"(?m)^\| ([\d,]+) \|.*\| (.*) \|$", TEXT))
    bases = pd.read_table("site.sites.tsv", index_col="pos")
    assert 3_799_191 in bases.filter(like="delta_").sum(axis=1).nsmallest(5).index
