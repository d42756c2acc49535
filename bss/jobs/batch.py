"""Separating every recording in a folder tree, and carrying on where an earlier run stopped."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import astuple, dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any, Literal

from dask.system import CPU_COUNT  # unlike the cores, it heeds the quota of a container
from distributed import KilledWorker

from bss.errors import BssError
from bss.files.ledger import Ledger, matches, read_ledger, recorded, refuse_foreign, stamp
from bss.files.reader import check_readable, open_audio
from bss.files.staging import numbered_files, remove_leftovers
from bss.files.text import plain, to_csv, to_json
from bss.files.tree import find_recordings
from bss.jobs.cluster import local_cluster, remote_cluster, run_all
from bss.jobs.separate import Options, separate_files
from bss.kernels.threads import limit_threads
from bss.signal.base import Progress

TABLES = ("summary.csv", "summary.json")


@dataclass(frozen=True)
class Row:
    """One line of the summary table. `skipped` means that an earlier run finished the file."""

    file: str  # relative to the folder of recordings, as its outputs are to the output folder
    status: Literal["done", "skipped", "error"]
    sources: int | None = None
    rating: str | None = None
    method: str | None = None
    seconds: float | None = None
    message: str = ""


def separate_tree(
    folder: Path,
    output: Path,
    options: Options,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    force: bool = False,
    progress: Progress,
) -> list[Row]:
    """Write the sources of FOLDER/a/b.wav into OUTPUT/a/b.wav/, and the summary tables."""
    tree = find_recordings(folder, output)
    tables = [output / name for name in TABLES]
    if not force:
        ledger = read_ledger(output)
        refuse_foreign(path for path in tables if path.exists() and not ledger.owns(path))
    if tree.ignored:
        count, first = len(tree.ignored), folder / tree.ignored[0]
        what = first if count == 1 else f"{count} files, such as {first}"
        logging.getLogger("bss").info(f"Not named like audio, and so left out: {what}.")

    with recorded(output, tables, {}) as stage:
        for table in tables:
            stage.claim(table)
        rows = [_error(name, cause) for name, cause in tree.unreadable.items()]
        sizes = {}
        for name in tree.recordings:
            try:
                size = check_readable(folder / name)
            except BssError as error:
                rows.append(_error(name, str(error)))
                continue
            if not force and (row := _finished(folder, output, name, options)):
                rows.append(row)
            else:
                sizes[name] = max(size, 1)

        if sizes:
            task = partial(_separate_one, folder.absolute(), output.absolute(), options, force)
            rows += _distribute(task, sizes, output, jobs, scheduler, progress)

        rows.sort(key=lambda row: row.file)
        columns = [column.name for column in fields(Row)]
        stage.write_bytes(tables[0], to_csv(columns, map(astuple, rows)))
        stage.write_bytes(tables[1], f"{to_json(rows)}\n".encode())
    return rows


def _distribute(
    task: Callable[[Path, int, Progress], Row],
    sizes: Mapping[Path, int],
    output: Path,
    jobs: int | None,
    scheduler: str | None,
    progress: Progress,
) -> list[Row]:
    # The longest first, so that no worker is left with one while the others idle.
    names = sorted(sizes, key=lambda name: -sizes[name])
    workers = min(jobs or CPU_COUNT, len(names))
    # A Dask worker's own default is a task for each core, which leaves each task one thread.
    threads = 1 if scheduler else max(1, CPU_COUNT // workers)
    tasks = {name: partial(task, name, threads) for name in names}
    shares, done, total = dict.fromkeys(names, 0.0), 0.0, sum(sizes.values())

    def advance(name: Path, share: float) -> None:
        nonlocal done
        if share > shares[name]:
            done += (share - shares[name]) * sizes[name]
            shares[name] = share
            progress(done / total)

    try:
        with remote_cluster(scheduler) if scheduler else local_cluster(workers) as client:
            results = run_all(client, tasks, advance).items()
        return [
            row if isinstance(row, Row) else _error(name, _explain(row)) for name, row in results
        ]
    finally:
        if not scheduler:  # our workers are gone, perhaps in mid-write; others may still be busy
            for name in names:
                remove_leftovers(output / name)


def _separate_one(
    folder: Path,
    output: Path,
    options: Options,
    force: bool,
    name: Path,
    threads: int,
    progress: Progress,
) -> Row:
    """Runs on a worker."""
    recording, results = folder / name, output / name
    try:
        check_readable(recording)
        older, ledger = numbered_files(results), read_ledger(results)
        if not force:
            refuse_foreign(p for p in older if not ledger.owns(p) and not _broken(p, ledger))
        details: dict[str, Any] = {"input": stamp(recording), "options": options}
        with limit_threads(threads), recorded(results, older, details, [recording]) as stage:
            summary = separate_files(stage, [recording], results, options, progress)
            verdict = summary.verdict
            details["row"] = {
                "sources": len(summary.sources),
                "rating": verdict.rating,
                "method": summary.method,
                "seconds": round(summary.seconds, 3),
                "message": " ".join(filter(None, [verdict.cause, verdict.advice, *summary.notes])),
            }
    except BssError as error:
        return _error(name, str(error))
    return Row(name.as_posix(), "done", **details["row"])


def _finished(folder: Path, output: Path, name: Path, options: Options) -> Row | None:
    """Return the row of a file whose outputs are all there, from this input and these options."""
    ledger = read_ledger(output / name)
    if ledger.details.get("options") != plain(options):
        return None
    if not matches(folder / name, ledger.details["input"]):
        return None
    for file in ledger.written.keys() | ledger.replaced.keys():
        path = output / name / file
        if matches(path, ledger.written.get(file)):
            continue
        # An output that the user has edited is finished. One that is old or missing is not.
        if ledger.owns(path) or _broken(path, ledger):
            return None
    return Row(name.as_posix(), "skipped", **ledger.details["row"])


def _broken(path: Path, ledger: Ledger) -> bool:
    """Whether an output of ours is gone or cut short, as by a copy that stopped halfway."""
    if path.name not in ledger.written:
        return False
    with suppress(BssError), open_audio(path) as audio:
        return bool(audio.notes)
    return True


def _error(name: Path, sentence: str) -> Row:
    return Row(name.as_posix(), "error", message=sentence)


def _explain(error: Exception) -> str:
    if isinstance(error, KilledWorker | MemoryError):
        return "Its worker crashed or ran out of memory; try fewer jobs, or `bss separate` on it."
    return f"Its worker failed with {error!r}; try `bss separate` on it."
