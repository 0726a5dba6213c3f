"""Stores by URL, on moto's S3 server."""

import contextlib
import logging
import os
import uuid

import pytest
from helpers import REFERENCE, random_model
from processes import Cluster, outputs

import scanner
from scanner.store import locking
from scanner.store.locking import locked
from scanner.store.storage import Bucket, Url

SECRET = "dummy-secret-key"


@pytest.fixture(scope="module")
def s3():
    import s3fs
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        settings = {
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "127.0.0.1",
        }
        for name, value in settings.items():
            patch.setenv(name, value)
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        patch.setenv(
            "AWS_ENDPOINT_URL", endpoint := "http://{}:{}".format(*server.get_host_and_port())
        )
        patch.setattr(locking, "BEAT_SECONDS", 0.2)
        files = s3fs.S3FileSystem(endpoint_url=endpoint, use_listings_cache=False)
        files.mkdir("bucket")
        yield files
        server.stop()


@pytest.fixture
def url(s3):
    return f"s3://bucket/{uuid.uuid4().hex}/my scan.zarr"


def test_scan_export_view_and_force(scan, url, s3, tmp_path, command):
    store = scan(store=url, chunk=1000, workers=2).store
    scan("local")
    assert outputs(tmp_path) == outputs(tmp_path, "local")
    assert command("export", url, "--out", "again.bw").status == 0
    assert (tmp_path / "again.bw").read_bytes() == outputs(tmp_path)[0]
    assert command("view", url, "--no-serve").status == 0
    assert (tmp_path / "my scan.view/hub/ref.bw").exists()
    keys = s3.find(url)
    assert not [key for key in keys if "/parts/" in key or "/." in key]
    assert not [key for key in keys if SECRET.encode() in s3.cat_file(key)]

    scan(store=url, bin=5, force=True)
    assert not [key for key in s3.find(url) if store.scans[0].id in key]


@pytest.mark.parametrize("content", [None, b""])
def test_a_lost_or_emptied_chunk_is_named_and_repaired(scan, url, s3, tmp_path, content):
    key = f"{url}/{scan(store=url, chunk=1000).store.scans[0].key}/track/c.0.1"
    whole = s3.cat_file(key)
    s3.rm(key) if content is None else s3.pipe_file(key, content)
    with pytest.raises(scanner.ScanError, match=key):
        scanner.export(url, tmp_path / "again.bw")
    scan(store=url)
    assert s3.cat_file(key) == whole


def test_a_job_array_and_then_a_cluster(scan, url, genome, tmp_path):
    models, out = [REFERENCE, random_model(1)], tmp_path / "{tf}.bw"
    scanner.plan(genome, model=models, out=out, store=url, parts=2, chunk=1000)
    scanner.part(url, 1, workers=1)
    with pytest.raises(scanner.ScanError, match="lacks 1 of 2 parts: 2"):
        scanner.finish(url)
    with contextlib.ExitStack() as stack:
        cluster = Cluster(tmp_path, stack)
        stack.enter_context(cluster.worker())
        store = scan(model=models, out=out, store=url, scheduler=cluster.file).store
    assert store.scans[0].record.resumed_at_bp > 0
    scan()
    assert outputs(tmp_path, "ref") == outputs(tmp_path)


def test_a_live_run_holds_the_store_and_a_dead_one_does_not(scan, url, s3):
    with locked(Url(url)), pytest.raises(scanner.ScanError, match="another run is using s3://"):
        scan(store=url)
    s3.pipe_file(f"{url}/.lock", b"a run that was killed")
    assert scan(store=url).store.factors == ["ref"]


def test_a_run_whose_lease_was_taken_stops_writing(url, monkeypatch):
    other = Bucket(Url(url), writable=True)
    monkeypatch.setattr(locking, "BEAT_SECONDS", 2)
    with pytest.raises(scanner.ScanError, match="another run"), locked(Url(url)) as stalled:
        other.write(".lock", b"the next run")
        monkeypatch.setattr(locking, "BEAT_SECONDS", 0)
        stalled.write("zarr.json", b"{}")
    assert other.names() == [".lock"]


def test_other_data_and_missing_buckets_are_refused(scan, url, s3):
    s3.pipe_file(f"{url}/thesis.txt", b"years of work")
    with pytest.raises(scanner.ScanError, match="is not a tfbs-scan store"):
        scan(store=url, force=True)
    assert len(s3.find(url)) == 1
    with pytest.raises(scanner.ScanError, match=r"cannot use s3://missing/x\.zarr: .*bucket"):
        scan(store="s3://missing/x.zarr")


@pytest.mark.parametrize("url", [f"s3://me:{SECRET}@bucket/x.zarr", f"s3://bucket/x?key={SECRET}"])
def test_credentials_in_a_url_are_refused_and_not_repeated(s3, command, url):
    result = command("export", url, "--out", "x.bw")
    assert result.status == 2 and "AWS_" in result.err and SECRET not in result.err
