"""The verdict on a long recording, from those on its scenes."""

from bss.separation.long.identity import Seat
from bss.separation.long.learning import Lesson
from bss.separation.result import Verdict
from bss.separation.verdict import judge

_RATINGS = ("failed", "partial", "good")
_SINGLE = (
    "For part of the time, all sound comes from one place.",
    "If more than one person speaks then, check that every microphone kept working.",
)
_FAINT = (
    "Noise or echoes are loud beside some of the talkers.",
    "Move the microphones nearer to the quiet ones, switch off fans, or add a microphone.",
)
_CROWDED = (
    "There seem to be more talkers than microphones or outputs, so some may share a file.",
    "Give the number of sources, counting everyone who speaks, or add microphones.",
)


def of_scene(lesson: Lesson, seats: list[Seat], *, whole: bool) -> Verdict:
    """Rate a scene's sample. Unless it is the whole recording, some outputs may rightly rest."""
    sample, sources = lesson.sample, lesson.estimate.sources
    sounding = [k for k, seat in enumerate(seats) if len(seat.heard)]
    if sounding and not whole:
        if len(sounding) == 1:
            return Verdict("partial", *_SINGLE)
        sources = sources[:, sounding]
    verdict = judge(sources, sample.audio, round(sample.rate))
    if lesson.by_turns and verdict.rating != "good" and sources.shape[1] <= sample.audio.shape[1]:
        return Verdict("partial", *_FAINT)  # each output has turns of its own, so none is an echo
    return verdict


def of_recording(verdicts: list[Verdict], *, crowded: bool) -> Verdict:
    """Return the worst verdict, which is never good if talkers had too little room."""
    worst = min(verdicts, key=lambda verdict: _RATINGS.index(verdict.rating))
    return Verdict("partial", *_CROWDED) if crowded and worst.rating != "failed" else worst
