"""What a page says, checked without a browser."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import bss
from bss.recordings import voices
from bss.views.names import without_folders
from bss.views.sheets import comparison_sheet

RATE = 16000
PAIR = voices()[0][: 3 * RATE, :2]
MIXED = PAIR @ np.array([[1, 0.5], [0.4, 1]], np.float32)


@pytest.mark.parametrize(
    ("leak", "count", "rating"),
    [(0.05, 2, "good"), (0.5, 2, "partial"), (0.05, 1, "partial"), (0.9, 2, "failed")],
)
def test_scores_say_in_words_whether_it_worked(leak, count, rating):
    pair = np.random.default_rng(0).laplace(size=(RATE, 2))
    estimates = (pair + leak * pair[:, ::-1])[:, :count]
    html = bss.compare(pair, estimates, RATE, mixture=pair.sum(axis=1)).html()
    assert f'class="headline {rating}">It ' in html


def test_turns_follow_their_estimates_into_a_comparison():
    late = np.pad(PAIR[:, ::-1], ((RATE // 2, 0), (0, 0)))
    matched = bss.compare(PAIR[:, 0], late, RATE)._overlay()
    lanes = comparison_sheet(matched, turns=[[(2, 3)], [(1, 2)]]).lanes
    assert [list(lane.turns) for lane in lanes] == [[], [(0.5, 1.5)], [(2, 3)]]


def test_a_report_is_refused_before_the_work_if_it_exists(cli, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    assert (
        "report.html exists" in cli("separate", "missing.wav", "-o", tmp_path, "--report").refusal
    )
    assert (tmp_path / "report.html").read_text() == "mine"


def test_files_of_one_name_keep_the_folders_that_tell_them_apart():
    paths = [Path("/home/ann", *parts) for parts in (["a", "1.wav"], ["b", "1.wav"], ["2.wav"])]
    short = without_folders(paths)(" ".join(map(str, paths)))
    assert short == f"{Path('a/1.wav')} {Path('b/1.wav')} 2.wav"


def test_the_views_load_late_and_librosa_compiles_nothing(tmp_path):
    program = """
import sys, numpy, bss
noise = numpy.random.default_rng(0).standard_normal((4096, 1))
scores = bss.compare(noise, noise, 8000)
bss.separate
assert not {"matplotlib", "librosa"} & set(sys.modules)
scores.html()
scores.plot()
"""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", program], check=True, env=environment)
    assert not [*tmp_path.glob("util_*/*.nbi"), *tmp_path.glob("core_*/*.nbi")]
