"""What a separation found, in words."""

import math

from bss.jobs.separate import Input, Summary
from bss.views.terminal import say, table
from bss.views.verdict import verdict_lines


def show_summary(summary: Summary) -> None:
    for recording in summary.inputs:
        say(f"Read {recording.file}: {_describe(recording)}")
    say(f"Method: {summary.method}")
    say()

    # Which microphone an output stands for is news only when it is not the first.
    heard = any(source.microphone != 1 for source in summary.sources)
    columns = ["Output", "Level", "Active", "Nearest microphone", "As heard at"]
    rows = [
        [
            source.file,
            f"{source.level_db:.1f} dBFS" if math.isfinite(source.level_db) else None,
            f"{source.active:.0%}",
            _microphone(summary, source.nearest_microphone),
            _microphone(summary, source.microphone),
        ]
        for source in summary.sources
    ]
    table(columns[: 4 + heard], [row[: 4 + heard] for row in rows])
    say()

    for note in summary.notes:
        say(f"Note: {note}")
    for line in verdict_lines(summary.verdict, len(summary.sources)):
        say(line)


def _describe(recording: Input) -> str:
    channels = "mono" if recording.channels == 1 else f"{recording.channels} channels"
    facts = [f"{recording.seconds:.1f} s", channels, f"{recording.rate / 1000:g} kHz"]
    if offset := recording.offset:
        facts.append(f"started {abs(offset):.3f} s {'later' if offset > 0 else 'earlier'}")
    if drift := recording.drift_ppm:
        facts.append(f"clock {abs(drift):.1f} ppm {'fast' if drift > 0 else 'slow'}")
    return ", ".join(facts)


def _microphone(summary: Summary, number: int) -> str:
    name = summary.track_names[number - 1]
    if len(summary.inputs) > 1:
        name = summary.microphones[number - 1]
    return f"{number} ({name})" if name else str(number)
