"""Run every benchmark in turn, printing Markdown tables. Keep the machine otherwise idle.

`--whisper` adds word error rates, which need torch and transformers.
"""

import subprocess
import sys
from pathlib import Path

RUNS = [
    "quick.py",
    "conversations.py",
    "mono.py",
    "rooms.py",
    "instantaneous.py",
    "choice.py",
    "formats.py",
    "files.py",
    "damage.py",
    "channels.py",
    "recorders.py",
    "long.py",
    "long.py 60",
    "debleed.py",
    "batch.py",
    "live.py --drawn 4",
    "live.py --soak 10",
    "mixing.py",
    "mixing.py 1 10",
    "models.py",
    "scores.py",
    "plots.py",
    "page.py",
    "codec.py",
    "codec.py --conditions",
    "codec.py --speed",
    "codec.py --adapted",
    "words.py",
    "words.py --speakers",
    "words.py --unknown",
    "grid.py",
    "grid.py --first",
]

if __name__ == "__main__":
    failed = []
    for line in RUNS + ["transcripts.py", "codec.py --whisper"] * ("--whisper" in sys.argv):
        print(f"\n## {line}", flush=True)
        if subprocess.run([sys.executable, *line.split()], cwd=Path(__file__).parent).returncode:
            failed.append(line)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
