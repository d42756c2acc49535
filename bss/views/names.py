"""File names for pictures and pages, which are shared and so should not show a private folder."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

from bss.views.terminal import printable


def brief(name: str, most: int = 30) -> str:
    """Return a name fit to draw, without its middle if it is long."""
    name = printable(name)
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def without_folders(paths: Iterable[Path]) -> Callable[[str], str]:
    """Return a function that cuts these paths, wherever a text has them, to their names.

    Files of the same name keep as many folders as tell them apart.
    """
    tails = dict.fromkeys(paths, 1)
    while True:
        names = {path: str(Path(*path.parts[-count:])) for path, count in tails.items()}
        uses = Counter(names.values())
        alike = [one for one in tails if uses[names[one]] > 1 and tails[one] < len(one.parts)]
        if not alike:
            break
        for path in alike:
            tails[path] += 1
    short = {str(path): name for path, name in names.items()}
    pattern = re.compile("|".join(map(re.escape, sorted(short, key=len, reverse=True))))
    return lambda text: pattern.sub(lambda match: short[match[0]], text)
