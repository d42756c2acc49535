"""From a signal as it was given to the Recording that is separated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bss.errors import BssError
from bss.limits import MAX_CHANNELS, checked_rate
from bss.prepare import likeness
from bss.prepare.channels import LeftOut, Reason, choose_channels
from bss.prepare.coverage import Coverage, describe_gaps
from bss.prepare.echo import echo_lags, find_leads
from bss.prepare.gaps import find_gaps
from bss.prepare.repair import Repaired
from bss.prepare.survey import survey
from bss.signal.base import Progress, Signal
from bss.signal.views import Channels, Delayed

MIN_SECONDS = 0.5


@dataclass(frozen=True)
class Recording:
    """The usable channels of an input, repaired, with what is known about them.

    signal: float32 (samples, kept channels), at the input's level, read as it is sliced. It may
        have one channel. It is `max(lags)` samples longer than the input, so that a delayed
        channel keeps its end.
    kept: each channel's place in the input, from 0.
    names: what messages call each kept channel, and `title` what they call the whole.
    notes: sentences on whatever was repaired, left out, delayed or missing.
    coverage: which kept channels were recording when, in samples of `signal`.
    lags: the samples by which each kept channel was delayed. They are 0 for microphones, and
        bring a call's track to just before its echo. Sample n of the input is `signal[n + lag]`.
    left_out: why each other channel of the input is not used, by its place in the input.
    """

    signal: Signal
    rate: int
    kept: tuple[int, ...]
    names: tuple[str, ...]
    title: str
    notes: tuple[str, ...]
    coverage: Coverage
    lags: tuple[int, ...]
    left_out: Mapping[int, LeftOut]

    @property
    def length(self) -> int:
        """The input's samples, which every output has too."""
        return self.signal.shape[0] - max(self.lags)


def prepare(
    signal: Signal,
    rate: int,
    names: Sequence[str] | None = None,
    *,
    title: str = "the recording",
    coverage: Coverage | None = None,
    align_echoes: bool = True,
    least_channels: int = 1,
    progress: Progress | None = None,
) -> Recording:
    """Choose and repair the channels of a signal and find their gaps, or refuse it.

    signal: (samples, channels), or (samples,) for mono. Integers are scaled to -1 to 1.
    names: what messages call each channel, such as "channel 2 of a.wav" or "b.wav".
    title: what they call the whole, such as "a.wav and b.wav".
    coverage: gaps that are known already, as `synchronise` gives them.
    align_echoes: whether to delay a call's track to meet its echo. If not, all lags are 0.
    least_channels: 2 refuses mono, dual mono and a recording with one working channel.
    """
    if len(signal.shape) == 1:
        signal = signal[:][:, None]
    _check_form(signal, rate, title)
    length, channels = signal.shape
    names = names or [f"channel {channel + 1}" for channel in range(channels)]
    surveyed = survey(signal, rate, progress)
    kept, left_out = choose_channels(signal, rate, surveyed)
    if not kept:
        raise BssError(f"There is no sound in {title}; check the microphones and record again.")
    notes = [f"Left out {names[c]}, which {why.describe(names)}." for c, why in left_out.items()]
    if len(kept) == 1:
        cause, remedy = _why_mono(kept[0], left_out, names, title)
        if least_channels > 1:
            raise BssError(f"{cause}; {remedy}.")
        notes.append(f"{cause}.")
    elif likeness.steady_channels(surveyed)[kept].all() and likeness.is_featureless(
        surveyed.excerpts[kept[:8]]
    ):
        raise BssError(
            f"There is only steady Gaussian noise in {title}, which no method can tell apart; "
            "record sources that vary over time, such as speech or music."
        )
    elif likeness.is_foreign(surveyed.excerpts[kept[:5]]):
        notes.append(
            f"The others share no sound with {names[kept[0]]}, "
            f"so {names[kept[1]]} is the reference."
        )
        kept = [*kept[1:], kept[0]]

    signal, surveyed, names = Channels(signal, kept), surveyed.of(kept), [names[c] for c in kept]
    repaired = Repaired(signal, rate, surveyed.channels, surveyed.excerpts)
    notes += repaired.describe(names)

    gaps = find_gaps(signal, rate, surveyed)
    if coverage:
        gaps = [np.vstack([own, coverage.gaps(c)]) for own, c in zip(gaps, kept, strict=True)]
    lags = echo_lags(find_leads(signal, rate, surveyed), rate) if align_echoes else [0] * len(kept)
    on_input = Coverage.from_gaps(gaps, length).without_runs_under(MIN_SECONDS * rate)
    for channel, (name, lag) in enumerate(zip(names, lags, strict=True)):
        notes += describe_gaps(on_input.gaps(channel), rate, name)
        if lag:
            notes.append(
                f"The sound of {name} reaches the others {lag / rate:.2f} s later; allowed for."
            )
    return Recording(
        signal=Delayed(repaired, lags) if any(lags) else repaired,
        rate=rate,
        kept=tuple(kept),
        names=tuple(names),
        title=title,
        notes=tuple(notes),
        coverage=on_input.delayed(lags),
        lags=tuple(lags),
        left_out=left_out,
    )


def _why_mono(
    kept: int, left_out: Mapping[int, LeftOut], names: Sequence[str], title: str
) -> tuple[str, str]:
    """Return why only one channel is kept, and how to come by more."""
    if not left_out:
        return f"There is only one channel in {title} (mono)", "two or more microphones are needed"
    if any(why.reason is Reason.COPY for why in left_out.values()):
        return (
            f"The channels of {title} carry one and the same signal (dual mono)",
            "supply the raw channels of two or more microphones",
        )
    channel, why = next(iter(left_out.items()))
    return (
        f"Only {names[kept]} has sound ({names[channel]} {why.describe(names)})",
        "supply two or more working microphones",
    )


def _check_form(signal: Signal, rate: float, title: str) -> None:
    shape = signal.shape
    checked_rate(rate, title)
    if len(shape) != 2:
        raise BssError(f"The audio is shaped {shape}; give it as (samples, channels).")
    if 0 in shape:
        raise BssError(f"There are no samples in {title}; record or export it again.")
    if shape[0] <= MAX_CHANNELS < shape[1]:
        raise BssError(
            f"The audio is shaped {shape}, which looks like (channels, samples); "
            "transpose it to (samples, channels)."
        )
    if shape[1] > MAX_CHANNELS:
        raise BssError(
            f"There are {shape[1]} channels in {title} and the limit is {MAX_CHANNELS}; give fewer."
        )
    if (kind := signal[:1].dtype).kind not in "fiu":
        raise BssError(f"The samples are of type {kind}; give real numbers.")
    check_length(shape[0], rate, title)


def check_length(samples: int, rate: float, title: str) -> None:
    """Refuse audio that is too short to separate or to compare."""
    if samples < MIN_SECONDS * rate:
        seconds = np.floor(1000 * samples / rate) / 1000
        raise BssError(
            f"There is only {seconds:g} s of audio in {title}; at least {MIN_SECONDS} s is needed."
        )
