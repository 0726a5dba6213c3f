"""Stored tracks as arrays and frames, TorchScript, and every Python example in the manual."""

import json
import pickle
import re
import textwrap
from pathlib import Path

import numpy as np
import pytest
import reference
from example_files import provide
from helpers import REFERENCE, REFERENCE_FILE, random_sequence

from scanner.core.bases import encode

ROOT = Path(__file__).parents[2]
NOT_RUN = re.compile(r"# Not run by the tests: \w")


def examples(page):
    """Return the code of each block, padded so that a traceback gives the page's line."""
    text = page.read_text()
    blocks = re.finditer(r"(?ims)^ *(```+|~~~+) *py\w*[^\n]*\n(.*?)^ *\1", text)
    return ["\n" * text.count("\n", 0, it.start(2)) + textwrap.dedent(it[2]) for it in blocks]


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if examples(page)]


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    """A page's blocks share one namespace. One that opens with `NOT_RUN` is only compiled."""
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for code in examples(page):
        compiled = compile(code, str(page), "exec")
        if not NOT_RUN.match(code.lstrip()):
            if "torch" in code:
                pytest.importorskip("torch")
            provide(code)
            exec(compiled, namespace)


def test_the_examples_are_found():
    assert len(examples(ROOT / "docs/python.md")) >= 4


def test_a_track_is_also_a_dask_array_and_a_frame(scan, contigs, tmp_path):
    store = scan(chunk=400, tf="MAX", out=None, store=tmp_path / "two.zarr").store
    for region in ("chr2", "chr2:391-1,611", "chr10:5"):
        lazy = pickle.loads(pickle.dumps(store.dask_track(region, "ref")))
        np.testing.assert_array_equal(lazy.compute(), store.track(region, "ref"))
    whole = store.dask_track(tf="max")
    parts = [store.track(name, "MAX") for name in store.layout.names if contigs[name]]
    np.testing.assert_array_equal(whole.compute(), np.concatenate(parts))
    assert whole.npartitions > 3

    frame = store.frame("chr2:2,395-2,503")
    assert list(frame) == ["chrom", "start", "end", "MAX", "ref"]
    assert (frame.start[0], frame.end[0], frame.end.max()) == (2390, 2400, 2503)
    np.testing.assert_array_equal(frame.ref, store.track("chr2:2,395-2,503", "ref"))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_torchscript_gives_a_scans_logits(command, tmp_path):
    torch = pytest.importorskip("torch")
    assert command("models", REFERENCE_FILE, "--torchscript", "model.pt").status == 0
    extra = {"card.json": ""}
    network = torch.jit.load(tmp_path / "model.pt", _extra_files=extra)
    assert json.loads(extra["card.json"])["name"]

    windows = [random_sequence(101, seed) for seed in range(3)] + ["N" + random_sequence(100)]
    expected = [reference.track(REFERENCE.tensors, window)[50] for window in windows]
    codes = torch.tensor(np.array([encode(window) for window in windows]))
    one_hot = torch.nn.functional.one_hot(codes.long(), 5)[..., :4].mT
    for given in (codes, one_hot, one_hot.bool()):
        np.testing.assert_allclose(network(given).sigmoid().detach(), expected, rtol=1e-4)
    with pytest.raises(torch.jit.Error, match="expected batch x 101"):
        network(codes[:, :100])
    assert "exists" in command("models", "CTCF", "--torchscript", "model.pt").err
    assert command("models", "--torchscript", "other.pt").status == 2
