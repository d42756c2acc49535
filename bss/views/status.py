"""What is said about a session of live separation, recording or playing."""

from dataclasses import dataclass
from functools import singledispatch
from pathlib import Path
from typing import TYPE_CHECKING

from bss.devices.capture import Capture, Summary
from bss.devices.playback import JUMP, Player
from bss.devices.session import Session
from bss.views.terminal import say
from bss.views.verdict import verdict_lines

if TYPE_CHECKING:
    from bss.separation.verdict import Verdict


@dataclass(frozen=True)
class Display:
    """What the terminal and the window show at one moment."""

    metered: Session  # whose levels and waveforms
    names: list[str]  # one for each of its meters
    status: list[str]  # one or two lines
    keys: str
    mixtures: int = 1  # the meters that come before the sources


@singledispatch
def display(session: Session) -> Display:
    """Return what to show of a session now."""
    raise NotImplementedError


@display.register
def _playing(player: Player) -> Display:
    if player.one_file:
        names = ["all", *_numbered("channel", len(player.parts))]
    else:
        names = ["mixture", *(Path(part.name).name for part in player.parts)]
    return Display(player, names, [_position(player)], f"{_player_keys(names)}   q stop")


@display.register
def _capturing(capture: Capture) -> Display:
    names = _numbered("microphone", capture.channels) + _numbered("source", capture.sources)
    summary = capture.summary()
    status = [_capture_status(capture, summary), *_cause(summary.verdict)]
    keys = [f"1-{capture.sources} a source   m the mixture"] if capture.speaker else []
    if replay := capture.replay:
        if (player := replay.player) and replay.verdict:
            names = ["mixture", *_numbered("source", len(player.parts))]
            state = f"replay {_position(player)}   rated {replay.verdict.rating}   capture muted"
            status = [state, *_cause(replay.verdict)]
            return Display(player, names, status, f"{_player_keys(names)}   r back   q stop")
        if (share := replay.progress) is not None:
            status[1:] = [f"separating for the replay: {share:.0%}"]
        elif error := replay.error:
            status[1:] = [f"No replay: {error}"]
        keys.append(f"r replay {replay.SECONDS:g} s" if share is None else "r cancel")
    return Display(capture, names, status, "   ".join([*keys, "q stop"]), capture.channels)


def _cause(verdict: "Verdict | None") -> list[str]:
    return [verdict.cause] if verdict and verdict.cause else []


def _capture_status(capture: Capture, summary: Summary) -> str:
    parts = [_clock(summary.seconds)]
    if summary.sources is not None and summary.delay is not None:
        if summary.sources and summary.verdict:
            sources = _counted(len(summary.sources), "source")
            settling = "" if summary.settled else " so far"
            parts.append(f"{sources}{settling}, rated {summary.verdict.rating}")
        else:
            parts.append("waiting for voices")
        buffered = f" + {1000 * capture.speaker.latency:.0f} ms buffered" if capture.speaker else ""
        parts.append(f"delay {1000 * summary.delay:.0f} ms{buffered}")
    return "   ".join([*parts, f"dropouts {summary.overflows + summary.gaps}{_lost(summary)}"])


def show_capture(summary: Summary) -> None:
    """Print how a capture went."""
    microphones = _counted(summary.channels, "microphone")
    say(f"{summary.seconds:.1f} s from {microphones} at {summary.rate} Hz.")
    if summary.sources and summary.verdict:
        plural, numbers = "s" * (len(summary.sources) > 1), ", ".join(map(str, summary.sources))
        settling = "" if summary.settled else ", and the count was still changing"
        say(f"At the end there was sound in source{plural} {numbers}{settling}.")
        for line in verdict_lines(summary.verdict, len(summary.sources)):
            say(line)
    elif summary.sources is not None:
        say("Nothing was separated: that takes a few seconds of voices on two microphones.")
    captured = f"{summary.overflows} in the capture{_lost(summary)}"
    say(f"Dropouts: {captured} and {summary.gaps} in playback.")
    if summary.muted and summary.files:
        spans = ", ".join(f"{_clock(start)} to {_clock(end)}" for start, end in summary.muted)
        say(f"The files are silent where a replay muted the capture: {spans}.")
    for line in (*summary.notes, *(f"Wrote {path}" for path in summary.files)):
        say(line)


def _lost(summary: Summary) -> str:
    return f" ({summary.lost:.2f} s lost)" if summary.lost else ""


def _position(player: Player) -> str:
    place = f"{_clock(player.samples / player.rate)} of {_clock(player.length / player.rate)}"
    return f"{place}   paused" if player.paused else place


def _player_keys(names: list[str]) -> str:
    last = min(9, len(names) - 1)
    switch = f"1-{last} one alone   m {names[0]}   " if last > 1 else ""
    return f"{switch}space pause   left/right {JUMP:g} s"


def _clock(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(int(seconds), 60))


def _numbered(noun: str, count: int) -> list[str]:
    return [f"{noun} {k + 1}" for k in range(count)]


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
