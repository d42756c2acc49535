"""`bss demo`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from bss.cli.app import Force, Json, OutputFolder, app, example, print_json
from bss.files.staging import Stage, numbered_files, staged
from bss.views.terminal import progress_bar, say

if TYPE_CHECKING:
    import numpy as np

    from bss.api import Separation
    from bss.mixing import Mixture
    from bss.scoring.metrics import Comparison
    from bss.separation.verdict import Verdict
    from bss.views.overlay import Overlay
    from bss.views.page import Sheet

ROOM_MICS = 4
RT60 = 0.3
MATRIX = "Three synthetic voices mixed by a matrix"
ROOM = f"Three synthetic voices in a room ({ROOM_MICS} microphones, RT60 {RT60:g} s)"
SWAY, SNR = 0.05, 20.0  # metres, and dB
CONVERSATION = f"Three synthetic talkers who sway and take turns (2 microphones, SNR {SNR:g} dB)"
WHY_ICA = (
    "Principal component analysis (PCA) and factor analysis (FA) make their outputs uncorrelated, "
    "but so is every rotation of those outputs, and you hear blends. FastICA also finds the one "
    "rotation that makes them independent."
)


@dataclass(frozen=True)
class Trial:
    """One mixture, separated and scored."""

    mixture: Path
    sources: list[Path]
    background: Path
    turns: Path
    labels: Path
    references: Path
    report: Path
    method: str
    verdict: "Verdict"
    scores: "Comparison"


def _separate(mixed: "Mixture", label: str, method: str = "auto") -> tuple["Separation", "Overlay"]:
    """Separate a mixture, and match the outputs with the voices."""
    from bss.api import separate
    from bss.recordings import NAMES
    from bss.scoring.metrics import compare_tracks
    from bss.signal.tracks import Track
    from bss.views.overlay import overlay

    with progress_bar(label) as progress:
        result = separate(mixed.mixture, mixed.rate, method=method, progress=progress)
    outputs = range(len(result.outputs))
    tracks = (
        [Track(name, mixed.references, k, mixed.rate) for k, name in enumerate(NAMES)],
        [Track(f"source-{k + 1}.wav", result.sources, k, mixed.rate) for k in outputs],
        Track("mix.wav", mixed.mixture, 0, mixed.rate),
    )
    return result, overlay(compare_tracks(*tracks), *tracks)


def _write(
    stage: Stage,
    folder: Path,
    mixed: "Mixture",
    result: "Separation",
    scores: "Comparison",
    sheet: "Sheet",
) -> Trial:
    from bss.files.writer import write_audio
    from bss.jobs.turns import write_turns
    from bss.views.page import page

    columns = enumerate(result.sources.T, 1)
    outputs = {folder / f"source-{k}.wav": column[:, None] for k, column in columns}
    names = _fixed_files(folder)
    files = {
        names["mixture"]: mixed.mixture,
        names["references"]: mixed.references,
        names["background"]: result.background[:, None],
    }
    write_audio(stage, files | outputs, mixed.rate)
    turns = {path.stem: each.turns for path, each in zip(outputs, result.outputs, strict=True)}
    write_turns(stage, folder, turns, names["mixture"])
    stage.write_bytes(names["report"], page(sheet).encode())
    return Trial(
        **names, sources=list(outputs), method=result.method, verdict=result.verdict, scores=scores
    )


def _in_a_room(stage: Stage, folder: Path, mixed: "Mixture", title: str, label: str) -> Trial:
    from bss.views.sheets import comparison_sheet

    result, matched = _separate(mixed, label)
    sheet = comparison_sheet(matched, title, turns=[output.turns for output in result.outputs])
    return _write(stage, folder, mixed, result, matched.comparison, sheet)


def _conversation(audio: "np.ndarray", rate: int) -> "Mixture":
    """Mix the voices as people who talk under a fan, whose noise is white with its treble cut."""
    import numpy as np

    from bss.mixing import mix

    white = np.random.default_rng(0).standard_normal(len(audio))
    fan = np.convolve(white, 0.9 ** np.arange(64), "same")
    return mix(audio, rate, mics=2, rt60=RT60, sway=SWAY, take_turns=True, noise=fan, snr=SNR)


def _by_matrix(stage: Stage, folder: Path, mixed: "Mixture") -> tuple[Trial, dict[str, "Overlay"]]:
    """Return the default method's trial, and the outputs of PCA and factor analysis by name."""
    import numpy as np

    from bss.separation.matrix.fit import fit_matrix
    from bss.views.sheets import ica_scatters, methods_sheet

    label = "Separating the matrix mix"
    result, matched = _separate(mixed, label)
    blends = {name: _separate(mixed, label, name.lower())[1] for name in ("PCA", "FA")}
    # A plane can show the rotation of two voices, and not that of three.
    pair, mixing = mixed.images[:2, :, :2].sum(axis=0), np.asarray(mixed.matrix)[:2, :2]
    steps = (fit_matrix(pair, mixed.rate, method=method).demixing for method in ("pca", "fastica"))
    scatters = ica_scatters(pair, mixing, *steps)
    sheet = methods_sheet(MATRIX, blends | {"FastICA": matched}, [WHY_ICA], scatters)
    return _write(stage, folder, mixed, result, matched.comparison, sheet), blends


def _fixed_files(folder: Path) -> dict[str, Path]:
    """Return the files that every trial has, by their fields in `Trial`."""
    from bss.files.sources import BACKGROUND
    from bss.jobs.turns import turn_files

    rttm, labels = turn_files(folder)
    return {
        "mixture": folder / "mix.wav",
        # They stand apart, or `bss compare` would take them for one of the estimates.
        "references": folder / "references" / "voices.wav",
        "background": folder / f"{BACKGROUND}.wav",
        "turns": rttm,
        "labels": labels,
        "report": folder / "report.html",
    }


def _show(title: str, trial: Trial) -> None:
    from bss.views.scores import show_scores

    say(f"{title}, separated by the {trial.method} method:")
    show_scores(trial.scores)
    say()


@app.command(epilog=example("bss demo -o demo"))
def demo(output: OutputFolder = Path("demo"), force: Force = False, json: Json = False) -> None:
    """Mix three voices, separate them again and show the scores.

    The voices talk at once in a simulated room, written to DIR; they sway and take turns in noise,
    in DIR/conversation; and they are mixed by a matrix, in DIR/matrix. Each folder gets a page to
    listen on, report.html, with mix.wav, turns.rttm, source-1.wav and so on. The matrix page sets
    PCA and factor analysis beside FastICA.
    """
    from bss.mixing import mix
    from bss.recordings import voices

    folders = output, output / "matrix", output / "conversation"
    fixed = [path for folder in folders for path in _fixed_files(folder).values()]
    with staged(fixed, force=force) as stage:
        for folder in folders:
            stage.hold(folder)
            stage.supersede(numbered_files(folder))
        audio, rate = voices()
        matrix, blends = _by_matrix(stage, folders[1], mix(audio, rate))
        at_once, in_turns = mix(audio, rate, mics=ROOM_MICS, rt60=RT60), _conversation(audio, rate)
        room = _in_a_room(stage, output, at_once, ROOM, "Separating the room")
        talk = _in_a_room(stage, folders[2], in_turns, CONVERSATION, "Separating the conversation")
    if json:
        print_json({"matrix": matrix, "room": room, "conversation": talk})
        return
    _show(MATRIX, matrix)
    _show(ROOM, room)
    _show(CONVERSATION, talk)
    say(f"Play {room.mixture} to hear them all talk at once in the room, then each alone:")
    voice_of = {score.estimate: score.reference for score in room.scores.sources}
    for path in room.sources:
        say(f"  {path}  ({voice_of.get(path.name, 'what is left over')})")
    say(f"Open {room.report} in a browser to see them and switch between them as they play.")
    say(f"Open {talk.report} for the conversation; {talk.turns} says who spoke when.")
    pca, fa = (blend.comparison.mean["sdr"] for blend in blends.values())
    say(f"On the matrix mix, PCA has an SDR of {pca:.1f} dB and factor analysis {fa:.1f} dB.")
    say(f"Open {matrix.report} to hear them beside FastICA, and see why.")
