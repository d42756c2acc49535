"""Scores as a table."""

import math
from collections.abc import Mapping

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
    mean = comparison.mean
    improved, heard = mean["sdr_improvement"] is not None, mean["stoi"] is not None
    in_db = mean["sdr"] is not None or not heard
    measures = [name for name in HEADINGS if in_db and (improved or "improvement" not in name)]

    def cells(values: Mapping[str, float | None]) -> list[object]:
        stoi = None if values["stoi"] is None else f"{values['stoi']:.3f}"
        return [*(values[name] for name in measures), *[stoi] * heard]

    rows = [[one.reference, one.estimate, *cells(vars(one))] for one in comparison.sources]
    if len(rows) > 1:
        rows.append(["Mean", "", *cells(mean)])
    columns = ["Reference", "Estimate", *(HEADINGS[name] for name in measures), *["STOI"] * heard]
    caption = (
        ["In dB; higher is better."] * in_db
        + ["An i marks the improvement over the mixture."] * improved
        + ["STOI predicts how intelligible speech is, up to 1."] * heard
    )
    return columns, rows, " ".join(caption)


def score_line(score: Score) -> str:
    """Return the main scores of one reference in a few words."""
    values = {name: getattr(score, name) for name in ("sdr", "sir", "sar", "sdr_improvement")}
    shown = [f"{HEADINGS[name]} {dB:z.1f} dB" for name, dB in values.items() if dB is not None]
    return ", ".join(shown if score.stoi is None else [*shown, f"STOI {score.stoi:.2f}"])


def show_scores(comparison: Comparison) -> None:
    """Print the table and the notes."""
    columns, rows, caption = score_table(comparison)
    table(columns, rows)
    for line in (caption, *comparison.notes):
        say(line)


def measure_cells(stoi: float, distortion: float) -> tuple[str | None, str]:
    """Return the table cells for STOI, which may be NaN, and a spectral distortion in dB."""
    return None if math.isnan(stoi) else f"{stoi:.3f}", f"{distortion:.1f} dB"
