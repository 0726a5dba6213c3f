import json
import os
import pty
import subprocess
import sys
import termios
from pathlib import Path

import pytest
import zarr
from helpers import REFERENCE_FILE, read_rows, snapshot

from scanner.core.progress import progress_bar

EXECUTABLE = Path(sys.executable).with_name("tfbs-scan")
SCAN = ["--tf", "ctcf", "--genome", "genome.fa", "--out", "out.bw"]


def test_the_default_command_writes_three_outputs_and_nothing_else(command, genome, tmp_path):
    result = command(*SCAN)
    assert (result.status, result.out) == (0, "")
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "genome.fa",
        "out.bed",
        "out.bw",
        "out.zarr",
    ]
    assert command("scan", *SCAN, "--quiet").err == ""


def test_other_places_with_spaces_and_accents(command, genome, tmp_path):
    (tmp_path / "mes données").mkdir()
    genome.rename("mes données/gé nome.fa")
    words = ["--model", REFERENCE_FILE, "--genome", "mes données/gé nome.fa", "--no-track"]
    assert command(*words, "--peaks", "mes données/pics é.bed", "--store", "là.zarr").status == 0
    assert command("export", "là.zarr", "--out", "again.bed").status == 0
    assert len(read_rows(tmp_path / "mes données/pics é.bed")) == 6
    assert read_rows(tmp_path / "again.bed") == read_rows(tmp_path / "mes données/pics é.bed")


@pytest.mark.parametrize(
    "words, status, message",
    [
        (["--genome", "missing.fa"], 1, "missing.fa: no such genome file"),
        (["--genome", "notes.bed"], 1, "not a genome"),
        (["--genome", "."], 1, "is a folder"),
        (["--tf", "CTFC"], 1, "did you mean CTCF"),
        (["--model", "missing.safetensors"], 1, "no such model file"),
        (["--regions", "chr7"], 1, "names chr7, but the genome has chr2"),
        (["--regions", "chr2:500-100"], 1, "not after its end"),
        (["--regions", "chr2:a-b"], 1, "cannot read the region"),
        (["--regions", "chr2:9,000-9,500"], 1, "chr2 is 2,503 bp long"),
        (["--regions", "missing.bed"], 1, "no such BED file"),
        (["--regions", "one", "--exclude", "one"], 1, "no base is selected"),
        (["--out", "notes.bw"], 1, "notes.bed exists"),
        (["--out", "nowhere/out.bw"], 1, "nowhere does not exist"),
        (["--store", "folder", "--force"], 1, "folder is not a tfbs-scan store"),
        (["--store", "theirs.zarr", "--force"], 1, "theirs.zarr is not a tfbs-scan store"),
        (["--store", "notes.bed", "--force"], 1, "notes.bed is not a tfbs-scan store"),
        (
            ["--regions", "notes.bed", "--out", "notes.bw", "--force"],
            1,
            "both an output and an input",
        ),
        (["--out", "genome.fa", "--force"], 2, "must end in one of .bw"),
        (["--model", REFERENCE_FILE], 2, "put {tf} in the path"),
        (["--out", ".bw"], 2, "no name"),
        (["--bin", "0"], 2, "--bin must be"),
        (["--threshold", "2"], 2, "threshold must lie between"),
        (["--threshold", "nan"], 2, "threshold must lie between"),
        (["--strnad", "both"], 2, "--strand"),
    ],
)
def test_a_refusal_is_short_and_changes_nothing(command, genome, tmp_path, words, status, message):
    (tmp_path / "notes.bed").write_text("chr2\t1\t500\n")
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/thesis.txt").write_text("years of work")
    zarr.open_group(tmp_path / "theirs.zarr", mode="w")
    before = snapshot(tmp_path)
    result = command(*SCAN, *words)
    assert result.status == status
    assert message in result.err.splitlines()[-1]
    assert "Traceback" not in result.err
    assert snapshot(tmp_path) == before


def test_debug_shows_the_traceback(command):
    assert "Traceback" in command(*SCAN, "--debug").err


def test_models(command):
    assert "CTCF" in [card["name"] for card in json.loads(command("models", "--json").out)]
    assert "CTCF" in command("models").out
    assert "hg19" in command("models", "ctcf").out


def test_help_imports_nothing_heavy():
    script = """
import sys
from scanner.cli.main import main
assert main(["--help"]) == 0
assert not {"numpy", "numba", "zarr", "dask", "torch"} & set(sys.modules)
"""
    run = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True)
    assert "--genome" in run.stdout and "export" in run.stdout


def test_progress_is_plain_lines_in_a_log(command, genome, monkeypatch):
    monkeypatch.setattr("scanner.core.progress._SECONDS_BETWEEN_LINES", 0)
    log = command(*SCAN, "--chunk", "1000", "--workers", "1").err
    assert "\r" not in log
    assert sum("bp/s" in line and "left" in line for line in log.splitlines()) == 3


def test_the_time_left_leaves_out_a_slow_start(monkeypatch, capsys):
    clock = [0]
    monkeypatch.setattr("tqdm.std.time", lambda: clock[0])
    with progress_bar("scan", 100, unit="bp", shown=True) as bar:
        for clock[0] in (60, 70):
            bar.update(10)
    assert capsys.readouterr().err == "scan: 20% of 100bp, 1.00bp/s, 01:20 left\n"


def test_progress_is_a_bar_on_a_terminal(genome, tmp_path):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    subprocess.run([EXECUTABLE, *SCAN], cwd=tmp_path, stderr=terminal, check=True)
    shown = os.read(screen, 10_000).decode()
    assert "\rCTCF: 100%|" in shown and "bp/s" in shown
