"""Threads, forks, other processors and systems, and users with no home folder."""

import multiprocessing
import os
import re
import shutil
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import packages_distributions
from pathlib import Path

import numpy as np
import pytest
from audio_files import RATE, bursts, contents, mixture, save
from speech_files import speech
from threadpoolctl import threadpool_info, threadpool_limits

import bss
from bss.cli import expand_wildcards
from bss.cli.caches import house_caches
from bss.kernels.threads import serial_blas

ROOT = Path(__file__).parents[1]
posix = pytest.mark.skipif(os.name != "posix", reason="Needs fork and Unix permissions.")


def python(*arguments, **environment):
    ran = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stderr
    return ran


def everything(seed):
    sources = bursts(seed=seed)
    heard = mixture(sources) + 0.4 * np.roll(sources[:, ::-1], 9, axis=0)
    found = bss.separate(heard, RATE, sources=2, method="room").sources
    scores = [each.sdr for each in bss.compare(sources, found, RATE).sources]
    coded = bss.encode(speech(1.0, seed), RATE)
    return found, scores, np.frombuffer(coded, np.uint8), bss.decode(coded)[0]


def test_calls_from_several_threads_give_what_they_give_alone():
    alone = [everything(seed) for seed in range(3)]
    with ThreadPoolExecutor(6) as threads:
        np.testing.assert_equal(list(threads.map(everything, [0, 1, 2] * 2)), alone * 2)


@posix
@pytest.mark.skipif(sys.platform == "darwin", reason="Apple's libraries do not survive a fork.")
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_forked_child_gives_what_its_parent_gave():
    before = everything(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_equal(pool.apply_async(everything, [0]).get(60), before)


def test_blas_gets_its_threads_back_when_the_last_user_leaves():
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    with threadpool_limits(2):
        with serial_blas:
            bss.separate(mixture(bursts()), RATE)
            assert threads() == {1}
        assert threads() == {2}


def test_thread_works_on_after_the_main_one_has_ended():
    script = """
import threading
from bss.kernels.threads import limit_threads, spread

def late():
    threading.main_thread().join()
    done = []
    with limit_threads(3):
        spread(lambda start, stop: done.extend(range(start, stop)), 5)
    print(sorted(done))

threading.Thread(target=late).start()
"""
    assert python("-c", script).stdout == "[0, 1, 2, 3, 4]\n"


def test_compiled_code_is_kept_elsewhere_and_renewed_if_stale_or_damaged(tmp_path):
    package = tmp_path / "install/bss"
    shutil.copytree(ROOT / "bss/kernels", package / "kernels", ignore=lambda *_: ["__pycache__"])
    kernels = "from bss.kernels.jit import kernel\n"
    (package / "__init__.py").touch()
    (package / "factor.py").write_text("FACTOR = 2")
    (package / "inner.py").write_text(
        f"{kernels}from bss.factor import FACTOR\nscale = kernel(lambda x: FACTOR * x)"
    )
    (package.parent / "outer.py").write_text(
        f"{kernels}from bss import inner\n"
        "outer = kernel(lambda x: inner.scale(x))\n"
        "print(outer(1.25), outer(3), len(outer.stats.cache_hits))\n"
    )

    def run():
        places = {"NUMBA_CACHE_DIR": "", "HOME": tmp_path, "XDG_CACHE_HOME": tmp_path / "cache"}
        return python("-B", package.parent / "outer.py", **places).stdout.split()

    installed = contents(package.parent)
    assert run() == ["2.5", "6", "0"]
    assert run() == ["2.5", "6", "2"]
    assert contents(package.parent) == installed
    for index, file in enumerate(tmp_path.rglob("*.nbc")):
        file.write_bytes(file.read_bytes()[: index * 1000])
    assert run() == ["2.5", "6", "0"]
    (package / "factor.py").write_text("FACTOR = 4")
    assert run() == ["5.0", "12", "0"]


@posix
@pytest.mark.parametrize("squatted", [False, True])
def test_read_only_install_with_no_home(tmp_path, squatted):
    # A file in the place of each __pycache__ stops even root from writing there.
    copy = shutil.copytree(ROOT / "bss", tmp_path / "bss", ignore=lambda *_: ["__pycache__"])
    for module in copy.rglob("__init__.py"):
        (module.parent / "__pycache__").touch()
    shutil.copy(ROOT / "cli.py", tmp_path)
    private = tmp_path / f"bss-{os.geteuid()}"
    if squatted:
        private.mkdir()
        private.chmod(0o777)
    save(tmp_path / "mix.wav", mixture(bursts()))
    unset = "NUMBA_CACHE_DIR", "MPLCONFIGDIR"
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    environment |= dict.fromkeys(["HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"], "/dev/null/home")

    def messages(*arguments):
        command = [sys.executable, "cli.py", *arguments, "--force"]
        options = {"cwd": tmp_path, "env": environment | {"TMPDIR": str(tmp_path)}}
        ran = subprocess.run(command, capture_output=True, text=True, **options)
        assert ran.returncode == 0, ran.stderr
        return [line for line in ran.stderr.splitlines() if not line.endswith(" left")]

    (first,) = messages("analyze", "mix.wav", "--plot", "mix.png")
    if squatted:
        assert "set NUMBA_CACHE_DIR" in first
        assert not contents(private)
    else:
        assert "later runs start at once" in first
        assert messages("analyze", "mix.wav") == []


@posix
@pytest.mark.parametrize("danger", [None, "link", "parent"])
def test_compiled_code_is_never_kept_where_others_could_swap_it(tmp_path, monkeypatch, danger):
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path / "missing")})
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    if danger == "link":
        (tmp_path / "elsewhere").mkdir(0o700)
        (tmp_path / f"bss-{os.geteuid()}").symlink_to("elsewhere")
    tmp_path.chmod(0o777 if danger == "parent" else 0o1777)
    house_caches()
    assert ("NUMBA_CACHE_DIR" in os.environ) == (danger is None)


def test_wildcards_for_windows_leave_brackets_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "take1.wav", "take[1].wav", "take[1]b.wav":
        Path(name).touch()
    expanded = expand_wildcards(["take[1].wav", "take[1]?.wav", "*1.wav", "no*"])
    assert expanded == ["take[1].wav", "take[1]b.wav", "take1.wav", "no*"]


def test_imports_and_declared_dependencies_agree():
    def normal(name):
        return name.lower().replace("_", "-")

    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    declared = {re.match(r"[\w-]+", line)[0] for line in project["dependencies"]}
    code = "\n".join(path.read_text(encoding="utf-8") for path in (ROOT / "bss").rglob("*.py"))
    found = re.findall(r"^ *(?:import (\w+)|from (\w+)[\w.]* import)", code, re.MULTILINE)
    modules = {"".join(pair) for pair in found} - sys.stdlib_module_names - {"bss"}
    homes = packages_distributions()
    imported = {normal(homes[module][0]) for module in modules}
    assert imported - {"distributed"} == declared  # that one comes with the extra `cluster`
