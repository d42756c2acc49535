"""A recording or a CSV file as a table of variables that can be analysed."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from bss.errors import BssError
from bss.files.reader import open_audio
from bss.files.table import SUFFIXES, Table, column_indices, read_table
from bss.models.analysis import usable
from bss.prepare.sync.alignment import synchronise

_MOST_VALUES = 1 << 22  # samples times channels taken from a recording
_STRETCHES = 256
_WORKBOOKS = frozenset({".xls", ".xlsx", ".ods", ".numbers"})


def is_table(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def read_variables(paths: Sequence[Path], columns: Sequence[str], decimal: str | None) -> Table:
    """Read one table, or the channels of recordings, without constant or repeated variables."""
    for path in paths:
        if path.suffix.lower() in _WORKBOOKS:
            raise BssError(f"{path} is a workbook; save the sheet as CSV first.")
        if is_table(path) and len(paths) > 1:
            raise BssError(f"A table is analysed on its own; give {path} alone.")
    if is_table(paths[0]):
        table = read_table(paths[0], columns=columns, decimal=decimal)
    else:
        table = _read_recording(paths, columns)
    kept, notes = usable(table.values, table.names, str(paths[0]))
    names = tuple(table.names[index] for index in kept)
    return replace(table, values=table.values[:, kept], names=names, notes=(*table.notes, *notes))


def _read_recording(paths: Sequence[Path], columns: Sequence[str]) -> Table:
    with ExitStack() as stack:
        files = [stack.enter_context(open_audio(path)) for path in paths]
        joined = synchronise(files, [file.rate for file in files], list(map(str, paths)))
        samples, channels = joined.signal.shape
        notes = [*(note for file in files for note in file.notes), *joined.notes]
        names = [f"channel {index + 1}" for index in range(channels)]
        used = column_indices(paths[0], columns, names) if columns else list(range(channels))
        starts, length = [0], samples
        if samples * len(used) > _MOST_VALUES:
            length = _MOST_VALUES // len(used) // _STRETCHES
            starts = np.linspace(0, samples - length, _STRETCHES, dtype=int).tolist()
            seconds = length * _STRETCHES / files[0].rate
            notes.append(f"Used {seconds:.0f} s, in stretches spread over the whole recording.")
        values = np.vstack([joined.signal[at : at + length][:, used] for at in starts], dtype=float)
    finite = np.isfinite(values)
    values[:, 2 * finite.sum(axis=0) < len(values)] = 0  # a channel made of NaN is dead
    whole = np.isfinite(values).all(axis=1)
    if not whole.all():
        notes.append(f"Left out {np.sum(~whole)} samples that are NaN or infinite.")
    notes.append("Neighbouring samples are alike, so p-values, BIC and chance levels overstate.")
    return Table(values[whole], tuple(names[index] for index in used), (), tuple(notes))
