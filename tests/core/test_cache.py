"""The cache is the user's alone."""

import gzip
import os
import stat

import pytest

from scanner.core.cache import cache_entry
from scanner.genome.references import open_genome

KEY, OTHER_KEY = "0" * 24, "1" * 24


@pytest.fixture
def parent(tmp_path, monkeypatch):
    (folder := tmp_path / "shared").mkdir()
    folder.chmod(0o777)
    monkeypatch.setenv("TFBS_SCAN_CACHE", str(folder))
    umask = os.umask(0o022)
    yield folder
    os.umask(umask)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def open_to_others(folder):
    return [path for path in (folder, *folder.rglob("*")) if mode(path) & 0o077]


def put(path, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    path.chmod(mode)
    return path


def test_copies_and_indexes_are_private_and_the_parent_is_left_alone(parent, tmp_path):
    for name, content in {"a.fa": b">a\nACGT\n", "a.gz": gzip.compress(b">a\nACGT\n")}.items():
        (tmp_path / name).write_bytes(content)
        open_genome(tmp_path / name)
    assert len(list(parent.rglob("*.fai"))) == 2 and list(parent.rglob("*.fa"))
    assert not open_to_others(parent / "tfbs-scan")
    assert mode(parent) == 0o777


def test_an_open_cache_is_closed_and_loses_what_others_could_write(parent):
    cache = parent / "tfbs-scan"
    kept = [put(cache / kind / OTHER_KEY / "file") for kind in ("genomes", "peaks")]
    writable = put(cache / "code" / KEY / "module/kernel.py", 0o664)
    outside = put(parent / "notes")
    (cache / "code" / KEY / "link").symlink_to(outside)
    assert cache_entry("code", KEY) == cache / "code" / KEY
    assert not open_to_others(cache)
    assert all(path.exists() for path in kept) and not writable.exists()
    assert mode(outside) == 0o644


def test_another_users_cache_is_neither_used_nor_changed(parent, monkeypatch):
    theirs = put(parent / "tfbs-scan/code" / KEY / "module/kernel.nbi")
    monkeypatch.setattr("os.geteuid", lambda: os.getuid() + 1)
    entry = cache_entry("code", KEY)
    assert not list(entry.iterdir()) and not open_to_others(entry.parents[1])
    assert mode(theirs) == 0o644 and mode(parent / "tfbs-scan") == 0o755


@pytest.mark.parametrize("name", ["README.md", "genomes/hg19/hg19.fa"])
def test_a_project_of_the_caches_name_is_left_as_it_is(parent, name):
    own = put(parent / "tfbs-scan" / name, 0o664)
    os.utime(own.parent, (0, 0))
    copy = put(parent / "tfbs-scan/genomes" / OTHER_KEY / "copy.fa")
    assert cache_entry("genomes", KEY).parents[1] == parent / f"tfbs-scan-{os.geteuid()}"
    assert mode(own) == 0o664 and mode(parent / "tfbs-scan") == 0o755
    assert not open_to_others(copy.parent)


def test_without_a_place_for_it_the_cache_is_temporary_and_private(parent, monkeypatch):
    monkeypatch.setenv("TFBS_SCAN_CACHE", str(put(parent / "a file")))
    assert not open_to_others(cache_entry("code", KEY).parents[1])
