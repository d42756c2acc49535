"""Do files read to the same samples as the ffmpeg program gives? Needs ffmpeg on the PATH."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import DATA, header, row

from bss.files.reader import read_audio

# Name, and how ffmpeg makes it. The options of those sent through a pipe end in the container.
MADE = {
    "constant.mp3": "-b:a 128k",
    "variable.mp3": "-q:a 4",
    "headerless.mp3": "-q:a 4 -write_xing 0",
    "aac.m4a": "-c:a aac",
    "lossless.m4a": "-c:a alac",
    "raw.aac": "",
    "opus.webm": "-c:a libopus",
    "voice.opus": "",
    "video.mp4": "-f lavfi -i color=s=32x32 -shortest",
    "plain.flac": "",
    "vorbis.ogg": "-c:a libvorbis",
    "plain.aiff": "",
    "ima.wav": "-c:a adpcm_ima_wav",
    "ms.wav": "-c:a adpcm_ms",
    "piped.wav": "-f wav",
    "piped.flac": "-f flac",
}
TOLERANCE = 1e-6
# ffmpeg rounds each step of IMA ADPCM otherwise than libsndfile and SoX, which agree exactly.
IMA_TOLERANCE = 1e-2


def ffmpeg(*arguments: object) -> bytes:
    command = ["ffmpeg", "-v", "error", "-nostdin", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def make(source: Path, path: Path, options: str) -> Path:
    if path.stem == "piped":
        path.write_bytes(ffmpeg("-i", source, *options.split(), "-"))
    else:
        ffmpeg("-i", source, *options.split(), path)
    return path


def agrees(path: Path) -> bool:
    ours, rate = read_audio(path)
    # ffmpeg takes big-endian WAV for little-endian unless it is told.
    big_endian = ["-c:a", "pcm_s16be"] if path.read_bytes().startswith(b"RIFX") else []
    decoded = ffmpeg(*big_endian, "-i", path, "-f", "f32le", "-")
    theirs = np.frombuffer(decoded, "<f4").reshape(-1, ours.shape[1])
    shared = min(len(ours), len(theirs))
    error = np.abs(ours[:shared] - theirs[:shared]).max()
    row(path.name, rate, ours.shape[1], len(ours), len(theirs), f"{error:.1g}")
    tolerance = IMA_TOLERANCE if path.stem == "ima" else TOLERANCE
    return error < tolerance and len(ours) == len(theirs)


def main() -> None:
    given = sorted((DATA / "formats").iterdir())
    header("File", "Rate", "Channels", "Samples", "ffmpeg's samples", "Largest difference")
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "source.wav")
        ffmpeg("-i", DATA / "formats" / "M1F1-int16-AFsp.wav", "-ar", 48000, source)
        made = [make(source, Path(folder, name), options) for name, options in MADE.items()]
        wrong = [path.name for path in [*given, *made] if not agrees(path)]
    print(f"\n{len(given) + len(made) - len(wrong)} of {len(given) + len(made)} files agree.")
    if wrong:
        sys.exit(f"Different: {', '.join(wrong)}")


if __name__ == "__main__":
    main()
