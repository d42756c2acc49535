"""The page of `bss separate --report`."""

from contextlib import ExitStack
from pathlib import Path

from bss.files.reader import open_audio
from bss.files.staging import Stage
from bss.jobs.separate import Summary
from bss.signal.base import Progress, Signal
from bss.signal.tracks import Track
from bss.views.names import without_folders
from bss.views.page import page
from bss.views.sheets import separation_sheet


def staged_report(stage: Stage, summary: Summary, recording: Signal, progress: Progress) -> str:
    """Return the page for sources that are written but do not have their names yet."""
    inputs = [one.file for one in summary.inputs]
    short = without_folders(inputs)
    channel = min(source.microphone for source in summary.sources) - 1
    with ExitStack() as stack:

        def written(path: Path) -> Track:
            audio = stack.enter_context(open_audio(stage.written[path]))
            return Track(path.name, audio, 0, summary.rate)

        sheet = separation_sheet(
            f"The sources of {short(', '.join(map(str, inputs)))}",
            summary.method,
            summary.verdict,
            [short(note) for note in summary.notes],
            Track(short(summary.microphones[channel]), recording, channel, summary.rate),
            [(written(source.file), source) for source in summary.sources],
            written(summary.background) if summary.background else None,
            summary.rate,
            10 ** (summary.gain_db / 20),
        )
        return page(sheet, progress)
