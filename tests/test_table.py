import tracemalloc

import numpy as np
import pytest

from bss.errors import BssError
from bss.files.table import read_grid, table_of

VALUES = [[1.5, -2, 1200], [0.25, 7, 30.5], [4, 1e-3, 5]]
CLEAN = "a,b,c\n1.5,-2,1200\n0.25,7,30.5\n4,1e-3,5\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons": GERMAN,
    "thousands": GERMAN.replace("1200", "1.200,00 €").replace("-2", "\u22122"),
    "tabs": GERMAN.replace(";", "\t"),
    "spaces": CLEAN.replace(",", "   "),
    "quoted": CLEAN.replace("1200", '"1,200.0"').replace("-2", "(2)"),
    "title": "sep=;\nSurvey, wave 2;;\nExported;2024;\n;;\n" + GERMAN,
    "units and footer": CLEAN.replace("c\n", "c\ncm,kg,s\n") + "\n,,\nSource: us\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.split()),
    "text": 'who,a,b,c,when\n"Doe, J",1.5,-2,1200,1/2/24\nx;y,0.25,7,30.5,\nz,4,1e-3,5,2/2/24',
    "gaps": CLEAN.replace("c\n", "c\n1,,\n") + "NA,2,3\n",
}


@pytest.fixture
def read(tmp_path):
    def call(text, encoding="utf-8", **options):
        (tmp_path / "t.csv").write_bytes(text.encode(encoding))
        return table_of(read_grid(tmp_path / "t.csv"), **options)

    return call


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_spreadsheets_save_it_gives_the_clean_values(read, form):
    table = read(SAVED[form])
    assert (table.names, table.values.tolist()) == (("a", "b", "c"), VALUES)


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("($1,234.50)", -1234.5),
        (" $ -   ", 0),
        ("-   €", 0),
        ("-R$ 1.234,50", -1234.5),
        ("€ 1.234,50-", -1234.5),
        ("CHF 1'234.50", 1234.5),
        ("1\u00a0234\u202f567,5\u00a0zł", 1234567.5),
        ("1\u2009234,50 kr.", 1234.5),
        ("₹1,23,450.00", 123450),
        ("\u200f1,234.50 ₪", 1234.5),
        ("12,5 %", 12.5),
        ("\uff11\uff0e\uff15", 1.5),
    ],
)
def test_a_formatted_column_keeps_its_values(read, cell, value):
    assert read(f"a;b\n1;{cell}\n5;{cell}\n").values.tolist() == [[1, value], [5, value]]


@pytest.mark.parametrize("cell", ["10 20", "020 7946 0000", "AB12", "1-2", "5'11", "10²", "(12"])
def test_text_with_digits_is_no_number(read, cell):
    assert read(f"a;b;c\n1;{cell};2\n5;{cell};3\n").names == ("a", "c")


def test_what_is_left_out_is_named(read):
    assert read(SAVED["text"]).notes == ("Left out columns of text: who, when.",)
    gaps = read(SAVED["gaps"])
    assert gaps.lines == (3, 4, 5) and "2 of 5 rows" in gaps.notes[0]


def test_row_numbers_and_totals_are_no_data(read):
    values = np.random.default_rng(0).integers(1, 99, (9, 3))
    lines = [f"{i},x,{a},{b},{c}" for i, (a, b, c) in enumerate(values)]
    table = read("\n".join(["id,who,a,b,c", *lines, ",Total,{},{},{}".format(*values.sum(axis=0))]))
    assert table.values.tolist() == values.tolist() and len(table.notes) == 3


def test_closing_rows_go_by_their_labels_and_never_by_their_values(read):
    rows = "who,a,b\n" + "p,1,5\nq,4,2\n" * 4
    assert len(read(rows + "Mean,2.5,3.5\nStd. dev.,1.6,1.6\n").values) == 8
    assert len(read(rows + "r,2.5,3.5\ns,22.5,31.5\n").values) == 10
    assert len(read(rows.replace("q", "average")).values) == 8


@pytest.mark.parametrize("tail", ["," * 16000, "," * 16000 + "x", ",x" * 16000])
def test_one_very_long_row_costs_no_memory_in_the_others(read, tail):
    tracemalloc.start()
    try:
        table = read(f"a,b,c{tail}\n" + "1,5,2\n4,2,7\n" * 500)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert table.values.shape == (1000, 3) and peak < 10e6


def test_an_exponent_settles_the_decimal_mark(read):
    assert read("a;b\n9,728E-06;1,500E+01\n1,000E+00;2,250E+00\n").values[0, 1] == 15


def test_headers_may_be_absent_or_numeric(read):
    assert read(CLEAN[6:]).values.tolist() == VALUES
    assert read(CLEAN.replace("a,b,c", "2001,2002,2003")).names == ("2001", "2002", "2003")


def test_columns_are_chosen_by_name_or_position(read):
    assert read(CLEAN, columns=["c", "1"]).values[0].tolist() == [1200, 1.5]
    with pytest.raises(BssError, match="no column 'd'; choose from a, b, c"):
        read(CLEAN, columns=["d"])


def test_a_doubtful_decimal_mark_is_asked_for(read):
    text = "a;b\n1,234;5\n2,500;7\n"
    with pytest.raises(BssError, match=r"1,234 on line 2.*--decimal"):
        read(text)
    assert [read(text, decimal=mark).values[0, 0] for mark in ".,"] == [1234, 1.234]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("7", "#DIV/0!"), "'#DIV/0!' under b on line 3"),
        (CLEAN.replace("7", "1e999"), "under b on line 3"),
        (GERMAN.replace("0,25", "0.25"), "'0.25' under a on line 3"),
        (CLEAN.replace("0.25", "0,25"), "Line 3 .* more cells"),
        ("", "no column of numbers"),
        ("a,b\nx,y\n", "no column of numbers"),
    ],
)
def test_what_cannot_be_read_names_the_cause(read, text, cause):
    with pytest.raises(BssError, match=cause):
        read(text)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("price", ["1200,5 €", "1\u00a0200,5"])
def test_another_encoding_is_refused_and_costs_no_column(read, encoding, price):
    text = f"a;b;c\n1;{price};4\n3;{price};2\n"
    assert read(text).values.tolist() == [[1, 1200.5, 4], [3, 1200.5, 2]]
    with pytest.raises(BssError, match=r"encoding of .* CSV UTF-8"):
        read(text, encoding)
