"""Time and peak memory of every command and function, by length, rate and channels.

    python grid.py [JOB...]    some of the jobs in jobs.py
    python grid.py --first     what compiling adds to a first run, and the jobs without a size

Cold is a new process up to the end of its first call, imports included; warm is its second call.
Calls read their input from a WAV file. Peak memory is the process's.
"""

import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from common import DATA, header, row
from jobs import JOBS

BSS = Path(sys.executable).with_name("bss")
CHILD = [sys.executable, Path(__file__).with_name("jobs.py")]
PATIENCE = {"ours": 1000, "peer": 60}  # seconds
USUAL = (10, 16000, 2)  # seconds, rate, channels
STEREO = [(2, 16000, 2), USUAL, (100, 16000, 2)]
ARRAYS = [(10, 48000, 8)]
UNSIZED = [
    "demo -o demo --force",
    "train dry -o model.npz --force",
    f"words train {DATA / 'digits' / 'train'} -o words.npz --force",
    f"words classify words.npz {DATA / 'digits' / 'test'}",
]


def run(command, folder, limit=1000, **environment):
    """Return a process's output, when it started, the seconds it took and its peak MB."""
    start = time.time()
    with subprocess.Popen(
        list(map(str, command)),
        cwd=folder,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        (timer := threading.Timer(limit, process.kill)).start()
        out = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    timer.cancel()
    if os.WIFSIGNALED(status) and time.time() - start >= limit:
        raise TimeoutError
    if status:
        sys.exit(f"{command} failed:\n{out}")
    return out, start, time.time() - start, round(usage.ru_maxrss / 1024)


def call(name, role, folder):
    if getattr(JOBS[name], role) is None:
        return "", "", ""
    try:
        out, start, _, peak = run([*CHILD, name, role], folder, PATIENCE[role])
    except TimeoutError:
        return f"two calls over {PATIENCE[role]}", "", ""
    first, warm = map(float, out.split()[-2:])
    return f"{warm:.3f}", first - start, peak


def command(name, size):
    return [
        BSS,
        *JOBS[name].command.format(channels=size[2], live_channels=min(size[2], 8)).split(),
    ]


def inputs(root, size):
    folder = Path(root, "-".join(map(str, size)))
    if not folder.exists():
        folder.mkdir()
        run([*CHILD, "inputs", "", *size], folder)
    return folder


def grid(root, names):
    for name in names:
        job = JOBS[name]
        print(f"\n{name}" + (f", beside {job.peer_name}" if job.peer else ""))
        measures = "warm s", "cold s", "MB"
        header("s, kHz, channels", *measures, *(f"Peer {m}" for m in measures), "Command s", "MB")
        for size in STEREO + ARRAYS * job.channels:
            folder = inputs(root, size)
            if size == STEREO[0]:
                run(command(name, size), folder)  # compiles
            cells = [*call(name, "ours", folder), *call(name, "peer", folder)]
            label = f"{size[0]}, {size[1] // 1000}, {size[2]}"
            row(label, *cells, *run(command(name, size), folder)[2:])


def first(root):
    header("Command", "First run s", "Later s", "MB")
    folder = inputs(root, (20, 48000, 2))
    commands = {name: command(name, USUAL) for name in JOBS}
    commands |= {line.split(" /")[0].split(" -")[0]: [BSS, *line.split()] for line in UNSIZED}
    for name, line in commands.items():
        with tempfile.TemporaryDirectory() as cache:
            cold, warm = (run(line, folder, NUMBA_CACHE_DIR=cache) for _ in range(2))
        row(name, cold[2], *warm[2:])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as root:
        if sys.argv[1:] == ["--first"]:
            first(root)
        else:
            grid(root, sys.argv[1:] or JOBS)
