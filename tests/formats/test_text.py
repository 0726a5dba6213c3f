import gzip
import io
import tarfile
import zipfile

import pytest

from scanner.formats.text import BinaryFileError, read_text

LINES = [f"chr{number}\tβ-globin 🧬\n" for number in range(9000)]  # longer than a block
TEXT = "".join(LINES)


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_joined_files_with_a_mark_each_read_as_the_clean_text(tmp_path, encoding, compress):
    saved = "".join("\ufeff" + line.replace("\n", "\r\n") for line in LINES)
    (path := tmp_path / "in").write_bytes(compress(saved.encode(encoding)))
    with read_text(path) as file:
        assert list(file) == LINES
    with read_text(path) as file:
        assert [file.readline(4), file.read(70_000), file.read()] == [
            TEXT[:4],
            TEXT[4:70_004],
            TEXT[70_004:],
        ]


def test_a_letter_of_another_encoding_spoils_only_itself(tmp_path):
    (tmp_path / "in").write_bytes("café\nthé".encode("latin-1"))
    with read_text(tmp_path / "in") as file:
        assert file.read() == "caf\ufffd\nth\ufffd"


def archive(kind):
    content = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(content, "w") as file:
            file.writestr("a.txt", TEXT)
    else:
        with tarfile.open(fileobj=content, mode="w:gz") as file:
            file.addfile(tarfile.TarInfo("a.txt"))
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (archive("zip"), "zip archive, Excel workbook"),
        (archive("tar"), "tar archive"),
        (TEXT.encode("utf-16-le"), "UTF-16 without its byte order mark"),
        (TEXT.encode("utf-32"), "binary"),
        (TEXT.encode() + bytes(512), "binary"),
    ],
    ids=["zip", "tar", "unmarked", "utf-32", "zeros after a crash"],
)
def test_what_is_no_text_is_refused(tmp_path, content, message):
    (tmp_path / "in").write_bytes(content)
    with pytest.raises(BinaryFileError, match=message), read_text(tmp_path / "in") as file:
        file.read()
