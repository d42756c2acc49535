"""A verdict in words."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `bss record` and `bss play` need not wait for the maths to load
    from bss.separation.verdict import Verdict

_RATINGS = {
    "good": "good. The sources came apart.",
    "partial": "partial. Expect to hear some of the other sources in each output.",
    "failed": "failed. There are outputs, but the sources did not come apart.",
}


def verdict_lines(verdict: "Verdict", sources: int) -> list[str]:
    """Return the rating, and then the likely cause and the advice if there are any."""
    alone = sources == 1 and verdict.rating == "partial"
    lines = [f"Verdict: {'partial. There is one output.' if alone else _RATINGS[verdict.rating]}"]
    if verdict.cause:
        lines.append(f"Likely cause: {verdict.cause}")
    if verdict.advice:
        lines.append(f"What to try: {verdict.advice}")
    return lines
