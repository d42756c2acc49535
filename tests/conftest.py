import json
import os
from dataclasses import dataclass

import pytest

from bss.cli import run


def pytest_xdist_auto_num_workers(config):
    """Two processes share the whole suite. More would starve the tests that run in real time."""
    if config.option.file_or_dir or config.option.usepdb or os.cpu_count() == 1:
        return 0
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle ones would spin on the other's core
    return 2


@dataclass(frozen=True)
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        """The one JSON value on stdout of a command that succeeded."""
        assert self.code == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def refusal(self):
        """The one sentence of a command that refused."""
        assert (self.code, self.out) == (1, ""), self
        lines = [line for line in self.err.splitlines() if not line.startswith("Compiling")]
        assert len(lines) == 1, self.err
        return lines[0]


@pytest.fixture
def cli(capsys):
    """Run `bss` in this process: cli("separate", path, "-o", folder)."""

    def call(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            run([str(argument) for argument in arguments])
        return Ran(stop.value.code, *capsys.readouterr())

    return call
