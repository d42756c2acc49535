"""Scoring estimates against references: BSS Eval v3, SI-SDR and the best pairing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
from scipy.optimize import linear_sum_assignment

from bss.errors import BssError
from bss.scoring import envelopes
from bss.scoring.delays import find_delays, loudest_excerpts
from bss.scoring.placement import SHORTEST, Fit, measure, placements
from bss.signal.base import Progress, Signal
from bss.signal.tracks import Track, at_rate

MAX_REFERENCES = 16
MAX_ESTIMATES = 64
LIMIT_DB = 120.0  # beyond this the scores are rounding error
UNNAMED_MIXTURE = "the mixture"
MEASURES = ("sdr", "sir", "sar", "si_sdr", "sdr_improvement", "si_sdr_improvement", "stoi")
KEPT_DB = 5.0  # no vocoder reaches this SDR


@dataclass(frozen=True)
class Score:
    """One reference's scores in dB. They are None for silence, no estimate or coded speech."""

    reference: str
    estimate: str | None = None
    sdr: float | None = None
    sir: float | None = None  # None where no other reference could interfere
    sar: float | None = None
    si_sdr: float | None = None
    sdr_improvement: float | None = None  # over the mixture, if one was given
    si_sdr_improvement: float | None = None
    delay: int | None = None  # samples by which the estimate is late
    shift: int = 0  # samples by which it was moved earlier before scoring
    inverted: bool = False
    span: tuple[int, int] | None = None  # the samples of the reference that were scored
    silent: bool = False  # the reference is, and so it cannot be scored
    stoi: float | None = None  # up to 1; for coded speech, and for one estimate of one reference


@dataclass(frozen=True)
class Comparison:
    """The scores, in the order of the references."""

    sources: tuple[Score, ...]
    mean: dict[str, float | None]  # of each measure, over the references that have it
    pairing: tuple[int | None, ...]  # each reference's estimate, counted from 0
    rate: int | None  # at which samples are counted
    notes: tuple[str, ...]  # sentences on what was matched or left out


def as_tracks(
    references: Signal | Sequence[np.ndarray],
    estimates: Signal | Sequence[np.ndarray],
    rate: int | None,
    mixture: Signal | None,
    estimate_rate: int | None,
) -> tuple[list[Track], list[Track], Track | None]:
    """Turn the arguments of `bss.compare` into those of `compare_tracks`."""
    if (estimate_rate and not rate) or any(r is not None and r < 1 for r in (rate, estimate_rate)):
        raise BssError("Give a positive rate for the references, and for the estimates if other.")
    return (
        _tracks(references, "reference", rate),
        _tracks(estimates, "estimate", estimate_rate or rate),
        None if mixture is None else Track(UNNAMED_MIXTURE, _columns(mixture), 0, rate),
    )


def _columns(audio: Signal) -> Signal:
    if len(audio.shape) == 1:
        return audio[:][:, None]
    if len(audio.shape) != 2 or audio.shape[1] > audio.shape[0]:
        raise BssError(f"Audio must be shaped (samples, channels), not {audio.shape}.")
    return audio


def _tracks(audio: Signal | Sequence[np.ndarray], kind: str, rate: int | None) -> list[Track]:
    if isinstance(audio, Sequence):
        channels = [(_columns(np.asarray(one)), 0) for one in audio]
    else:
        signal = _columns(audio)
        channels = [(signal, channel) for channel in range(signal.shape[1])]
    return [Track(f"{kind} {n}", *channel, rate) for n, channel in enumerate(channels, 1)]


def compare_tracks(
    references: Sequence[Track],
    estimates: Sequence[Track],
    mixture: Track | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Pair and score named tracks of any rates and lengths, in bounded memory."""
    check_counts(len(references), len(estimates))
    given = [*references, *estimates, *([] if mixture is None else [mixture])]
    rates = {track.rate for track in given if track.rate}
    rate = min(rates, default=None)
    notes = [f"The rates differ, so all was scored at the lowest, {rate} Hz."] * (len(rates) > 1)
    tracks = at_rate(given, rate)
    for track in tracks:
        if len(track) < SHORTEST:
            raise BssError(
                f"Only {len(track)} samples are in {track.name}; scoring needs {SHORTEST}."
            )
    excerpts = loudest_excerpts(tracks)
    count, last = len(references), len(references) + len(estimates)
    for index, track in enumerate(tracks):
        if excerpts[index] is None:
            fate = "unscorable" if index < count else "left out"
            notes.append(f"Silent, so {fate}: {track.name}.")
    sounding = [index for index in range(count) if excerpts[index] is not None]
    heard = [tracks[index] for index in sounding]
    others = {i: at for i, at in enumerate(excerpts) if i >= count and at is not None and heard}
    best = _best_fits(heard, [tracks[i] for i in others], list(others.values()), progress)
    fits = dict(zip(others, best, strict=True))
    baseline = fits.pop(last, None)

    scores = [Score(one.name, silent=k not in sounding) for k, one in enumerate(references)]
    pairing: list[int | None] = [None] * count
    merits = [[_merit(fit, k)[1] for k, fit in enumerate(each)] for each in fits.values()]
    table = np.reshape(merits, (len(fits), len(heard)))
    for row, column in zip(*linear_sum_assignment(table.T, maximize=True), strict=True):
        index = list(fits)[column]
        pairing[sounding[row]] = index - count
        scores[sounding[row]] = _score(
            heard, row, fits[index][row], baseline[row] if baseline else None
        )
    pairs = {k: (tracks[k], tracks[count + e]) for k, e in enumerate(pairing) if e is not None}
    if rate and mixture is None and pairs:
        if coded := _as_coded(scores, pairs, rate):
            scores = coded
            notes.append(
                "The spectrum is kept but not the waveform, as in coded speech, so there is no SDR."
            )
        elif len(tracks) == 2:
            scores = [_with_stoi(scores[0], *pairs[0], rate)]
    for k, pair in pairs.items():
        notes += _matching_notes(scores[k], *pair)
    if lacking := [tracks[i].name for i in sounding if pairing[i] is None]:
        notes.append(f"Without an estimate, so not in the mean: {', '.join(lacking)}.")
    if spare := [tracks[i].name for i in fits if i - count not in pairing]:
        notes.append(f"Without a reference, so not scored: {', '.join(spare)}.")
    return Comparison(tuple(scores), _means(scores), tuple(pairing), rate, tuple(notes))


def check_counts(references: int, estimates: int) -> None:
    """Refuse more sources than can be scored, or none."""
    if not (1 <= references <= MAX_REFERENCES and 1 <= estimates <= MAX_ESTIMATES):
        raise BssError(
            f"Give 1 to {MAX_REFERENCES} references and 1 to {MAX_ESTIMATES} estimates, "
            f"not {references} and {estimates}."
        )


def decibels(wanted: np.ndarray | float, unwanted: np.ndarray | float) -> np.ndarray:
    """Return the ratio of two energies in dB, within ±LIMIT_DB."""
    ratio = np.maximum(wanted, 1e-30) / np.maximum(unwanted, 1e-30)
    return np.clip(10 * np.log10(ratio), -LIMIT_DB, LIMIT_DB)


def _sdr(fit: Fit) -> np.ndarray:
    """Return (references,) SDRs: 10 log10(p / (1 - p)), for the share p of energy projected."""
    return decibels(fit.shares, 1 - fit.shares)


def _si_sdr(fit: Fit, reference: int) -> float:
    """Le Roux et al. (2019), at the delay that fits best."""
    share = np.max(fit.products[reference] ** 2)
    return float(decibels(share, 1 - share))


def _best_fits(
    references: Sequence[Track],
    tracks: Sequence[Track],
    excerpts: Sequence[int],
    progress: Progress | None,
) -> list[list[Fit]]:
    """Return each track's fit to each reference, shifted only if its delay calls for it.

    The choice is made for each reference, since one may be a later copy of another, as in a canon.
    """
    if not tracks:
        return []
    length = max(map(len, references))
    delays = find_delays(references, tracks, excerpts)
    options = [placements(*pair, length) for pair in zip(tracks, delays, strict=True)]
    fits = iter(measure(references, [one for ways in options for one in ways], progress))
    tried = [list(islice(fits, len(ways))) for ways in options]
    everyone = range(len(references))
    return [[max(ways, key=partial(_merit, reference=k)) for k in everyone] for ways in tried]


def _merit(fit: Fit, reference: int) -> tuple[bool, float]:
    """Rank alignments: a credible one first, then by SDR less the penalty for shifting."""
    return fit.credible(reference), _sdr(fit)[reference] - fit.placement.penalty


def _score(references: Sequence[Track], index: int, fit: Fit, baseline: Fit | None) -> Score:
    placement, target, joint = fit.placement, fit.shares[index], fit.joint_share()
    lag = int(np.abs(fit.products[index]).argmax())
    sdr, si_sdr = float(_sdr(fit)[index]), _si_sdr(fit, index)
    score = Score(
        references[index].name,
        placement.track.name,
        sdr=sdr,
        sir=float(decibels(target, joint - target)) if len(references) > 1 else None,
        sar=float(decibels(joint, 1 - joint)),
        si_sdr=si_sdr,
        delay=placement.shift + lag,
        shift=placement.shift,
        inverted=bool(fit.products[index, lag] < 0),
        span=(placement.start, placement.stop),
    )
    if baseline is None:
        return score
    # An improvement means something only if both scores are of the same stretch.
    shared = baseline.placement.within(placement)
    if shared.stop - shared.start < SHORTEST:
        return score
    if (shared.start, shared.stop) != (baseline.placement.start, baseline.placement.stop):
        baseline = measure(references, [shared])[0]
    if (shared.start, shared.stop) != score.span:
        fit = measure(references, [placement.within(shared)])[0]
    return replace(
        score,
        sdr_improvement=float(_sdr(fit)[index] - _sdr(baseline)[index]),
        si_sdr_improvement=_si_sdr(fit, index) - _si_sdr(baseline, index),
    )


def _with_stoi(score: Score, reference: Track, estimate: Track, rate: int) -> Score:
    stretches = envelopes.excerpts(reference, score.span or (0, len(reference)), rate)
    return replace(
        score, stoi=envelopes.mean_stoi(reference, estimate, stretches, score.delay or 0, rate)
    )


def _as_coded(
    scores: Sequence[Score], pairs: Mapping[int, tuple[Track, Track]], rate: int
) -> list[Score] | None:
    """Return STOI in place of the scores, if every estimate is a vocoder's copy of its reference.

    Were only some, they would be failed separations, whose SDR must count in the mean.
    """
    if any((scores[k].sdr or 0) > KEPT_DB for k in pairs):
        return None
    coded = list(scores)
    for k, (reference, estimate) in pairs.items():
        loudest = envelopes.excerpts(reference, (0, min(len(reference), len(estimate))), rate)[0]
        delay = envelopes.vocoder_delay(reference, estimate, loudest, scores[k].delay or 0, rate)
        if delay is None:
            return None
        span = max(0, -delay), min(len(reference), len(estimate) - delay)
        matched = Score(reference.name, estimate.name, delay=delay, shift=delay, span=span)
        coded[k] = _with_stoi(matched, reference, estimate, rate)
    return coded


def _matching_notes(score: Score, reference: Track, estimate: Track) -> list[str]:
    def spell(samples: int) -> str:
        return f"{samples / reference.rate:.3f} s" if reference.rate else f"{samples} samples"

    notes = []
    if score.shift and score.delay is not None:
        seconds = f" ({spell(abs(score.delay))})" if reference.rate else ""
        side = "late" if score.delay > 0 else "early"
        notes.append(f"Shifted {estimate.name}: it is {abs(score.delay)} samples{seconds} {side}.")
    if score.span:
        start, stop = score.span
        # Resampling alone can change a length by a sample.
        if stop - start < max(len(reference), len(estimate) - max(score.delay or 0, 0)) - 1:
            notes.append(
                f"Lengths or timing differ, so {estimate.name} was scored "
                f"from {spell(start)} to {spell(stop)}."
            )
    return notes


def _means(scores: Sequence[Score]) -> dict[str, float | None]:
    means = {}
    for name in MEASURES:
        values = [value for score in scores if (value := getattr(score, name)) is not None]
        means[name] = float(np.mean(values)) if values else None
    return means
