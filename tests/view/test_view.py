"""The folder that `view` writes, and its server."""

import gzip
import http.client
import json
import os
import shutil
import socket
import stat
from urllib.parse import urlsplit
from xml.etree import ElementTree

import bbi
import psutil
import py2bit
import pysam
import pytest
from browsing import serving
from genome_files import WRITERS, two_bit, write_sparse_fasta
from helpers import (
    CTCF_SITE,
    REFERENCE,
    SLICE,
    fasta_text,
    planted,
    read_rows,
    snapshot,
    write_fasta,
)

import scanner
from scanner.genome.references import open_genome
from scanner.models.model import Model
from scanner.page.viewer import view_store
from scanner.view.scanned_genome import FlatFasta


def write_view(result, **options):
    return view_store(result.store.path, serve=False, **options)


def stanzas(path):
    blocks = path.read_text().split("\n\n")
    return [dict(line.split(" ", 1) for line in block.splitlines()) for block in blocks]


def as_shown(bases):
    return bases.upper().replace("R", "N")


def test_the_session_and_hub_open_on_the_best_peak_with_fixed_maximum_tracks(scan):
    result = scan()
    folder = write_view(result)
    peaks = result.store.peaks()
    best = peaks[peaks["logit"].argmax()]

    session = ElementTree.parse(folder / "igv-session.xml").getroot()
    contig, span = session.get("locus").split(":")
    first, last = map(int, span.split("-"))
    assert contig == best["contig"] and first <= best["summit"] + 1 <= last < first + 700
    assert all((folder / it.get("path")).is_file() for it in session.iter("Resource"))
    track = session.find("Panel/Track")
    assert (track.get("windowFunction"), track.get("autoScale")) == ("max", "false")
    assert [track.find("DataRange").get(end) for end in ("minimum", "maximum")] == ["0", "1"]

    assert stanzas(folder / "hub/genomes.txt")[0]["defaultPos"] == session.get("locus")
    signal, _ = stanzas(folder / "hub/trackDb.txt")
    wanted = {"windowingFunction": "maximum", "viewLimits": "0:1", "autoScale": "off"}
    assert wanted.items() <= signal.items()


@pytest.mark.parametrize("form", [*WRITERS, "2bit"])
def test_a_moved_assembly_hub_is_whole_and_igv_has_the_sequence(scan, tmp_path, contigs, form):
    (shelf := tmp_path / "read only").mkdir()
    genome = shelf / ("g.fa.gz" if "gzip" in form else "g")
    if form == "2bit":
        genome.write_bytes(two_bit(contigs))
    else:
        WRITERS[form](genome, fasta_text(contigs).encode())
    shelf.chmod(0o555)
    result = scan(genome=genome)
    folder = write_view(result, email="me@example.org")
    assert list(shelf.iterdir()) == [genome]

    places = json.loads((folder / "igv-genome.json").read_text())
    paths = [str(folder / path) for key, path in places.items() if key.endswith("URL")]
    with pysam.FastaFile(*paths) as fasta:
        assert as_shown(fasta.fetch("chr2")) == as_shown(contigs["chr2"])

    moved = (folder / "hub").rename(tmp_path / "public")
    shutil.rmtree(folder)
    (hub,) = stanzas(moved / "hub.txt")
    assert hub.keys() == {"hub", "shortLabel", "longLabel", "genomesFile", "email"}
    assert hub["email"] == "me@example.org"
    (home,) = stanzas(moved / hub["genomesFile"])
    assert {"organism", "defaultPos"} <= home.keys()
    with py2bit.open(str(moved / home["twoBitPath"])) as file:
        assert file.sequence("chr2") == as_shown(contigs["chr2"])
    signal, peaks = (moved / it["bigDataUrl"] for it in stanzas(moved / home["trackDb"]))
    assert signal.read_bytes() == result.track.read_bytes()
    rows = [row for row in read_rows(result.peaks) if row[0] == "chr2"]
    assert [row[3] for row in bbi.fetch_intervals(str(peaks), "chr2", 0, 2503)] == [
        row[3] for row in rows
    ]


def test_one_of_ucscs_assemblies_needs_no_sequence(scan, tmp_path):
    genome = write_sparse_fasta(tmp_path / "g.fa", "20", 63_025_520, "ACGT")
    folder = write_view(scan(genome=genome, regions="20:1-1000"))
    (home,) = stanzas(folder / "hub/genomes.txt")
    assert home["genome"] == "hg19" and "twoBitPath" not in home
    session = ElementTree.parse(folder / "igv-session-hg19.xml").getroot()
    assert session.get("genome") == "hg19" and session.get("locus").startswith("20:")
    assert "windowingFunction=maximum viewLimits=0:1" in session.find("*/Resource").get("trackLine")
    assert sum(path.stat().st_size for path in folder.rglob("*")) < 100_000


def open_to_others(folder):
    files = (it for it in folder.rglob("*") if it.is_file() and not it.name.startswith("."))
    return {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in files}


@pytest.fixture
def usual_umask():
    own = os.umask(0o022)
    yield
    os.umask(own)


@pytest.mark.parametrize("is_viewed_before", [False, True])
@pytest.mark.parametrize(
    "guard, mode, expected",
    [
        ("shelf/g.2bit", 0o600, 0),
        ("shelf/g.2bit", 0o640, 0o040),
        ("shelf", 0o700, 0),
        ("out.zarr", 0o700, 0),
        (".", 0o700, 0o044),  # which guards the view too, so that a copied hub can be served
    ],
)
def test_no_file_is_more_readable_than_the_genome_or_the_store(
    usual_umask, scan, tmp_path, contigs, guard, mode, expected, is_viewed_before
):
    (tmp_path / "shelf").mkdir()
    (genome := tmp_path / "shelf/g.2bit").write_bytes(two_bit(contigs))
    result = scan(genome=genome)
    if is_viewed_before:
        assert open_to_others(write_view(result)) == {0o044}
    (tmp_path / guard).chmod(mode)
    folder = write_view(result)
    assert (folder / "sequence.fa").exists() and (folder / "hub/genome.2bit").exists()
    assert open_to_others(folder) == {expected}


def test_a_private_genomes_copy_is_private_while_it_is_written(
    usual_umask, scan, genome, monkeypatch
):
    modes = []
    monkeypatch.setattr(
        "scanner.view.ucsc_hub.write_two_bit",
        lambda _, path: modes.append(path.stat().st_mode & 0o777),
    )
    genome.chmod(0o600)
    write_view(scan())
    assert modes == [0o600]


def test_the_hub_keeps_nothing_of_an_earlier_scan(scan, tmp_path):
    folder = write_view(scan())
    (folder / "hub/ref.bb").write_text("edited")
    shutil.rmtree(tmp_path / "out.zarr")
    genome = write_sparse_fasta(tmp_path / "g.fa", "20", 63_025_520, "ACGT")
    other = Model(REFERENCE.tensors, {"name": "other", "threshold": 0.5})
    write_view(scan(genome=genome, model=other, regions="20:1-1000", force=True))
    left = {path.name for path in (folder / "hub").iterdir() if path.suffix != ".txt"}
    assert left == {"other.bw", "other.bb", "ref.bb"}


def test_the_hubs_track_outlives_the_scans_being_overwritten(scan, tmp_path):
    result = scan()
    content, folder = result.track.read_bytes(), write_view(result)
    result.track.write_text("another file by now")
    assert (folder / "hub/ref.bw").read_bytes() == content
    assert {path.stat().st_nlink for path in folder.rglob("*") if path.is_file()} == {1}
    assert (write_view(result, out=tmp_path / "other") / "hub/ref.bw").read_bytes() == content


def test_the_peaks_are_those_of_the_latest_scan_unless_a_cut_off_is_given(scan):
    def shown(result, **options):
        folder = write_view(result, **options)
        rows = list(bbi.fetch_intervals(str(folder / "hub/ref.bb"), "chr20_slice", 0, 100_000))
        assert json.loads((folder / "summaries/ref.json").read_text())["peaks"] == len(rows)
        return [row[1] for row in rows]

    starts = []
    for threshold in (0.05, 0.99, None):
        result = scan(genome=SLICE, regions="chr20_slice:1-100000", threshold=threshold)
        starts.append([int(row[1]) for row in read_rows(result.peaks)])
        assert shown(result) == starts[-1]
    assert len(set(map(len, starts))) == 3 and shown(result, threshold=0.05) == starts[0]


def test_a_store_of_peaks_alone(scan):
    folder = write_view(scan(track=False))
    assert [it["type"] for it in stanzas(folder / "hub/trackDb.txt")] == ["bigBed 8"]


def test_names_stay_text_and_pick_no_path(scan, tmp_path):
    names = ['../<script>"x"\ntrack evil\\', "../<script>'x'\0track evil\\"]
    models = [Model(REFERENCE.tensors, {"name": name + "é" * i}) for i, name in enumerate(names)]
    contig = '../<b>"&'
    genome = write_fasta(tmp_path / "<g>\n.fa", {contig: planted(300, {150: CTCF_SITE})})
    result = scan(genome=genome, model=models, out=None, store=tmp_path / "<s>.zarr")
    before = set(tmp_path.iterdir())
    folder = write_view(result, email="a@b.c\ngenomesFile x")
    assert set(tmp_path.iterdir()) - before == {folder.resolve()}

    session = ElementTree.parse(folder / "igv-session.xml").getroot()
    assert session.get("locus") == f"{contig}:1-300"
    assert session.find("*/Resource").get("name") == names[0].replace("\n", " ")
    tracks = stanzas(folder / "hub/trackDb.txt")
    assert len({it["track"] for it in tracks}) == 4 and all(
        it["track"].isidentifier() for it in tracks
    )
    assert all((folder / "hub" / it["bigDataUrl"]).is_file() for it in tracks)
    for name in ("hub.txt", "trackDb.txt"):
        assert not set('<>"\\') & set((folder / "hub" / name).read_text())
    assert stanzas(folder / "hub/hub.txt")[0]["genomesFile"] == "genomes.txt"


def test_a_second_view_writes_only_what_changed_and_keeps_edits(scan):
    result = scan()
    folder = write_view(result)

    def inodes():
        return {path.name: path.stat().st_ino for path in (folder / "hub").iterdir()}

    first, edited = inodes(), folder / "hub/trackDb.txt"
    edited.write_text("my own colours")
    write_view(result)
    assert inodes() == first and edited.read_text() == "my own colours"
    with pytest.raises(scanner.ScanError, match=r"trackDb\.txt is not as `view` wrote it"):
        write_view(result, threshold=0.9)
    assert edited.read_text() == "my own colours"
    write_view(result, threshold=1, force=True)
    assert "of 1 or more" in edited.read_text()
    assert not list(bbi.fetch_intervals(str(folder / "hub/ref.bb"), "chr2", 0, 2503))


def test_a_view_follows_a_scan_made_afresh(scan):
    write_view(scan())
    result = scan(bin=1, force=True)
    assert (write_view(result) / "hub/ref.bw").read_bytes() == result.track.read_bytes()


def test_a_moved_genome_is_asked_for_and_checked(scan, command, genome, contigs, tmp_path):
    store = scan().store.path
    before = snapshot(store)
    moved = tmp_path / "moved.fa.gz"
    moved.write_bytes(gzip.compress(genome.read_bytes()))
    genome.unlink()
    assert "gone; say where it is now with --genome" in command("view", store, "--no-serve").err
    for other in ({**contigs, "chr2": contigs["chr2"][::-1]}, {"chr2": "ACGT"}):
        run = command("view", store, "--no-serve", "--genome", write_fasta(genome, other))
        assert run.status == 1 and "is not the genome" in run.err
    assert not (tmp_path / "out.view").exists()
    assert command("view", store, "--no-serve", "--genome", moved).status == 0
    assert snapshot(store) == before


def test_one_other_base_in_any_chunk_is_another_genome(scan, tmp_path):
    bases = planted(8000, {})
    result = scan(genome=write_fasta(tmp_path / "g.fa", {"a": bases}), chunk=500)
    for at in range(250, 8000, 500):
        other = {"a": bases[:at] + ("A" if bases[at] != "A" else "C") + bases[at + 1 :]}
        with pytest.raises(scanner.ScanError, match="is not the genome"):
            write_view(result, genome=write_fasta(tmp_path / f"{at}.fa", other))


@pytest.mark.parametrize(
    "words, message",
    [
        (["out.bw"], "out.bw is not a tfbs-scan store"),
        (["out.zarr", "--tf", "REST"], "name a factor"),
        (["out.zarr", "--out", "out.zarr/view"], "inside the store"),
        (["out.zarr", "--out", "out.bed"], "is a file"),
        (["out.zarr", "--tracks", "chip.bw"], "no such track file"),
        (["out.zarr", "--out", "no/where"], "does not exist"),
    ],
)
def test_refusals(scan, command, tmp_path, words, message):
    scan()
    before = snapshot(tmp_path)
    run = command("view", *words, "--no-serve")
    assert run.status == 1 and message in run.err.splitlines()[-1]
    assert snapshot(tmp_path) == before


def test_a_port_in_use(scan, command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        run = command("view", scan().store.path, "--port", taken.getsockname()[1])
    assert run.status == 1 and "cannot use port" in run.err


def test_the_copy_of_the_sequence_is_as_it_was_scored(tmp_path, monkeypatch):
    monkeypatch.setattr("scanner.view.scanned_genome._BLOCK", 3)
    contigs = {"a": "acgtRACGTA", "empty": "", "é": "T", "b": "GGNC"}
    FlatFasta(open_genome(write_fasta(tmp_path / "g.fa", contigs, width=4))).write(tmp_path / "c")
    assert (tmp_path / "c").read_bytes() == ">a\nACGTNACGTA\n>é\nT\n>b\nGGNC\n".encode()


def test_the_server_gives_its_own_answers_and_nothing_else(scan):
    result = scan()
    (write_view(result) / "hub/notes.txt").write_text("private")
    with serving(result.store.path) as address:
        port, token = urlsplit(address).port, urlsplit(address).path.rstrip("/")

        def ask(path, method="GET", token=token, **headers):
            connection = http.client.HTTPConnection("127.0.0.1", port)
            connection.request(method, token + path, headers=headers)
            with connection.getresponse() as response:
                return response.status, response.read(), response.headers

        listening = [
            connection.laddr
            for child in psutil.Process().children()
            if "view" in child.cmdline()
            for connection in child.net_connections()
            if connection.status == "LISTEN"
        ]
        assert listening == [("127.0.0.1", port)]
        bases = "/reference?contig=chr2&start=1300&end=1304&columns=9"
        assert json.loads(ask(bases)[1])["bases"] == "NNNN"
        assert ask("/", "POST")[0] == 405
        assert "default-src 'self'" in ask("/")[2]["Content-Security-Policy"]
        for query in ("start=-1&end=9", "start=9&end=9", "end=2504", "end=9&track=1", "end=x"):
            assert ask(f"/factor?contig=chr2&{query}")[0] == 400, query

        for path in (
            *("/hub/", "/hub/notes.txt", "/.written.json", "/../out.bed", "/hub/../../out.bed"),
            *("/%2e%2e/out.bed", "/page.js%00", f"/{result.peaks}", "/..%5cout.bed"),
        ):
            assert ask(path)[0] == 404, path
        assert len(token) > 32 and ask("")[2]["Location"] == f"{token}/"
        assert ask("/")[2]["Referrer-Policy"] == "no-referrer"
        for wrong in ("", "/", token[:-1], f"{token}0", "/%C3%A9", f"/x/..{token}"):
            for path in ("/", "/page.js", bases, "/record", "/explained"):
                for method in ("GET", "HEAD"):
                    status, body, _ = ask(path, method, wrong)
                    assert status == 403 and token.encode() not in body
        assert ask("/", Host="localhost:9")[0] == 200
        for host in ("rebound.example", f"127.0.0.1.example:{port}", f"localhost.example:{port}"):
            assert ask(bases, Host=host)[0] == 403
