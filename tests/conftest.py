import importlib.util
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
from helpers import CTCF_SITE, REFERENCE, REFERENCE_FILE, planted, write_fasta
from reference import reverse_complement

import scanner

# The modules that hold on to CuPy, and so are imported afresh when its stand-in comes and goes.
_ON_CUPY = [
    f"scanner.engines.cuda.{name}"
    for name in ("library", "gpu", "gpu_engine", "fused", "gpu_torchscript")
]


def pytest_configure(config):
    """Keep compiled code between runs, but out of the user's cache."""
    os.environ["TFBS_SCAN_CACHE"] = str(config.rootpath / ".pytest_cache")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """pytest-xdist cannot send the undecodable bytes of a path that a test has logged."""
    report = yield
    report.sections = [
        (title, text.encode(errors="backslashreplace").decode()) for title, text in report.sections
    ]
    return report


@pytest.fixture
def machine(monkeypatch, request):
    """Put the stand-in in CuPy's place, and return its description of a machine with one gpu."""
    from scanner.engines.cuda import check

    path = request.config.rootpath / "tests/cuda/stand_in/cupy.py"
    spec = importlib.util.spec_from_file_location("cupy", path)
    cupy = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    spec.loader.exec_module(cupy)
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    if not request.node.get_closest_marker("whole_trial"):  # a simulated one takes a second
        short_trial = check.trial_codes()[:140]
        monkeypatch.setattr(check, "trial_codes", lambda: short_trial)
    for name in _ON_CUPY:
        monkeypatch.delitem(sys.modules, name, raising=False)
    yield cupy.machine
    for name in _ON_CUPY:
        sys.modules.pop(name, None)


@pytest.fixture
def real_gpu():
    """Skip only for want of a GPU: one that is there but cannot start fails the test."""
    if not pytest.importorskip("cupy", reason="needs CuPy and a GPU").cuda.is_available():
        pytest.skip("needs a GPU")
    return "cuda:0"


@pytest.fixture(params=["cpu", "simulated", "gpu"])
def device(request):
    """The CPU, the GPU's kernels run on the host, and a real GPU if there is one."""
    if request.param != "cpu":
        request.getfixturevalue("machine" if request.param == "simulated" else "real_gpu")
    return "cpu" if request.param == "cpu" else "cuda:0"


@pytest.fixture(scope="session")
def contigs():
    """Sites on both strands, gaps, lower case, and contigs too short for a window."""
    sites = {400: CTCF_SITE, 1000: reverse_complement(CTCF_SITE), 2100: CTCF_SITE}
    first = planted(2503, sites, seed=1)
    return {
        "chr2": first[:700].lower()
        + first[700:1300]
        + "N" * 230
        + first[1530:1800]
        + "R"
        + first[1801:],
        "chr10": planted(650, {20: CTCF_SITE, 630: CTCF_SITE}, seed=2),
        "empty": "",
        "hundred": planted(100, {50: CTCF_SITE}, seed=3),
        "one": planted(101, {50: CTCF_SITE}, seed=4),
        "gap": "N" * 300,
    }


@pytest.fixture
def genome(tmp_path, contigs):
    return write_fasta(tmp_path / "genome.fa", contigs)


@pytest.fixture
def scan(tmp_path, genome):
    """Scan with the reference model to `<name>.bw`, `.bed` and `.zarr`."""

    def run(name="out", **options):
        out = tmp_path / f"{name}.bw"
        defaults = {"genome": genome, "model": REFERENCE, "out": out, "workers": 1, "quiet": True}
        store = scanner.scan(**{**defaults, **options})
        return SimpleNamespace(store=store, track=out, peaks=out.with_suffix(".bed"))

    return run


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run the command line in this process, in the test's folder."""
    from scanner.cli.main import main

    monkeypatch.chdir(tmp_path)

    def run(*words):
        status = main([str(word) for word in words])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """The bigWig and the BED of `processes.SCAN`, from one worker and one chunk."""
    from processes import REGION, outputs

    folder = tmp_path_factory.mktemp("undisturbed")
    options = {**REGION, "chunk": None, "workers": 1, "quiet": True}
    scanner.scan(model=REFERENCE_FILE, out=folder / "out.bw", **options)
    return outputs(folder)


@pytest.fixture
def mounted():
    """Return words that run a command with a tmpfs over a folder, which only it sees."""

    def prefix(folder, size, then='exec "$@"'):
        script = f'mount -t tmpfs -o size={size} none "$0" && {then}'
        return ["unshare", "--map-root-user", "--mount", "sh", "-c", script, str(folder)]

    if not shutil.which("unshare") or subprocess.run([*prefix("/mnt", "1m"), "true"]).returncode:
        pytest.skip("needs user namespaces")
    return prefix


@pytest.fixture
def written(monkeypatch):
    """The chunks written from now on. Setting `limit` interrupts the run at that many."""

    from scanner.store.scans import Scan

    class Chunks(list):
        limit = None

    chunks, write = Chunks(), Scan.write_chunk

    def spy(self, chunk, *results):
        if len(chunks) == chunks.limit:
            raise KeyboardInterrupt
        chunks.append(chunk)
        write(self, chunk, *results)

    monkeypatch.setattr(Scan, "write_chunk", spy)
    return chunks
