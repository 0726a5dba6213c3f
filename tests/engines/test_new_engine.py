"""A new engine is one file and one line of the table."""

import re
import subprocess
import sys

import numpy as np
import pytest
from helpers import REFERENCE, REFERENCE_FILE, read_track, write_fasta
from reference import sigmoid

import scanner.engines
from scanner.engines import ENGINES, Entry
from scanner.engines.devices import choose_devices

FILE = '''
import numpy as np

from scanner.core.bases import WINDOW, clean_windows
from scanner.engines.base import BaseByBaseEngine


class CountingEngine(BaseByBaseEngine):
    """A tenth for each G and C."""

    def __init__(self, model):
        pass

    def window_logits(self, codes):
        seen = np.cumsum(np.r_[0, np.isin(codes, [1, 2])])
        return np.where(clean_windows(codes), (seen[WINDOW:] - seen[:-WINDOW]) / 10, np.nan)
'''
LINE = Entry("engines.counting:CountingEngine", like="fused")


@pytest.fixture
def run(command, monkeypatch, tmp_path):
    (tmp_path / "counting.py").write_text(FILE)
    monkeypatch.setattr(scanner.engines, "__path__", [*scanner.engines.__path__, str(tmp_path)])
    monkeypatch.setitem(ENGINES, "counting", LINE)
    write_fasta(tmp_path / "g.fa", {"c": "A" * 200 + "GCG" + "A" * 200})
    return lambda *words: command(*words, "--model", REFERENCE_FILE, "--engine", "counting")


def test_scan_score_and_variants_use_it(run, tmp_path):
    assert run("--genome", "g.fa", "--out", "x.bw", "--bin", 1, "--workers", 1).status == 0
    track = read_track(tmp_path / "x.bw", "c")
    np.testing.assert_allclose(track[[100, 150, 200]], sigmoid(np.r_[0, 0.1, 0.3]), atol=6e-4)
    assert scanner.open_store(tmp_path / "x.zarr").scans[0].record.engine == "counting"

    best = run("score", "--sequences", "g.fa").out.splitlines()[1].split("\t")
    assert float(best[2]) == pytest.approx(sigmoid(0.3), abs=1e-5)

    header = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"
    (tmp_path / "v.vcf").write_text(header + "c\t202\t.\tC\tT\t.\t.\t.\n")
    effect = run("variants", "--genome", "g.fa", "--vcf", "v.vcf").out.splitlines()[1].split("\t")
    assert float(effect[8]) == pytest.approx(-0.1, abs=1e-5)


def test_it_stays_on_the_cpu_beside_a_gpu(run, machine):
    assert choose_devices("auto", "counting", [REFERENCE]) == ["cpu"]
    result = run("--genome", "g.fa", "--out", "x.bw", "--device", "cuda")
    assert result.status == 1 and "--engine counting runs on no GPU" in result.err


def test_help_names_it():
    script = f"""
from scanner.engines import ENGINES, Entry
ENGINES["counting"] = {LINE!r}
from scanner.cli.main import main
for name in ("scan", "score", "variants"):
    main([name, "--help"])
"""
    shown = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert len(re.findall(r"--engine auto\|fused\S*\|counting", shown)) == 3
