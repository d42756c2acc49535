"""How long does a folder take through `bss batch`, beside `bss separate` on each file in turn?"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile as sf
from common import DATA, header, row, timed

FILES = 12
BSS = [sys.executable, "-c", "from bss.cli import main; main()"]


def bss(*arguments: str | Path) -> None:
    subprocess.run([*BSS, *arguments], check=True, capture_output=True)


def main() -> None:
    (left, rate), (right, _) = (sf.read(DATA / "real" / f"rss_m{side}.wav") for side in "AB")
    audio = np.c_[left, right]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = [folder / "in" / f"{k}.wav" for k in range(FILES)]
        files[0].parent.mkdir()
        for file in files:
            sf.write(file, audio, rate)
        bss("separate", files[0], "-o", folder / "compiled")

        def one_by_one() -> None:
            for file in files:
                bss("separate", file, "-o", folder / "loop" / file.name)

        def batch() -> None:
            bss("batch", folder / "in", "-o", folder / "batch")

        header(f"{FILES} room recordings of {len(audio) / rate:.0f} s", "Seconds")
        row("`bss separate` on each", timed(one_by_one)[1])
        row("`bss batch`", timed(batch)[1])
        row("`bss batch` again, all finished", timed(batch)[1])


if __name__ == "__main__":
    main()
