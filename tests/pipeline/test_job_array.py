"""`plan`, `part` and `finish`, by hand and through Snakemake."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from browsing import EXECUTABLE
from helpers import REFERENCE, REFERENCE_FILE, random_model
from processes import SCAN, leftovers, outcome, outputs, tfbs_scan

import scanner
from scanner.genome.references import GenomeFile
from scanner.pipeline.planning import forecast, plan_scans
from scanner.pipeline.reuse import Reuse, Work
from scanner.store.layout import Layout
from scanner.store.locking import locked
from scanner.store.queries import Store
from scanner.store.records import FORMAT, Header, Scoring
from scanner.store.root import Root

SNAKEFILE = Path(__file__).parents[2] / "workflows/snakemake/Snakefile"


@pytest.fixture
def planned(genome, tmp_path):
    scanner.plan(genome, model=REFERENCE, out=tmp_path / "out.bw", parts=2, chunk=500)
    return tmp_path / "out.zarr"


def test_parts_in_any_order_give_the_same_bytes(command, tmp_path, undisturbed, monkeypatch):
    printed = command("plan", *SCAN, "--parts", 7).out
    rows = dict(line.split("\t") for line in printed.splitlines())
    assert list(rows) == ["parts", "work", "time", "disk", "files"]
    assert (rows["parts"], rows["work"]) == ("7", "120,000 bp in 60 chunks")

    for number in (6, 2):
        assert command("part", "out.zarr", number, "--workers", 1).status == 0
    early = command("finish", "out.zarr")
    assert early.status == 1 and "lacks 5 of 7 parts: 1,3-5,7\n" in early.err
    assert not (tmp_path / "out.bw").exists()
    again = json.loads(command("plan", *SCAN, "--json").out)
    assert (again["parts"], again["chunks"]) == (7, 60 - 8 - 9)

    with contextlib.ExitStack() as stack:
        twins = [stack.enter_context(tfbs_scan(tmp_path, "part", "out.zarr", 1)) for _ in "ab"]
        for number in (7, 5, 4, 3, 2):
            command("part", "out.zarr", number, "--workers", 1)
        assert [outcome(twin)[0] for twin in twins] == [0, 0]
    monkeypatch.chdir("/")
    for words in (["finish"], ["part", 3], ["finish"]):
        assert command(words[0], tmp_path / "out.zarr", *words[1:]).status == 0
    assert outputs(tmp_path) == undisturbed
    assert leftovers(tmp_path) == []


def test_a_part_outside_the_plan_or_without_one(planned, scan, command):
    for number in (0, 3):
        assert "from 1 to 2" in command("part", planned, number).err
    assert "has no plan" in command("finish", scan("plain").store.path).err


def test_a_part_takes_a_touched_genome_but_no_other(planned, genome):
    os.utime(genome, (0, 0))
    scanner.part(planned, 1, workers=1)
    genome.write_text(genome.read_text().replace("A", "C"))
    with pytest.raises(scanner.ScanError, match="is not the file that the scan began with"):
        scanner.part(planned, 2, workers=1)


def test_a_part_of_another_version_is_refused(planned, monkeypatch):
    monkeypatch.setattr("scanner.pipeline.job_array.VERSION", "9.9")
    with pytest.raises(scanner.ScanError, match=r"planned by tfbs-scan .*, not 9\.9"):
        scanner.part(planned, 1)


def test_finish_keeps_a_file_that_appeared_and_a_scan_can_take_over(planned, scan, tmp_path):
    for number in (1, 2):
        scanner.part(planned, number, workers=1)
    (tmp_path / "out.bed").write_text("mine")
    with pytest.raises(scanner.ScanError, match="did not write it"):
        scanner.finish(planned)
    (tmp_path / "out.bed").unlink()
    scan(), scan("fresh")
    assert outputs(tmp_path) == outputs(tmp_path, "fresh")


@pytest.mark.parametrize("workers, bin", [(1, 10), (5000, 10), (5000, 1)])
def test_sixty_factors_on_hg19_stay_under_20_000_files(tmp_path, workers, bin):
    lengths = {f"chr{number}": 125_000_000 for number in range(25)}
    regions = {name: np.array([[0, length]]) for name, length in lengths.items()}
    layout = Layout.of_genome(lengths, regions, bin)
    models = [random_model(0, filters=4, name=str(number)) for number in range(60)]
    header = Header(FORMAT, 2, GenomeFile("", ""), None, Scoring(bin, "mean", "both"), [], {})
    with locked(tmp_path / "big.zarr") as storage:
        store = Store(Root.create(storage, header, layout, None))
        scans = plan_scans(store, Reuse(store, models), True, None, workers)
    expected = forecast(Work(header, None, layout, models, True), scans, [], "fused")
    assert 2 * len(scans[0].chunks) < expected.files < 20_000


def test_the_forecast_of_files_holds(tmp_path, genome, monkeypatch):
    models = [REFERENCE, random_model(1), random_model(2, name="third")]
    store = tmp_path / "x.zarr"
    expected = scanner.plan(genome, model=models, store=store, chunk=100)
    scanner.part(store, 1, workers=1)
    monkeypatch.setattr("scanner.store.peak_tables.Parts.delete", lambda self: None)
    scanner.finish(store)
    assert 0.8 * expected.files < len(list(store.rglob("*"))) <= expected.files


def test_snakemake_goes_from_a_genome_to_tracks(tmp_path, genome, scan):
    awkward = "it's $(touch hacked) é"
    config = {
        "genome": str(shutil.copy(genome, tmp_path / f"{awkward}.fa")),
        "models": [str(REFERENCE_FILE)],
        "results": awkward,
        "parts": 2,
        "options": ["--chunk", 1000, "--assembly", awkward],
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    words = "--snakefile", SNAKEFILE, "--configfile", "config.json", "--cores", "2"
    env = {"PATH": f"{EXECUTABLE.parent}:{os.environ['PATH']}", "XDG_CACHE_HOME": str(tmp_path)}
    subprocess.run(
        [sys.executable, "-m", "snakemake", *words], cwd=tmp_path, env=os.environ | env, check=True
    )
    store = scanner.open_store(tmp_path / awkward / "scan.zarr")
    assert store.header.assembly == awkward
    scan(model=REFERENCE_FILE)
    assert outputs(tmp_path / awkward, store.factors[0]) == outputs(tmp_path)
    assert not (tmp_path / "hacked").exists()
