"""The speech codec beside Codec 2.

python benchmarks/codec.py               STOI, ESTOI and PESQ on the test clips
python benchmarks/codec.py --conditions  the same on other voices, quiet and noisy input
python benchmarks/codec.py --speed       on one core
python benchmarks/codec.py --adapted     models adapted to one person's voice
python benchmarks/codec.py --synthetic   the same for three minutes of Piper; needs piper-tts
python benchmarks/codec.py --whisper     word error rates; slow, and needs torch and transformers
"""

import argparse
import re
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from resource import RUSAGE_CHILDREN, RUSAGE_SELF, getrusage

import numpy as np
import soxr
from common import DATA, header, row, yardstick
from scipy.signal import correlate
from threadpoolctl import threadpool_limits

import bss
from bss import recordings
from bss.files.models import shipped_model
from bss.speech.training.adapt import adapt
from bss.speech.training.examples import cut_runs
from bss.speech.vocoder.mono import whole_frames

RATE = 8000
RIVALS = {200: "450", 350: "1200", 600: "2400", 1200: "3200"}
scores = yardstick("speech_scores")
PATHS = sorted((DATA / "speech/test").glob("*.flac"))


def ours(clip, **options):
    """Return the true bit rate, container included, and the decoded clip."""
    data = bss.encode(clip, RATE, **options)
    return 8 * len(data) * RATE / len(clip), bss.decode(data, model=options.get("model"))[0][:, 0]


def cells(references, decoded):
    stoi, estoi, pesq = np.mean(list(map(scores.score, references, decoded)), axis=0)
    return f"{stoi:.3f}", f"{estoi:.3f}", f"{pesq:.2f}"


def our_cells(references, clips, **options):
    rates, decoded = zip(*(ours(clip, **options) for clip in clips), strict=True)
    return f"{np.mean(rates):.0f}", *cells(references, decoded)


def side_by_side(title, references, clips):
    header(title, "b/s", "STOI", "ESTOI", "PESQ", "Codec 2", "STOI", "ESTOI", "PESQ")
    for bitrate, mode in RIVALS.items():
        rival = cells(references, [scores.codec2(clip, mode) for clip in clips])
        row(bitrate, *our_cells(references, clips, bitrate=bitrate), mode, *rival)


def quality(clips):
    side_by_side("Test clips", clips, clips)
    none = [""] * 4
    row(2400, *our_cells(clips, clips, bitrate=2400), *none)
    row("20 factors", *our_cells(clips, clips, factors=20), *none)
    pca = shipped_model().as_pca()
    row("20 by PCA", *our_cells(clips, clips, factors=20, model=pca), *none)


def conditions(clips):
    """Quiet and noisy input use the second clip of each reader. The reference is always clean."""
    folder = Path(recordings.__file__).parent
    voices = [scores.read(folder / f"{name}.flac") for name in recordings.NAMES]
    side_by_side("Shipped voices", voices, voices)
    clips, rng = clips[1::3], np.random.default_rng(0)
    quiet = [clip / 10 for clip in clips]
    side_by_side("20 dB quieter", quiet, quiet)
    noisy = [clip + rng.normal(0, clip.std() / 10, len(clip)) for clip in clips]
    side_by_side("White noise, 20 dB SNR", clips, noisy)


def adapted_row(name, heard, seconds, tests):
    """Adapt to the first seconds of one voice, and score other speech by it at 200 b/s."""
    speech = np.concatenate(heard)[: seconds * RATE, None]
    model = adapt(shipped_model(), cut_runs([whole_frames(speech, RATE)]))
    before, after = (
        np.mean([scores.score(clip, ours(clip, bitrate=200, model=m)[1]) for clip in tests], axis=0)
        for m in (None, model)
    )
    gains = (f"{gain:+.3f}" for gain in after - before)
    row(name, len(speech) // RATE, f"{before[0]:.3f}", f"{after[0]:.3f}", *gains)


ADAPTED = "Seconds", "Shipped STOI", "Adapted", "Gain", "In ESTOI", "In PESQ"


def overlaps(clip, other):
    """Whether any two seconds of a clip are also in the other recording."""
    pieces = np.array_split(clip, len(clip) // (2 * RATE))
    return any(correlate(other, x, "valid").max() > 0.9 * (x @ x) for x in pieces if x.std() > 0.04)


def adapted(clips):
    """Of the people whom the shipped model never heard, only those who say digits have 180 s."""
    header("Voice", *ADAPTED)
    for path in sorted((DATA / "sources").glob("talker-*")):
        reader = path.stem.removeprefix("talker-")
        own = [c for c, p in zip(clips, PATHS, strict=True) if p.name.startswith(f"{reader}-")]
        heard = scores.read(path)
        adapted_row(f"Reader {reader}", [heard], 25, [c for c in own if not overlaps(c, heard)])
    rng = np.random.default_rng(0)
    for speaker in ("george", "jackson", "lucas", "theo"):
        heard, said = (
            [scores.read(p) for p in rng.permutation(sorted(DATA.glob(f"{part}/*/{speaker}-*")))]
            for part in ("digits/train", "digits/test")
        )
        tests = np.array_split(np.concatenate(said), 2)
        for seconds in (25, 180):
            adapted_row(f"Digits by {speaker}", heard, seconds, tests)


def synthetic(clips):
    """Piper reads the transcripts: the last four to test, and 180 s of the rest to adapt to."""
    from bss.recordings.synthesise import READINGS, read_aloud

    header("Synthetic voice", *ADAPTED)
    for name in ("ljspeech", "john"):
        said = [read_aloud(READINGS[name][0], text.lower()) for text in transcripts().values()]
        said = [soxr.resample(sound, 16000, RATE) for sound in said]
        adapted_row(name, said[:-4], 180, said[-4:])


def transcripts():
    lines = (DATA / "speech/test/transcripts.tsv").read_text().splitlines()
    return dict(line.split("\t") for line in lines)


def processor_seconds(*calls):
    """Return each call's least CPU time, with its programs'. They take turns, to share any load."""

    def used():
        return sum(sum(getrusage(who)[:2]) for who in (RUSAGE_SELF, RUSAGE_CHILDREN))

    def cost(call):
        start = used()
        call()
        return used() - start

    return np.min([list(map(cost, calls)) for _ in range(5)], axis=0)


def speed(clips):
    """Ours in a running process; Codec 2's programs start in about a millisecond."""
    speech = np.concatenate(clips).astype(np.float32)
    header("Times real time", "Encode", "Decode", "Codec 2", "Encode", "Decode", "Ours / Codec 2")
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        raw, coded, out = (Path(folder, name) for name in ("in.raw", "coded.bit", "out.raw"))
        np.round(speech * 32767).astype("<i2").tofile(raw)
        for bitrate, mode in RIVALS.items():
            times = processor_seconds(
                encode := partial(bss.encode, speech, RATE, bitrate),
                partial(bss.decode, encode()),
                partial(subprocess.run, ["c2enc", mode, raw, coded], check=True),
                partial(subprocess.run, ["c2dec", mode, coded, out], check=True),
            )
            fast = [round(len(speech) / RATE / time) for time in times]
            ratios = ", ".join(f"{ratio:.2f}" for ratio in times[2:] / times[:2])
            row(bitrate, *fast[:2], mode, *fast[2:], ratios)


def words(text):
    """Only case and punctuation are ignored, so a numeral counts as an error on either side."""
    return re.findall(r"[a-z']+", text.lower())


def word_errors(said, heard):
    """The edit distance between two lists of words."""
    costs = np.arange(len(heard) + 1)
    for word in said:
        before, costs = costs, costs + 1
        for j, other in enumerate(heard, 1):
            costs[j] = min(costs[j], costs[j - 1] + 1, before[j - 1] + (word != other))
    return costs[-1]


def transcriber():
    """Return a function from clips to what Whisper hears in each."""
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    processor = WhisperProcessor.from_pretrained("openai/whisper-base")
    whisper = WhisperForConditionalGeneration.from_pretrained("openai/whisper-base")

    def transcribe(clips):
        wide = [soxr.resample(clip, RATE, 16000) for clip in clips]
        features = processor(wide, sampling_rate=16000, return_tensors="pt").input_features
        tokens = whisper.generate(features, language="en", task="transcribe", max_new_tokens=90)
        return processor.batch_decode(tokens, skip_special_tokens=True)

    return transcribe


def whisper(clips):
    """The difference's standard error comes from its spread over the clips."""
    transcribe = transcriber()
    said = [words(transcripts()[path.stem]) for path in PATHS]
    total = sum(map(len, said))

    def errors(sounds):
        return 100 / total * np.array(list(map(word_errors, said, map(words, transcribe(sounds)))))

    header(f"Whisper base, {total} words", "Errors, %", "Codec 2", "Errors, %", "Ours - Codec 2")
    row("Not coded", f"{errors(clips).sum():.1f}", "", "", "")
    for bitrate, mode in RIVALS.items():
        own = errors([ours(clip, bitrate=bitrate)[1] for clip in clips])
        rival = errors([scores.codec2(clip, mode) for clip in clips])
        gap = f"{(own - rival).sum():+.1f} ± {(own - rival).std(ddof=1) * len(clips) ** 0.5:.1f}"
        row(bitrate, f"{own.sum():.1f}", mode, f"{rival.sum():.1f}", gap)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    for part in (conditions, speed, adapted, synthetic, whisper):
        parser.add_argument(f"--{part.__name__}", dest="parts", action="append_const", const=part)
    for part in parser.parse_args().parts or [quality]:
        part([scores.read(path) for path in PATHS])
