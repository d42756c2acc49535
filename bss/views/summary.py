"""What a separation found, in words."""

from bss.jobs.debleed import Debled, Track
from bss.jobs.inputs import Input
from bss.jobs.separate import Summary
from bss.prepare.channels import Reason
from bss.views.terminal import say, table
from bss.views.verdict import verdict_lines

_SILENT_DB = -1000.0


def show_summary(summary: Summary) -> None:
    _show_inputs(summary)
    sources = summary.sources
    columns: dict[str, list[object]] = {"Output": [source.file for source in sources]}
    if any(source.name for source in sources):
        columns["Name"] = [source.name for source in sources]
    columns["Level"] = [_level(source.level_db) for source in sources]
    columns["Active"] = [f"{source.active:.0%}" for source in sources]
    columns["Turns"] = [len(source.turns) for source in sources]
    if len(summary.microphones) > 1:
        columns["Nearest microphone"] = [
            _microphone(summary, s.nearest_microphone) for s in sources
        ]
    if any(source.microphone != 1 for source in sources):
        columns["As heard at"] = [_microphone(summary, source.microphone) for source in sources]
    table(list(columns), zip(*columns.values(), strict=True))
    say()

    if summary.background:
        say(f"Background: {summary.background}")
    _show_ending(summary, len(sources))


def show_tracks(summary: Debled) -> None:
    _show_inputs(summary)
    rows = [
        [
            track.file,
            track.microphone,
            _holds(track),
            None if track.left_out else f"{track.active:.0%}",
            None if track.left_out else len(track.turns),
        ]
        for track in summary.tracks
    ]
    table(["Track", "From", "Holds", "Active", "Turns"], rows)
    say()
    _show_ending(summary, sum(track.sources for track in summary.tracks))


def _holds(track: Track) -> str:
    if track.copy_of:
        return f"the same as {track.copy_of.name}, at its own level"
    if track.left_out:
        return f"as it came: it {Reason[track.left_out.upper()].value}"
    if track.names:
        return " and ".join(track.names)
    if not track.sources:
        return "room tone only: nobody used it"
    return "its own source" if track.sources == 1 else f"{track.sources} sources that share it"


def _show_inputs(summary: Summary | Debled) -> None:
    for recording in summary.inputs:
        say(f"Read {recording.file}: {_describe(recording)}")
    say(f"Method: {summary.method}")
    say()


def _show_ending(summary: Summary | Debled, sources: int) -> None:
    say(f"Who spoke when: {summary.turns}, and for Audacity {summary.labels}")
    for note in summary.notes:
        say(f"Note: {note}")
    for line in verdict_lines(summary.verdict, sources):
        say(line)


def _level(decibels: float) -> str:
    return f"{decibels:.1f} dBFS" if decibels > _SILENT_DB else "silent"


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
