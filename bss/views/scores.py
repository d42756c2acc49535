"""Scores as a table."""

from bss.scoring.metrics import Comparison, Score
from bss.views.terminal import say, table

HEADINGS = {
    "sdr": "SDR",
    "sir": "SIR",
    "sar": "SAR",
    "si_sdr": "SI-SDR",
    "sdr_improvement": "SDRi",
    "si_sdr_improvement": "SI-SDRi",
}


def score_table(comparison: Comparison) -> tuple[list[str], list[list[object]], str]:
    """Return the columns, a row for each reference and for the means, and a caption."""
    improved = comparison.mean["sdr_improvement"] is not None
    measures = [name for name in HEADINGS if improved or not name.endswith("improvement")]
    rows: list[list[object]] = [
        [score.reference, score.estimate, *(getattr(score, name) for name in measures)]
        for score in comparison.sources
    ]
    if len(rows) > 1:
        rows.append(["Mean", "", *(comparison.mean[name] for name in measures)])
    columns = ["Reference", "Estimate", *(HEADINGS[name] for name in measures)]
    legend = " An i marks the improvement over the mixture." * improved
    return columns, rows, f"In dB; higher is better.{legend}"


def score_line(score: Score) -> str:
    """Return the main scores of one reference in a few words."""
    values = {name: getattr(score, name) for name in ("sdr", "sir", "sar", "sdr_improvement")}
    shown = (f"{HEADINGS[name]} {dB:z.1f} dB" for name, dB in values.items() if dB is not None)
    return ", ".join(shown)


def show_scores(comparison: Comparison) -> None:
    """Print the table and the notes."""
    columns, rows, caption = score_table(comparison)
    table(columns, rows)
    for line in (caption, *comparison.notes):
        say(line)
