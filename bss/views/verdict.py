"""A verdict in words."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `bss record` and `bss play` need not wait for the maths to load
    from bss.separation.verdict import Verdict

_RATINGS = {  # of several outputs, and of one
    "good": ("The sources came apart.", "There is one source, clear of the background."),
    "partial": (
        "Expect to hear some noise, or other sources, in the outputs.",
        "There is one output. Expect to hear some noise, or another source, in it.",
    ),
    "failed": (
        "There are outputs, but the sources did not come apart.",
        "There is one output, and it is hardly clear of the rest.",
    ),
}


def verdict_lines(verdict: "Verdict", sources: int) -> list[str]:
    """Return the rating, and then the likely cause and the advice if there are any."""
    lines = [f"Verdict: {verdict.rating}. {_RATINGS[verdict.rating][sources == 1]}"]
    if verdict.cause:
        lines.append(f"Likely cause: {verdict.cause}")
    if verdict.advice:
        lines.append(f"What to try: {verdict.advice}")
    return lines
