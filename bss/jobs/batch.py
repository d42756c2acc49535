"""Separating every recording in a folder tree, and carrying on where an earlier run stopped."""

import json
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import astuple, dataclass, fields, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from joblib import cpu_count  # unlike the cores, it heeds the quota of a container

from bss.errors import BssError
from bss.files.formats import is_audio
from bss.files.manifest import Manifest, matches, read_manifest, stamp
from bss.files.reader import check_readable, open_audio
from bss.files.staging import remove_leftovers, staged
from bss.files.text import plain, to_csv, to_json
from bss.files.tree import find_recordings
from bss.jobs.pool import WorkerCrashed, run_in_processes
from bss.jobs.separate import FileOptions, separated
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
    options: FileOptions,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    force: bool = False,
    progress: Progress,
) -> list[Row]:
    """Write the sources of FOLDER/a/b.wav into OUTPUT/a/b.wav/, and the summary tables."""
    if scheduler and not find_spec("distributed"):
        raise BssError("--scheduler needs Dask; install bss with its extra, as '.[cluster]'.")
    tree = find_recordings(folder, output, ignore=_batch_results)
    if tree.ignored:
        count, first = len(tree.ignored), folder / tree.ignored[0]
        what = first if count == 1 else f"{count} files, such as {first}"
        logging.getLogger("bss").info(f"Not named like audio, and so left out: {what}.")

    tables = [output / name for name in TABLES]
    ours = read_manifest(output).results(output).keys() & tables
    inputs = [folder / name for name in tree.recordings]
    with staged(force=force, inputs=inputs, replaceable=ours) as stage:
        stage.hold(output)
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

        earlier = json.loads(tables[1].read_bytes()) if tables[1] in ours else []
        rows = [
            replace(row, message=_relative(row.message, folder, output))
            for row in _with_earlier_results(rows, [row["file"] for row in earlier], output)
        ]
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
    workers = min(jobs or cpu_count(), len(names))
    # A Dask worker's own default is a task for each core, which leaves each task one thread.
    threads = 1 if scheduler else max(1, cpu_count() // workers)
    tasks = {name: partial(task, name, threads) for name in names}
    shares, done, total = dict.fromkeys(names, 0.0), 0.0, sum(sizes.values())

    def advance(name: Path, share: float) -> None:
        nonlocal done
        if share > shares[name]:
            done += (share - shares[name]) * sizes[name]
            shares[name] = share
            progress(done / total)

    try:
        if scheduler:
            from bss.jobs.cluster import run_on_cluster

            results = run_on_cluster(scheduler, tasks, advance)
        else:
            results = run_in_processes(workers, tasks, advance)
    finally:
        for name in names:  # a worker may have ended in mid-write
            remove_leftovers(output / name)
            with suppress(OSError):
                (output / name).rmdir()
    return [
        row if isinstance(row, Row) else _error(name, _explain(row))
        for name, row in results.items()
    ]


def _separate_one(
    folder: Path,
    output: Path,
    options: FileOptions,
    force: bool,
    name: Path,
    threads: int,
    progress: Progress,
) -> Row:
    """Runs on a worker."""
    recording, results = folder / name, output / name
    try:
        check_readable(recording)
        manifest = read_manifest(results)
        ours = [*manifest.results(results), *_broken(results, manifest)]
        taken = not force and any(path.exists() for path in ours)
        if taken and not matches(recording, manifest.details.get("input")):
            raise BssError(
                f"{recording} is not the recording that the results of that name came from; "
                "write elsewhere, or add --force to replace them."
            )
        details = {"input": stamp(recording), "options": options}
        with (
            limit_threads(threads),
            staged(force=force, inputs=[recording], replaceable=ours) as stage,
            separated(stage, [recording], results, options, progress) as (summary, _),
        ):
            verdict = summary.verdict
            message = " ".join(filter(None, [verdict.cause, verdict.advice, *summary.notes]))
            row: dict[str, Any] = {
                "sources": len(summary.sources),
                "rating": verdict.rating,
                "method": summary.method,
                "seconds": round(summary.seconds, 3),
                "message": _relative(message, folder, output),
            }
            stage.details = details | {"row": row}
    except BssError as error:
        return _error(name, str(error))
    return Row(name.as_posix(), "done", **row)


def _finished(folder: Path, output: Path, name: Path, options: FileOptions) -> Row | None:
    """Return the row of a file whose outputs are all there, from this input and these options."""
    results = output / name
    manifest = read_manifest(results)
    # An option that the earlier run's version did not have is no change.
    earlier = manifest.details.get("options")
    if not (isinstance(earlier, dict) and earlier.items() <= plain(options).items()):
        return None
    if not matches(folder / name, manifest.details.get("input")):
        return None
    # An output that the user has edited is finished. One that is old, missing or cut is not.
    kept = manifest.results(results).items()
    old = any(known != manifest.written.get(path.name) for path, known in kept)
    if old or any(_broken(results, manifest)):
        return None
    return Row(name.as_posix(), "skipped", **manifest.details["row"])


def _broken(results: Path, manifest: Manifest) -> Iterator[Path]:
    """Yield the outputs that are gone or cut short, as by a copy that stopped halfway."""
    for name, known in manifest.written.items():
        path = results / name
        if not matches(path, known) and not _whole(path):
            yield path


def _whole(path: Path) -> bool:
    if not is_audio(path):
        return path.exists()
    with suppress(BssError), open_audio(path) as audio:
        return not audio.cut
    return False


def _batch_results(folder: Path) -> list[str]:
    """Return the names of the files that a batch wrote in a folder: they are not recordings."""
    manifest = read_manifest(folder)
    return [name for name in manifest.written if "row" in manifest.details or name in TABLES]


def _with_earlier_results(rows: list[Row], listed: list[str], output: Path) -> Iterator[Row]:
    """Yield the rows, saying what an earlier run left, and the `listed` results that remain."""
    for row in rows:
        if row.status == "error" and _stored_row(output / row.file):
            row = replace(row, message=f"{row.message} The outputs there are an earlier run's.")
        yield row
    for file in set(listed) - {row.file for row in rows}:
        if stored := _stored_row(output / file):
            message = f"From an earlier run on other recordings. {stored['message']}".strip()
            yield replace(Row(file, "skipped", **stored), message=message)


def _stored_row(results: Path) -> dict[str, Any] | None:
    manifest = read_manifest(results)
    remain = any((results / name).exists() for name in manifest.written)
    return manifest.details.get("row") if remain else None


def _relative(message: str, *folders: Path) -> str:
    """Return a message without the paths of these folders, since tables are shared."""
    for folder in sorted((folder.absolute() for folder in folders), reverse=True):  # inner first
        message = message.replace(f"{folder}{os.sep}", "")
    return message


def _error(name: Path, sentence: str) -> Row:
    return Row(name.as_posix(), "error", message=sentence)


def _explain(error: BaseException) -> str:
    if isinstance(error, WorkerCrashed | MemoryError):
        return "Its worker crashed or ran out of memory; try fewer jobs, or `bss separate` on it."
    return f"Its worker failed with {error!r}; try `bss separate` on it."
