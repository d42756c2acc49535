import re

import numpy as np
import pytest

from bss.errors import BssError
from bss.files.correlations import correlations_of
from bss.files.table import read_grid

MATRIX = [[1, 0.5, -0.3, 0.2], [0.5, 1, 0.4, 0], [-0.3, 0.4, 1, 0.1], [0.2, 0, 0.1, 1]]
WHOLE = "1,.5,-.3,.2\n.5,1,.4,0\n-.3,.4,1,.1\n.2,0,.1,1\n"
LOWER = "1\n.5,1\n-.3,.4,1\n.2,0,.1,1\n"
APA = """Table 2
"Means, standard deviations and correlations"
Variable,M,SD,1,2,3
1. A,3.20,0.81,\u2014,,
2. B,0.45,0.50,.50**,\u2014,
3. C,41.3,0.92,\u2212.30*,.40***,\u2014
4. D,0.70,0.12,.20\u2020,.00,.10
Note. N = 200. *p < .05.
"""
NAMED = {
    "header": "A,B,C,D\n" + WHOLE,
    "pandas": ",A,B,C,D\nA,1.0,0.5,-0.3,0.2\nB,.5,1.0,.4,0.0\nC,-.3,.4,1.0,.1\nD,.2,0.0,.1,1.0",
    "R": "   A B C D\nA 1.00 0.5 -0.3 0.2\nB 0.5 1 0.4 0\nC -0.3 0.4 1 0.1\nD 0.2 0 0.1 1\n",
    "lower": "A,B,C,D\n" + LOWER,
    "zeros above": "A,B,C,D\n1,0,0,0\n.5,1,0,0\n-.3,.4,1,0\n.2,0,.1,1\n",
    "labels alone": "A,1\nB,.5,1\nC,-.3,.4,1\nD,.2,0,.1,1\n",
    "APA": APA,
    "APA with spaces": APA[APA.index("Var") : APA.index("Note")].replace(",", " "),
    "APA in German": re.sub(r"\.(?=\d)", ",", APA.replace(",", ";")),
    "all starred": ",A,B,C\nA,-\nB,.5*,-\nC,-.3*,.4*,-\nD,.2*,.0*,.1*\n",
    "reliabilities": ",(1),(2),(3),(4)\n(1) A,(.8)\n(2) B,.5,(.9)\n(3) C,-.3,.4,(.7)\n"
    "(4) D,.2,0,.1,(.8)\nMean,.3,.4,.5,.6\nSD,.1,.2,.1,.2\n",
    "numbers apart": ",,1,2,3\n1,A\n2,B,.5\n3,C,-.3,.4\n4,D,.2,0,.1\n",
    "no first row": ",A,B,C\nB,.5\nC,-.3,.4\nD,.2,0,.1\n",
    "upper": ",1,2,3,4\nA,-,.5,-.3,.2\nB,,-,.4,0\nC,,,-,.1\nD,,,,-\n",
    "upper, empty diagonal": ",1,2,3,4\nA,,.5,-.3,.2\nB,,,.4,0\nC,,,,.1\nD\n",
    "upper, no first column": ",B,C,D\nA,.5,-.3,.2\nB,,.4,0\nC,,,.1\n",
    "statistics last": ",A,B,C,D,SD\nA,1,,,,.5\nB,.5,1,,,.5\nC,-.3,.4,1,,1\nD,.2,0,.1,1,2",
}
BARE = {
    "whole": WHOLE,
    "savetxt": "\n".join(" ".join(f"{r:.18e}" for r in row) for row in MATRIX),
    "lower": LOWER.replace(",", " "),
    "no diagonal": ".5\n-.3 .4\n.2 0 .1\n",
    "numbered from 0": ",0,1,2,3\n" + "".join(f"{i},{r}\n" for i, r in enumerate(WHOLE.split())),
}


@pytest.fixture
def read(tmp_path):
    def call(text):
        (tmp_path / "r.csv").write_text(text, encoding="utf-8")
        return correlations_of(read_grid(tmp_path / "r.csv"))

    return call


@pytest.mark.parametrize("form", NAMED)
def test_a_matrix_as_papers_print_it_gives_its_values_and_names(read, form):
    printed = read(NAMED[form])
    assert (printed.matrix.tolist(), printed.names) == (MATRIX, tuple("ABCD"))


@pytest.mark.parametrize("form", BARE)
def test_a_matrix_needs_no_names(read, form):
    assert read(BARE[form]).matrix.tolist() == MATRIX


def test_other_statistics_are_named_and_a_variable_may_share_their_name(read):
    assert read(APA).notes == ("Left out statistics that are no correlations: M, SD.",)
    assert read(NAMED["pandas"].replace("D", "N")).names == tuple("ABCN")
    assert read("A,B,C,N\n" + WHOLE).names == tuple("ABCN")
    assert read("2019 pay,2020 pay\n1\n.5,1\n").names == ("2019 pay", "2020 pay")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (NAMED["header"].replace(".5,1", ".6,1"), "A with B has two values"),
        (NAMED["lower"].replace(".4", ""), "B with C has no value"),
        (NAMED["lower"].replace(".4", "4.0"), "'4.0' on line 4 is no correlation"),
        (NAMED["pandas"].replace("1.0", "0.9"), "'0.9' on line 2 is on the diagonal"),
        (",A,B,C\nA,.9\nB,.5,.8\nC,.3,.4,.7\n", "'.9' on line 2 is on the diagonal"),
        (APA.replace("SD", "Spread"), "'0.81' on line 4"),
        ("a,b\nx,y\n", "no correlations"),
        ("", "no correlations"),
    ],
)
def test_what_is_no_matrix_names_the_cause(read, text, cause):
    with pytest.raises(BssError, match=cause):
        read(text)


@pytest.mark.parametrize("shape", [(4, 4), (9, 3), (3, 9), (9, 1), (1, 9), (500, 3)])
def test_small_observations_do_not_pass_for_correlations(read, shape):
    rows = np.random.default_rng(0).uniform(-1, 1, shape).round(2)
    with pytest.raises(BssError, match="no correlation matrix"):
        read("\n".join(",".join(map(str, row)) for row in rows))
