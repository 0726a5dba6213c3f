import io
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from Bio import motifs

from scanner.formats.matrix_files import MemeMotif, meme_text, read_counts
from scanner.motifs.logos import COLOURS, information, logo_svg, probability_logo

COUNTS = np.array([[80.0, 0, 0, 0], [20, 20, 20, 20], [0, 40, 0, 40], [8, 16, 24, 32]])


def letters(svg):
    """Each letter's base, top and bottom."""
    for path in ElementTree.fromstring(svg).iterfind("{*}path[@transform]"):
        _, _, _, scale, _, top = map(float, re.findall(r"[-\d.]+", path.get("transform")))
        yield "ACGT"[COLOURS.index(path.get("fill"))], top, top + 100 * scale


def test_a_column_is_as_tall_as_its_information():
    assert information(COUNTS)[:3] == pytest.approx(np.array([[2, 0, 0, 0], [0] * 4, [0, 0.5] * 2]))
    drawn = list(letters(probability_logo(COUNTS[:3], height=114)))
    assert drawn == [("A", 7, 107), ("C", 82, 107), ("T", 57, 82)]


def test_negative_letters_hang_below_zero_with_the_largest_outermost():
    drawn = letters(logo_svg(np.array([[-3.0, 4, -1, 2]]), height=114))
    assert sorted(drawn) == [("A", 77, 107), ("C", 7, 47), ("G", 67, 77), ("T", 47, 67)]


def test_an_empty_logo_is_drawn_and_its_title_stays_text():
    svg = logo_svg(np.zeros((3, 4)), title="<script>&")
    assert ElementTree.fromstring(svg).findtext("{*}title") == "<script>&"
    assert not list(letters(svg))


def test_a_meme_file_reads_back(tmp_path):
    text = meme_text(
        [MemeMotif("a b\n", COUNTS, 80, 1e-30, "other"), MemeMotif("c", COUNTS[::-1] / 80, 80)],
        [0.3, 0.2, 0.2, 0.3],
    )
    first, second = record = motifs.parse(io.StringIO(text), "minimal")
    assert (first.name, first.evalue, record.background["T"]) == ("a_b_", 1e-30, 0.3)
    assert np.transpose([first.counts[base] for base in "ACGT"]) == pytest.approx(COUNTS)
    assert np.transpose([second.counts[base] for base in "ACGT"]) == pytest.approx(COUNTS[::-1])
    (tmp_path / "m.meme").write_text(text)
    assert read_counts(tmp_path / "m.meme")[1].table == pytest.approx(COUNTS[::-1])
