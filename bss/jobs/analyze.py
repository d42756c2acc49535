"""Analysing files: a recording, a table of observations or a correlation matrix."""

import math
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bss.errors import BssError
from bss.files.correlations import correlations_of
from bss.files.reader import open_audio
from bss.files.table import SUFFIXES, Table, column_indices, read_grid, table_of
from bss.models.analysis import SPARE_ROWS, Analysis, Choices, Recording, analyse, usable
from bss.models.ica import Unmixing
from bss.models.moments import Moments
from bss.prepare.recording import prepare
from bss.prepare.sync.alignment import synchronise
from bss.separation.matrix.choice import fit_if_instantaneous
from bss.signal.base import Progress
from bss.signal.views import Channels, Spans

MAX_CASES = 10**10

_MOST_VALUES = 1 << 22  # samples times channels taken from a recording
_STRETCH = 0.25  # seconds of a long recording that are taken at a time: about a syllable
_WORKBOOKS = frozenset({".xls", ".xlsx", ".ods", ".numbers"})


@dataclass(frozen=True)
class Input:
    """The files to analyse, and how to read them."""

    paths: Sequence[Path]
    columns: Sequence[str] = ()  # by name, or by position from 1
    decimal: str | None = None
    cases: int | None = None  # given for a correlation matrix, and only then

    def __post_init__(self) -> None:
        for path in self.paths:
            if path.suffix.lower() in _WORKBOOKS:
                raise BssError(f"{path} is a workbook; save the sheet as CSV first.")
            if path.suffix.lower() in SUFFIXES and len(self.paths) > 1:
                raise BssError(f"A table is analysed on its own; give {path} alone.")
        if self.cases is not None and self.is_audio:
            raise BssError(f"--cases is for a correlation matrix in CSV, not for {self.paths[0]}.")

    @property
    def is_audio(self) -> bool:
        return self.paths[0].suffix.lower() not in SUFFIXES


def analyse_files(
    given: Input, choices: Choices, progress: Progress
) -> tuple[Analysis, Table | None]:
    """Return the analysis and the rows that it is of, of which a correlation matrix has none."""
    path, recording, unmixing = given.paths[0], None, None
    if given.cases is not None:
        return _analyse_correlations(given, given.cases, choices, progress), None
    if given.is_audio:
        table, rate = _read_recording(given.paths, given.columns)
        table = _usable(table, path)
        recording, unmixing = _find_sources(table.values, rate)
    else:
        table = _usable(_read_observations(given), path)
    analysis = analyse(
        table.values, table.names, choices, progress, recording=recording, unmixing=unmixing
    )
    return replace(analysis, notes=(*table.notes, *analysis.notes)), table


def _analyse_correlations(
    given: Input, cases: int, choices: Choices, progress: Progress
) -> Analysis:
    path = given.paths[0]
    printed = correlations_of(read_grid(path))
    used = column_indices(path, given.columns, printed.names)
    if not (least := len(used) + SPARE_ROWS) <= cases <= MAX_CASES:
        raise BssError(
            f"--cases cannot be {cases} with {len(used)} variables; give the size of the sample, "
            f"from {least} to {MAX_CASES:,}."
        )

    def part(which: list[int]) -> tuple[Moments, list[str]]:
        stats = Moments(np.zeros(len(which)), printed.matrix[np.ix_(which, which)], cases)
        return stats, [printed.names[index] for index in which]

    kept, notes = usable(*part(used), str(path))
    analysis = analyse(*part([used[index] for index in kept]), choices, progress)
    return replace(analysis, notes=(*printed.notes, *notes, *analysis.notes))


def _read_observations(given: Input) -> Table:
    grid, printed = read_grid(given.paths[0]), None
    with suppress(BssError):
        printed = correlations_of(grid)
    if printed:
        raise BssError(
            f"{grid.path} is a correlation matrix; give the number of cases that it comes from, "
            "like --cases 200."
        )
    return table_of(grid, columns=given.columns, decimal=given.decimal)


def _usable(table: Table, path: Path) -> Table:
    """Leave out constant and repeated variables."""
    kept, notes = usable(table.values, table.names, str(path))
    names = tuple(table.names[index] for index in kept)
    return replace(table, values=table.values[:, kept], names=names, notes=(*table.notes, *notes))


def _find_sources(audio: np.ndarray, rate: int) -> tuple[Recording, Unmixing | None]:
    """Ask the separator about (samples, channels); return its matrix too, if one will do."""
    seconds = len(audio) / rate
    try:
        prepared = prepare(audio, rate, align_echoes=False)
        fit = fit_if_instantaneous(prepared.signal[0 : len(audio)], rate)
    except BssError:  # too brief to separate, or only noise, which the models can still describe
        return Recording(seconds, None, None), None
    if fit is None:
        return Recording(seconds, False, None), None
    demixing = np.zeros((len(fit.demixing), audio.shape[1]))
    demixing[:, prepared.kept] = fit.demixing
    return Recording(seconds, True, len(demixing)), Unmixing(demixing, 0, fit.converged)


def _read_recording(paths: Sequence[Path], columns: Sequence[str]) -> tuple[Table, int]:
    """Return a bounded part of the channels as a table, and the rate."""
    with ExitStack() as stack:
        files = [stack.enter_context(open_audio(path)) for path in paths]
        joined = synchronise(files, [file.rate for file in files], list(map(str, paths)))
        notes = [*(note for file in files for note in file.notes), *joined.notes]
        names = [f"channel {index + 1}" for index in range(joined.signal.shape[1])]
        used = column_indices(paths[0], columns, names)
        signal = Spans(Channels(joined.signal, used), joined.coverage.of(used).complete())
        if not (samples := signal.shape[0]):
            raise BssError("The recorders never all run at once; analyse fewer of them.")
        if samples < joined.signal.shape[0]:
            notes.append("Used only the time in which every recorder was running.")
        starts, length, rate = [0], samples, files[0].rate
        if samples * len(used) > _MOST_VALUES:
            length = min(math.ceil(_STRETCH * rate), _MOST_VALUES // len(used))
            count = _MOST_VALUES // len(used) // length
            starts = np.linspace(0, samples - length, count, dtype=int).tolist()
            seconds = length * count / rate
            notes.append(f"Used {seconds:.3g} s, in stretches spread over the whole recording.")
        values = np.vstack([signal[at : at + length] for at in starts], dtype=float)
    finite = np.isfinite(values)
    values[:, 2 * finite.sum(axis=0) < len(values)] = 0  # a channel made of NaN is dead
    whole = np.isfinite(values).all(axis=1)
    if not whole.all():
        notes.append(f"Left out {np.sum(~whole)} samples that are NaN or infinite.")
    return Table(values[whole], tuple(names[index] for index in used), (), tuple(notes)), rate
