"""What the page of a separation or of a comparison says and plays."""

from collections.abc import Sequence
from string import ascii_uppercase

from bss.separation.result import Output, Verdict
from bss.signal.tracks import Track
from bss.views.overlay import Overlay, moved
from bss.views.page import Lane, Sheet
from bss.views.scores import score_line, score_table
from bss.views.verdict import verdict_lines

SILENT_DB = -1000.0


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
