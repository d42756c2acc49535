"""RTTM and Audacity labels."""

import pytest

from bss.errors import BssError
from bss.files.turns import MAX_BYTES, labels, read_rttm, rttm

TURNS = {"Zoë": [(0.1, 0.3), (4.0, 5.25)], "王": [(1.5, 4.5)]}
TEXT = """\
SPEAKER talk 1 0.100 0.200 <NA> <NA> Zoë <NA> <NA>
SPEAKER talk 1 1.500 3.000 <NA> <NA> 王 <NA> <NA>
SPEAKER talk 1 4.000 1.250 <NA> <NA> Zoë <NA> <NA>
"""


@pytest.fixture
def read(tmp_path):
    def call(content):
        data = content.encode() if isinstance(content, str) else content
        (tmp_path / "turns.rttm").write_bytes(data)
        return read_rttm(tmp_path / "turns.rttm")

    return call


def test_turns_are_written_in_order_of_time():
    assert rttm("talk", TURNS) == TEXT
    assert labels(TURNS) == "0.100\t0.300\tZoë\n1.500\t4.500\t王\n4.000\t5.250\tZoë\n"


def test_no_name_breaks_a_line_into_other_fields(read):
    turns = {"Ann\tB\nC": [(0.0, 1.0)]}
    assert read(rttm("my talk \udcff", turns)) == {"Ann_B_C": [(0, 1)]}
    assert len(rttm("", turns).split()) == 10
    assert labels(turns) == "0.000\t1.000\tAnn B C\n"


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.replace("\n", "\r").replace(" ", "\t").encode("utf-16"),
        ("\ufeff" + TEXT).encode("utf-16-be"),
        TEXT.replace("SPEAKER", "\ufeff  speaker").replace(" ", "   ").strip(),
        b";; caf\xe9\n# SPEAKER x 1 0 1 <NA> <NA> y\n\n" + TEXT.encode(),
        "SPKR-INFO other 1 <NA> <NA> <NA> adult_female Ann <NA> <NA>\n" + TEXT,
        TEXT.replace("\n", " ;; checked\n", 1).replace(">\n", "> # twice\n"),
        TEXT.replace(" <NA> <NA>\n", "\n"),
        TEXT.replace(" <NA> <NA>\n", " 0.93\n"),
        TEXT.replace(".", ",").replace("talk", "team meeting 2"),
        TEXT.replace("0.100", "1e-01") + "SPEAKER talk 1 7 0 <NA> <NA> Ann <NA> <NA>",
        "\n".join(reversed(TEXT.splitlines())),
    ],
    ids=range(13),
)
def test_rttm_is_read_however_it_was_saved(read, content):
    assert read(content) == TURNS


@pytest.mark.parametrize("names", [("Speaker 1", "Speaker 2"), ("0", "1"), ("#1", "Ann de Wit")])
def test_names_stay_whole_and_apart(read, names):
    assert tuple(read(TEXT.replace("Zoë", names[0]).replace("王", names[1]))) == names


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TEXT.replace("talk", "other", 1), r"more than one recording \(other and talk\)"),
        ("", "holds no turns"),
        (labels(TURNS), "holds no turns"),
        (b"RIFF\xff\xfe\0\0WAVE", "holds no turns"),
        (TEXT + "SPEAKER talk 1 2.0", "Line 4 of .* is not a turn"),
        (TEXT.replace("1.500", "0:01.5"), "Line 2 of .* is not a turn"),
        (TEXT.replace("3.000", "nan"), "Line 2 of .* is not a turn"),
        (TEXT.replace("talk 1", "talk"), "Line 1 of .* is not a turn"),
        (TEXT.replace("3.000", "-3"), "Line 2 of .* lasts -3 s"),
        (TEXT.replace("王", "<NA>"), "Line 2 of .* names no talker"),
        (TEXT.encode("cp1252", "replace"), "Line 1 of .* not in UTF-8"),
        (bytes(MAX_BYTES + 1), "the limit for RTTM is 20 MB"),
    ],
    ids=range(12),
)
def test_what_is_not_one_recording_s_turns_is_refused(read, content, cause):
    with pytest.raises(BssError, match=cause):
        read(content)
