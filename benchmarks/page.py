"""What the page of a conversation of three costs to write, and to open and play in Chromium.

`python page.py FOLDER` keeps the pages.
"""

import re
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import soundfile as sf
from common import DATA, header, row
from playwright.sync_api import Browser, sync_playwright

from bss.separation.result import Output, Verdict
from bss.signal.resample import resample
from bss.signal.tracks import Track
from bss.signal.views import Spans
from bss.views.page import Sheet, page
from bss.views.sheets import separation_sheet

RATE = 48000
LOOP = 300  # seconds after which a longer conversation repeats itself
NAMES = "Ann", "Bob", "Cleo"

# Milliseconds from a key until a sound starts.
DELAY = """key => new Promise((resolve) => {
  const pressed = performance.now(), start = AudioBufferSourceNode.prototype.start;
  AudioBufferSourceNode.prototype.start = function (...times) {
    AudioBufferSourceNode.prototype.start = start;
    resolve(performance.now() - pressed + 1000 * (times[0] - this.context.currentTime));
    start.apply(this, times);
  };
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
})"""


def conversation(seconds: int) -> Sheet:
    """Return three people's turns, each with a little of the others, over steady noise."""
    rng, loop = np.random.default_rng(0), min(seconds, LOOP)
    files = sorted((DATA / "speech" / "test").glob("*.flac"))
    talk, turns, start = np.zeros((loop * RATE, 3), np.float32), ([], [], []), 0.5
    while (end := start + rng.uniform(1, 8)) < loop:
        who = rng.integers(3)
        speech, rate = sf.read(files[3 * who + rng.integers(3)], dtype="float32", always_2d=True)
        speech = resample(speech[: round((end - start) * rate)], rate, RATE)[:, 0]
        talk[round(start * RATE) :, who][: len(speech)] += speech
        turns[who].append((start, start + len(speech) / RATE))
        start = turns[who][-1][1] + rng.uniform(-0.3, 0.8)
    noise = 0.003 * rng.standard_normal(len(talk), np.float32)
    mixture = talk.sum(axis=1) + noise
    lanes = np.column_stack([mixture, talk + 0.03 * mixture[:, None], noise])
    audio, sources = Spans(lanes, [(0, len(lanes))] * (seconds // loop)), []
    for k, name in enumerate(NAMES):
        own = tuple((at + a, at + b) for at in range(0, seconds, loop) for a, b in turns[k])
        level, active = 20 * np.log10(talk[:, k].std()), np.diff(own).sum() / seconds
        track = Track(f"source-{k + 1}.wav", audio, k + 1, RATE)
        sources.append((track, Output(level, active, k + 1, 1, own, name)))
    mixed, background = Track("talk.wav", audio, 0, RATE), Track("background.wav", audio, 4, RATE)
    verdict = Verdict("good", None, None)
    return separation_sheet("A conversation", "room", verdict, [], mixed, sources, background, RATE)


def tab_memory() -> float:
    """Return the resident MB of the largest of the browser's tabs."""
    sizes = []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if "--type=renderer" in " ".join(child.cmdline()):
                sizes.append(child.memory_info().rss / 1e6)
    return max(sizes)


def visit(browser: Browser, path: Path) -> tuple[float, float, float, float]:
    """Return seconds to load, the median ms to switch lanes, and MB when loaded and at the most."""
    tab = browser.new_page()
    start = time.perf_counter()
    tab.goto(path.as_uri())
    tab.click("#play")
    loaded, memory, delays = time.perf_counter() - start, [tab_memory()], []
    for share in np.arange(10) / 10:
        tab.evaluate("share => { seek(share * duration); play(); }", share)
        for key in "12340":
            tab.wait_for_timeout(300)
            delays.append(tab.evaluate(DELAY, key))
            memory.append(tab_memory())
    tab.close()
    return loaded, float(np.median(delays)), memory[0], max(memory)


if __name__ == "__main__":
    header(
        "Five lanes at 48 kHz",
        *("Sound", "MB", "CPU s to write", "s to load", "ms to switch", "Tab MB", "Most tab MB"),
    )
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as driver:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND"
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=[offline])
        for seconds in 70, 1800, 3600:
            path = Path((sys.argv[1:] or [scratch])[0], f"{seconds}.html").resolve()
            sheet, start = conversation(seconds), time.process_time()
            path.write_text(html := page(sheet), encoding="utf-8")
            spent, opus = time.process_time() - start, re.search(r"Opus at \d+ kb/s", html)
            sound = (opus[0] if opus else "FLAC") + ", in part" * ('class="gap"' in html)
            row(f"{seconds} s", sound, path.stat().st_size / 1e6, spent, *visit(browser, path))
