"""What the page of a separation, a comparison or several methods says and plays."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase

import numpy as np

from bss.scoring.metrics import Comparison
from bss.separation.result import Output
from bss.separation.verdict import Rating, Verdict
from bss.signal.tracks import Track
from bss.views.excerpts import Span
from bss.views.overlay import Overlay, moved
from bss.views.page import Lane, Scatter, Sheet
from bss.views.scores import score_line, score_table
from bss.views.verdict import verdict_lines

SILENT_DB = -1000.0
MOST_POINTS = 5000  # in a scatter
CLEAR_DB = 10.0  # the SDR from which a source is clearly in front of all else in its estimate
BETTER_DB = 3.0  # the least improvement that is plain to hear

OUTCOMES: dict[Rating, str] = {
    "good": "It worked: every source stands clear of the rest.",
    "partial": "It partly worked: not every source stands clear of the rest.",
    "failed": "It did not work: the estimates are little or no better than a mixture.",
}
TERMS = {
    "SDR": "Signal to distortion ratio: the source against all else in its estimate. At 0 dB they "
    "are equally loud, at 10 dB the source is clearly in front, and at 20 dB the rest is faint.",
    "SIR": "Signal to interference ratio: the source against what is left of the other sources.",
    "SAR": "Signal to artefacts ratio: the sources against noise and what the processing added.",
    "SI-SDR": "Scale-invariant SDR, which also counts a change of tone or echo as an error.",
    "SDRi": "How much higher the SDR is than that of the mixture.",
    "SI-SDRi": "The same for SI-SDR.",
    "STOI": "Short-time objective intelligibility. It is 1 for speech as clear as the reference.",
}
SCORED = (
    "Each reference is a true source, and its estimate is what a separation made of it. Estimates "
    "are shown and played at their reference's timing, sign and level."
)


def separation_sheet(
    title: str,
    method: str,
    verdict: Verdict,
    notes: Sequence[str],
    mixture: Track,
    sources: Sequence[tuple[Track, Output]],
    background: Track | None,
    rate: int,
    gain: float = 1.0,
) -> Sheet:
    """Set out the verdict, the mixture, each source and the background, which have had `gain`."""
    lanes = [Lane(moved(mixture, gain), "mixture", "Mixture", mixture.name)]
    several = len({output.nearest_microphone for _, output in sources}) > 1
    for number, (track, output) in enumerate(sources, 1):
        level = f"{output.level_db:.1f} dBFS" if output.level_db > SILENT_DB else "silent"
        facts = [track.name, level, f"active {output.active:.0%} of the time"]
        facts += [f"nearest to microphone {output.nearest_microphone}"] * several
        name = output.name or f"Source {number}"
        lanes.append(Lane(track, "source", name, ", ".join(facts), output.turns))
    parts = "one source" if len(sources) == 1 else f"{len(sources)} sources"
    if background is not None:
        facts = [background.name, "what belongs to no source"]
        lanes.append(Lane(background, "background", "Background", ", ".join(facts)))
        parts += " and the background"
    headline, *lines = verdict_lines(verdict, len(sources))
    about = (
        f"A recording, the mixture, was separated into {parts} by the {method} method. The verdict "
        "is an estimate, made without knowing the true sources."
    )
    return Sheet(
        title, headline, lanes, rate, len(mixture), verdict.rating, lines, about, notes=notes
    )


def comparison_sheet(
    overlay: Overlay,
    title: str = "Estimates against references",
    *,
    turns: Sequence[Sequence[Span]] = (),
) -> Sheet:
    """Set out the scores, the mixture, and each estimate after its reference.

    turns: of each estimate, in the order in which they were compared.
    """
    mixture, comparison = overlay.mixture, overlay.comparison
    lanes = [Lane(mixture, "mixture", "Mixture", mixture.name)] if mixture else []
    unplaced = dict(enumerate(turns))
    # Letters, since the digits are the keys that choose a lane.
    for letter, pair, index in zip(
        ascii_uppercase, overlay.pairs, comparison.pairing, strict=False
    ):
        facts = pair.reference.name + ("" if pair.estimate else f": {pair.lack.lower()}")
        lanes.append(Lane(pair.reference, "reference", f"Reference {letter}", facts))
        if pair.estimate and index is not None:
            facts = f"{pair.estimate.name}: {score_line(pair.score)}"
            late = (pair.score.delay or 0) / overlay.rate
            own = [(max(0, start - late), end - late) for start, end in unplaced.pop(index, ())]
            lanes.append(Lane(pair.estimate, "source", f"Estimate {letter}", facts, own))
    spare_turns = iter(unplaced.values())
    for number, track in enumerate(overlay.spare, 1):
        facts = f"{track.name}: no reference"
        lanes.append(Lane(track, "source", f"Spare {number}", facts, next(spare_turns, ())))
    rating, table = _rating(comparison), score_table(comparison)
    headline = OUTCOMES[rating] if rating else "Nothing could be scored."
    if not rating and (stoi := comparison.mean.get("stoi")) is not None:
        headline = f"This is coded speech, scored for intelligibility. Mean STOI: {stoi:.2f} of 1."
    return Sheet(
        title,
        headline,
        lanes,
        overlay.rate,
        overlay.length,
        rating or "",
        [_means(comparison)] if rating else [],
        SCORED,
        table,
        {name: meaning for name, meaning in TERMS.items() if name in table[0]},
        comparison.notes,
    )


def _rating(comparison: Comparison) -> Rating | None:
    """Rate by the SDRs. Without a mixture to improve on, its SDR is taken for 0 dB."""
    sdr, gained = comparison.mean["sdr"], comparison.mean["sdr_improvement"]
    if sdr is None:
        return None
    if (sdr if gained is None else gained) < BETTER_DB:
        return "failed"
    clear = all(score.silent or (score.sdr or 0) >= CLEAR_DB for score in comparison.sources)
    return "good" if clear else "partial"


def _means(comparison: Comparison) -> str:
    line = f"Mean SDR: {comparison.mean['sdr']:z.1f} dB"
    if (gained := comparison.mean["sdr_improvement"]) is not None:
        line += f", {abs(gained):.1f} dB {'below' if gained < 0 else 'above'} the mixture's"
    return f"{line}."


def methods_sheet(
    title: str, overlays: Mapping[str, Overlay], lines: Sequence[str], scatters: Sequence[Scatter]
) -> Sheet:
    """Set several methods' estimates of each reference side by side, and the references last."""
    first = next(iter(overlays.values()))
    lanes = [Lane(first.mixture, "mixture", "Mixture", first.mixture.name)] if first.mixture else []
    references, rows = [], []
    for letter, *pairs in zip(ascii_uppercase, *(o.pairs for o in overlays.values()), strict=False):
        reference = pairs[0].reference
        references.append(Lane(reference, "reference", f"Reference {letter}", reference.name))
        rows.append([letter, reference.name, *(pair.score.sdr for pair in pairs)])
        for method, pair in zip(overlays, pairs, strict=True):
            if pair.estimate:
                facts = f"for {reference.name}: {score_line(pair.score)}"
                lanes.append(Lane(pair.estimate, "source", f"{letter}: {method}", facts))
    means = {method: one.comparison.mean["sdr"] for method, one in overlays.items()}
    best = max(overlays, key=lambda method: means[method] or -np.inf)
    rating = _rating(overlays[best].comparison) or "failed"
    summary = ", ".join(f"{sdr:z.1f} dB by {method}" for method, sdr in means.items())
    rows.append(["Mean", "", *means.values()])
    return Sheet(
        title,
        f"{best} did best. {OUTCOMES[rating]}",
        [*lanes, *references],
        first.rate,
        first.length,
        rating,
        [f"Mean SDR: {summary}.", *lines],
        f"One mixture was separated by {len(overlays)} methods. {SCORED}",
        (["Reference", "Name", *overlays], rows, "SDR in dB; higher is better."),
        {"SDR": TERMS["SDR"]},
        scatters=scatters,
    )


def ica_scatters(
    audio: np.ndarray, mixing: np.ndarray, whitening: np.ndarray, demixing: np.ndarray
) -> list[Scatter]:
    """Show the two steps of ICA on (samples, 2) audio of sources A and B. Matrices are (2, 2)."""
    points = audio[:: -(-len(audio) // MOST_POINTS)]

    def scatter(title: str, matrix: np.ndarray, axis: str, caption: str) -> Scatter:
        lines = dict(zip(("Voice A", "Voice B"), (matrix @ mixing).T, strict=True))
        return Scatter(title, caption, (f"{axis} 1", f"{axis} 2"), points @ matrix.T, lines)

    mixed = "Two of the voices, with a dot for each sample. A voice alone stays on its line."
    white = "PCA puts the lines at right angles, but between the axes. Each axis is still a blend."
    turned = "ICA turns the lines onto the axes, where the outputs are least Gaussian."
    return [
        scatter("As mixed", np.eye(2), "microphone", mixed),
        scatter("Whitened", whitening, "component", white),
        scatter("Rotated", demixing, "output", turned),
    ]
