import json
from dataclasses import dataclass

import pytest

from bss.cli import run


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
