"""What the page of a separation, a comparison or several methods says and plays."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase

import numpy as np

from bss.separation.result import Output, Verdict
from bss.signal.tracks import Track
from bss.views.overlay import Overlay, moved
from bss.views.page import Lane, Scatter, Sheet
from bss.views.scores import score_line, score_table
from bss.views.verdict import verdict_lines

SILENT_DB = -1000.0
MOST_POINTS = 5000  # in a scatter


def separation_sheet(
    title: str,
    method: str,
    verdict: Verdict,
    notes: Sequence[str],
    mixture: Track,
    sources: Sequence[tuple[Track, Output]],
    rate: int,
    gain: float = 1.0,
) -> Sheet:
    """Set out the verdict, the mixture and each source. The sources have had `gain`."""
    lanes = [Lane(moved(mixture, gain), "mixture", "Mixture", mixture.name)]
    for number, (track, output) in enumerate(sources, 1):
        level = f"{output.level_db:.1f} dBFS" if output.level_db > SILENT_DB else "silent"
        facts = [track.name, level, f"active {output.active:.0%} of the time"]
        facts.append(f"nearest to microphone {output.nearest_microphone}")
        lanes.append(Lane(track, "source", f"Source {number}", ", ".join(filter(None, facts))))
    headline, *lines = verdict_lines(verdict, len(sources))
    lines.append(f"Method: {method}")
    return Sheet(title, headline, lanes, rate, len(mixture), verdict.rating, lines, notes=notes)


def comparison_sheet(overlay: Overlay, title: str = "Estimates against references") -> Sheet:
    """Set out the scores, the mixture, and each estimate after its reference."""
    mixture, comparison = overlay.mixture, overlay.comparison
    lanes = [Lane(mixture, "mixture", "Mixture", mixture.name)] if mixture else []
    # Letters, since the digits are the keys that choose a lane.
    for letter, pair in zip(ascii_uppercase, overlay.pairs, strict=False):
        facts = pair.reference.name + ("" if pair.estimate else f": {pair.lack.lower()}")
        lanes.append(Lane(pair.reference, "reference", f"Reference {letter}", facts))
        if pair.estimate:
            facts = f"{pair.estimate.name}: {score_line(pair.score)}"
            lanes.append(Lane(pair.estimate, "source", f"Estimate {letter}", facts))
    for number, track in enumerate(overlay.spare, 1):
        lanes.append(Lane(track, "source", f"Spare {number}", f"{track.name}: no reference"))
    sdr, gained = comparison.mean["sdr"], comparison.mean["sdr_improvement"]
    headline = "Nothing could be scored." if sdr is None else f"Mean SDR: {sdr:z.1f} dB"
    if gained is not None:
        headline += f", {abs(gained):.1f} dB {'below' if gained < 0 else 'above'} the mixture's"
    return Sheet(
        title,
        headline,
        lanes,
        overlay.rate,
        overlay.length,
        lines=["Each estimate is shown and played at its reference's timing, sign and level."],
        table=score_table(comparison),
        notes=comparison.notes,
    )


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
    caption = "SDR in dB; higher is better. Each estimate plays at its reference's sign and level."
    return Sheet(
        title,
        "Mean SDR: " + ", ".join(f"{sdr:z.1f} dB by {method}" for method, sdr in means.items()),
        [*lanes, *references],
        first.rate,
        first.length,
        lines=lines,
        table=(["Reference", "Name", *overlays], [*rows, ["Mean", "", *means.values()]], caption),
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
