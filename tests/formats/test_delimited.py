"""Tables as people save them give the clean table's cells."""

import numpy as np
import pandas as pd
import pytest

from scanner import ScanError
from scanner.formats.delimited import Numbers, open_table, whole_number, whole_numbers

HEADER, ROWS = ["site", "reads", "note"], [["a", "12", "x"], ["b", "7", "y"]]
CLEAN = "site\treads\tnote\na\t12\tx\nb\t7\ty\n"


@pytest.fixture
def read(tmp_path):
    def table(text, **options):
        (tmp_path / "t").write_text(text)
        is_row = lambda cells: any(map(str.isdigit, cells[1:]))  # noqa: E731
        with open_table(tmp_path / "t", is_row, **options) as opened:
            return opened, list(opened.rows)

    return table


@pytest.mark.parametrize(
    "text",
    [
        *(CLEAN.replace("\t", it) for it in ("\t", ",", ";", "   ", ", ", " \t")),
        pd.DataFrame(ROWS, columns=HEADER).to_csv(index=False, quoting=1, sep=" "),
        "#" + CLEAN,
        "# made today\n" * 2000 + "# " + CLEAN,
        "Table of sites\t\t\n\t\t\n" + CLEAN + "\t\t\n",
        CLEAN.replace("b", "\ufeffsite\treads\tnote\n# more\nb"),
        CLEAN.replace("b\t7\t", "b 7 "),
        f"```\n{CLEAN}```",
    ],
    ids=range(13),
)
def test_spellings_read_alike(read, text):
    table, rows = read(text)
    assert table.header == HEADER and [cells for _, cells in rows] == ROWS


def test_what_stands_above_is_kept_and_lines_keep_their_numbers(read):
    table, rows = read("# tool v2\n\nMy sites\n" + CLEAN)
    assert table.above == [(1, "# tool v2"), (3, "My sites"), (4, "site\treads\tnote")]
    assert [line for line, _ in rows] == [5, 6]


def test_row_names_have_an_empty_title(read):
    from_r = '"site" "reads" "note"\n"1" "a" 12 "x"\n"2" "b" 7 "y"\n'
    for text in (from_r, pd.DataFrame(ROWS, columns=HEADER).to_csv()):
        table, rows = read(text)
        assert table.header == ["", *HEADER] and [cells[1:] for _, cells in rows] == ROWS
    assert read(pd.DataFrame(ROWS).to_csv())[0].header == ["", "0", "1", "2"]


def test_a_faulty_first_row_is_not_lost(read):
    assert read("z\t1.5\tw\na\t12\tx\n")[1][0] == (1, ["z", "1.5", "w"])
    faulty = CLEAN.replace("12", "many")
    assert read(faulty, is_header=lambda cells: "site" in cells)[1][0] == (2, ["a", "many", "x"])
    assert read("only,words\n")[1] == [(1, ["only", "words"])]


def test_limits_and_binary_files(read):
    with pytest.raises(ScanError, match="limit of 1 rows"):
        read(CLEAN, max_rows=1)
    with pytest.raises(ScanError, match="line 4 is over the limit of 1 MB"):
        read(CLEAN + "x" * 2**20)
    with pytest.raises(ScanError, match="workbook"):
        read("PK\3\4\0")


def test_whole_numbers_are_exact_or_refused():
    exact = ["1200000", "1.2e+06", "1200000.0", "1,200,000", "1.200.000", "1\u00a0200\u00a0000,0"]
    assert whole_numbers(exact).tolist() == [1_200_000] * 6
    for text in ("1.200", "1.2E+06", "-5", "1.5", "12,34", "", "9" * 16, "\u0663"):
        assert whole_number(text) is None and whole_numbers([text, "4"]).tolist() == [-1, 4]


@pytest.mark.parametrize(
    "cells, values",
    [
        (["1,200", "3"], [1200, 3]),
        (["1,200", "0,5"], [1.2, 0.5]),
        (["1.200", "1.234,5"], [1200, 1234.5]),
        (["1.200", "1,234.5", "1,000,000", "NA"], [1.2, 1234.5, 1e6, np.nan]),
    ],
)
def test_a_column_shows_what_its_commas_mean(cells, values):
    np.testing.assert_array_equal(Numbers(cells).as_array(), values)
