import numpy as np
import pytest
import soundfile as sf

from bss.recordings import voices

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
    found = cli("analyze", survey, "--json", "--extraction", extraction, "--pick", 2).json
    assert found["variables"] == NAMES and found["rows"] == 600
    assert [found["factor_counts"][rule] for rule in ("kaiser", "scree", "parallel")] == [2, 2, 2]
    loadings = found["factor_analysis"]["loadings"]
    np.testing.assert_allclose(np.sort(loadings), np.sort(LOADINGS), atol=0.1)
    assert found["subsets"]["forward"]["variables"] == [0, 3]
    assert all(found["ica"]["gaussian"])
    assert "sum" in found["notes"][0] and "one" in found["notes"][1]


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
    found = cli("analyze", tmp_path / "mix.wav", "--json").json
    slopes = np.divide(*found["ica"]["mixing"][::-1])
    assert sorted(slopes) == pytest.approx([0.4, 2], rel=0.05)
    assert found["factor_analysis"] is None and not any(found["ica"]["gaussian"])
    assert "only one" in cli("analyze", tmp_path / "mix.wav", "--channels", 1).refusal


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--factors", 4], "from 1 to 3"),
        (["--pick", 0], "from 1 to 6"),
        (["--variance", 90], "like 0.9"),
        (["--plot", "a.bmp"], ".png"),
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
