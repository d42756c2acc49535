import re
from itertools import combinations

import numpy as np
import pytest
import soundfile as sf
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from microphones import RATE, room

from bss.models.analysis import Choices, Recording, analyse
from bss.recordings import voices
from bss.views.analysis_plot import analysis_figure

LOADINGS = np.kron(np.eye(2), [[0.9], [0.8], [0.7]])
NAMES = ["[red]a", "b$^$", "c\x1b[2J", "d", "e", "f"]


@pytest.fixture
def survey(tmp_path):
    rng = np.random.default_rng(0)
    unique = np.sqrt(1 - np.square(LOADINGS).sum(axis=1))
    data = rng.normal(size=(600, 2)) @ LOADINGS.T + unique * rng.normal(size=(600, 6))
    data = np.c_[data, data.sum(axis=1), np.ones(600)]
    header = ",".join([*NAMES, "sum", "one"])
    np.savetxt(tmp_path / "survey.csv", data, delimiter=",", header=header, comments="")
    return tmp_path / "survey.csv"


@pytest.mark.parametrize("extraction", ["ml", "axes"])
def test_a_survey_gives_its_factors(cli, survey, extraction):
    report = cli("analyze", survey, "--json", "--extraction", extraction, "--pick", 2).json
    assert report["variables"] == NAMES and report["rows"] == 600
    assert [report["factor_counts"][rule] for rule in ("kaiser", "scree", "parallel")] == [2, 2, 2]
    loadings = report["factor_analysis"]["loadings"]
    np.testing.assert_allclose(np.sort(loadings), np.sort(LOADINGS), atol=0.1)
    assert report["subsets"]["forward"]["variables"] == [0, 3]
    assert all(report["ica"]["gaussian"])
    assert "sum" in report["notes"][0] and "one" in report["notes"][1]


def test_tables_plot_and_scores(cli, survey, tmp_path):
    picture, scores = tmp_path / "a.png", tmp_path / "scores.csv"
    ran = cli("analyze", survey, "--plot", picture, "--scores", scores, "--rotation", "promax")
    assert ran.code == 0 and "[red]a" in ran.out and "\x1b" not in ran.out
    assert all(word in ran.out for word in ("KMO", "RMSEA", "alpha", "congruence", "r with F1"))
    assert picture.read_bytes().startswith(b"\x89PNG")
    values = np.loadtxt(scores, delimiter=",", skiprows=1, encoding="utf-8")
    first = np.loadtxt(survey, delimiter=",", skiprows=1)[:, 0]
    assert values[:, 0].tolist() == list(range(2, 602))
    assert np.corrcoef(first, values[:, 1:].T)[0, 1:].max() > 0.9
    assert "--force" in cli("analyze", survey, "--plot", picture).refusal


def test_a_recording_gives_its_mixing_matrix(cli, tmp_path):
    talkers, rate = voices()
    audio = talkers[: 4 * rate, :2] @ np.array([[1, 0.4], [0.5, 1]])
    audio[100, 0] = np.nan
    sf.write(tmp_path / "mix.wav", audio, rate, "FLOAT")
    report = cli("analyze", tmp_path / "mix.wav", "--json").json
    slopes = np.divide(*report["ica"]["mixing"][::-1])
    assert sorted(slopes) == pytest.approx([0.4, 2], rel=0.05)
    assert report["factor_analysis"] is None and not any(report["ica"]["gaussian"])
    assert "only one" in cli("analyze", tmp_path / "mix.wav", "--channels", 1).refusal


def test_a_recording_leads_with_its_sources_however_quiet(cli, tmp_path):
    talkers, rate = voices()
    audio = talkers[: 3 * rate, :2] * [1, 0.02] @ np.random.default_rng(0).uniform(-1, 1, (2, 4))
    sf.write(tmp_path / "mix.wav", audio, rate, "PCM_16")
    out = cli("analyze", tmp_path / "mix.wav").out
    assert re.findall(r"== (\w+)", out)[:2] == ["Sources", "ICA"]
    assert "2 sources.\nOne matrix explains" in out and "KMO" not in out and "alpha" not in out
    report = cli("analyze", tmp_path / "mix.wav", "--json").json
    assert report["recording"] == {"seconds": 3, "one_matrix": True, "sources": 2}
    assert np.shape(report["ica"]["mixing"]) == (4, 2) and report["screening"]["kmo"]["overall"]


def test_a_room_and_a_moment_get_no_count(cli, tmp_path):
    sf.write(tmp_path / "room.wav", room(), RATE)
    assert "This is a room" in cli("analyze", tmp_path / "room.wav").out
    sf.write(tmp_path / "brief.wav", room()[RATE : RATE + 900], RATE)
    for name, one_matrix in (("room.wav", False), ("brief.wav", None)):
        recording = cli("analyze", tmp_path / name, "--json").json["recording"]
        assert (recording["one_matrix"], recording["sources"]) == (one_matrix, None)


def test_a_correlation_matrix_gives_what_its_rows_give(cli, survey, tmp_path):
    rows, path = cli("analyze", survey, "--json").json, tmp_path / "r.csv"
    lower = [row[: i + 1] for i, row in enumerate(rows["screening"]["correlation"])]
    path.write_text("a,b,c,d,e,f\n" + "\n".join(",".join(map(str, row)) for row in lower))
    assert "is a correlation matrix" in cli("analyze", path, "--columns", "a,b").refusal
    matrix = cli("analyze", path, "--cases", 600, "--json").json
    ours, theirs = matrix["factor_analysis"], rows["factor_analysis"]
    np.testing.assert_allclose(ours["loadings"], theirs["loadings"], atol=1e-5)
    assert ours["fit"]["chi_square"] == pytest.approx(theirs["fit"]["chi_square"])
    assert matrix["ica"] is matrix["means"] is ours["congruence"] is None
    assert "600 cases of 4" in cli("analyze", path, "--cases", 600, "--columns", "a,b,c,5").out
    assert "from 11" in cli("analyze", path, "--cases", 10).refusal
    assert "--scores" in cli("analyze", path, "--cases", 99, "--scores", tmp_path / "s.csv").refusal
    path.write_text("a,b,c\n1\n.9,1\n-.9,.9,1\n")
    assert "those of c contradict" in cli("analyze", path, "--cases", 99).refusal


@pytest.mark.parametrize(("width", "recording"), [(2, None), (8, Recording(1, False, None))])
def test_no_label_overprints_another(width, recording, monkeypatch):
    rng = np.random.default_rng(0)
    data = 1e-5 * rng.laplace(size=(400, width)) @ (1 + 0.05 * rng.normal(size=(width, width)))
    names = [f"A long name for variable {index}" for index in range(width)]
    figure = analysis_figure(analyse(data, names, Choices(False), recording=recording), data)
    drawn, draw = set(), Text.draw  # a figure also holds labels of ticks that are out of range
    monkeypatch.setattr(Text, "draw", lambda text, to: (drawn.add(text), draw(text, to)))
    FigureCanvasAgg(figure).draw()
    boxes = {text: text.get_window_extent() for text in drawn if text.get_visible()}
    boxes = {text: box for text, box in boxes.items() if text.get_text()}
    assert len(boxes) > 40 and min(box.x0 for box in boxes.values()) >= 0
    assert [(a, b) for a, b in combinations(boxes, 2) if boxes[a].overlaps(boxes[b])] == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--factors", 4], "from 1 to 3"),
        (["--pick", 0], "from 1 to 6"),
        (["--variance", 90], "like 0.9"),
        (["--plot", "a.bmp"], ".png"),
        (["--cases", 600], "is no correlation matrix"),
        (["other.wav"], "on its own"),
    ],
)
def test_refusals_name_the_cause(cli, survey, options, cause):
    assert cause in cli("analyze", survey, *options).refusal


def test_too_few_rows_and_no_samples_are_refused(cli, tmp_path):
    (tmp_path / "few.csv").write_text("a,b\n1,5\n4,2\n")
    sf.write(tmp_path / "silent.wav", np.zeros((800, 2)), 8000)
    assert "2 complete rows" in cli("analyze", tmp_path / "few.csv").refusal
    assert "no column or channel" in cli("analyze", tmp_path / "silent.wav").refusal
