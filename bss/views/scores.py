"""Scores as a table."""

from bss.metrics import Comparison
from bss.views.terminal import say, table

HEADINGS = {
    "sdr": "SDR",
    "sir": "SIR",
    "sar": "SAR",
    "si_sdr": "SI-SDR",
    "sdr_improvement": "SDRi",
    "si_sdr_improvement": "SI-SDRi",
}


def show_scores(comparison: Comparison) -> None:
    """Print a row for each reference, the means, and the notes."""
    improved = comparison.mean["sdr_improvement"] is not None
    measures = [name for name in HEADINGS if improved or not name.endswith("improvement")]
    rows = [
        [score.reference, score.estimate, *(getattr(score, name) for name in measures)]
        for score in comparison.sources
    ]
    if len(rows) > 1:
        rows.append(["Mean", "", *(comparison.mean[name] for name in measures)])
    table(["Reference", "Estimate", *(HEADINGS[name] for name in measures)], rows)
    say("In dB; higher is better." + " An i marks the improvement over the mixture." * improved)
    for note in comparison.notes:
        say(note)
