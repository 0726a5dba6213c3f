"""The commands as a user runs them, among folders that they may not write to."""

import gzip
import os
import subprocess

import pytest
from browsing import EXECUTABLE, program
from helpers import REFERENCE_FILE, fasta_text, read_rows

SCAN = ["--model", REFERENCE_FILE, "--genome", "mes données/g é.fa.gz"]


@pytest.fixture
def run(tmp_path, contigs):
    (shelf := tmp_path / "mes données").mkdir()
    (shelf / "g é.fa.gz").write_bytes(gzip.compress(fasta_text(contigs).encode()))
    shelf.chmod(0o555)
    # Root may write anywhere until it gives that up.
    prefix = [program("setpriv"), "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    return lambda *words: subprocess.run(
        [*prefix, EXECUTABLE, *words], cwd=tmp_path, capture_output=True, text=True
    )


def test_an_unwritable_output_folder_is_named_before_any_work(run):
    result = run(*SCAN, "--threshold", "0.5", "--out", "mes données/out.bw")
    assert result.returncode == 1
    (message,) = result.stderr.splitlines()
    assert "mes données/out.bw: the folder is not writable" in message


def test_a_read_only_genome_is_scanned_and_a_read_only_store_viewed(run, tmp_path):
    (results := tmp_path / "résultats 1").mkdir()
    assert run(*SCAN, "--out", "résultats 1/out.bw").returncode == 0
    assert len(read_rows(results / "out.bed")) == 6
    for path in (results, *results.rglob("*")):
        path.chmod(0o555)

    view = ["view", "résultats 1/out.zarr", "--no-serve"]
    refused = run(*view)
    assert refused.returncode == 1 and "--out" in refused.stderr.splitlines()[-1]
    for threshold in ("0.5", "0.9"):
        assert run(*view, "--out", "ma vue", "--threshold", threshold).returncode == 0
        assert f"of {threshold} or more" in (tmp_path / "ma vue/hub/trackDb.txt").read_text()
