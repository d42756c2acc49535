"""`bss demo`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from bss.cli.app import Force, Json, OutputFolder, app, example, print_json
from bss.files.staging import Stage, numbered_files, staged
from bss.views.terminal import progress_bar, say

if TYPE_CHECKING:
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
    from bss.views.page import page

    columns = enumerate(result.sources.T, 1)
    outputs = {folder / f"source-{k}.wav": column[:, None] for k, column in columns}
    mixture, references, report = _fixed_files(folder)
    files = {mixture: mixed.mixture, references: mixed.references, **outputs}
    write_audio(stage, files, mixed.rate)
    stage.write_bytes(report, page(sheet).encode())
    return Trial(mixture, list(outputs), references, report, result.method, result.verdict, scores)


def _in_a_room(stage: Stage, folder: Path, mixed: "Mixture") -> Trial:
    from bss.views.sheets import comparison_sheet

    result, matched = _separate(mixed, "Separating the room")
    return _write(stage, folder, mixed, result, matched.comparison, comparison_sheet(matched, ROOM))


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


def _fixed_files(folder: Path) -> tuple[Path, Path, Path]:
    # The references stand apart, or `bss compare` would take them for one of the estimates.
    return folder / "mix.wav", folder / "references" / "voices.wav", folder / "report.html"


def _show(title: str, trial: Trial) -> None:
    from bss.views.scores import show_scores

    say(f"{title}, separated by the {trial.method} method:")
    show_scores(trial.scores)
    say()


@app.command(epilog=example("bss demo -o demo"))
def demo(output: OutputFolder = Path("demo"), force: Force = False, json: Json = False) -> None:
    """Mix three voices, separate them again and show the scores.

    The voices are mixed twice: in a simulated room, written to DIR, and by a matrix, written to
    DIR/matrix. Each gets a page to listen on, report.html, and mix.wav, source-1.wav and so on.
    The matrix page sets PCA and factor analysis beside FastICA.
    """
    from bss.mixing import mix
    from bss.recordings import voices

    beside = output / "matrix"
    with staged([*_fixed_files(output), *_fixed_files(beside)], force=force) as stage:
        for folder in output, beside:
            stage.hold(folder)
            stage.supersede(numbered_files(folder))
        audio, rate = voices()
        matrix, blends = _by_matrix(stage, beside, mix(audio, rate))
        room = _in_a_room(stage, output, mix(audio, rate, mics=ROOM_MICS, rt60=RT60))
    if json:
        print_json({"matrix": matrix, "room": room})
        return
    _show(MATRIX, matrix)
    _show(ROOM, room)
    say(f"Play {room.mixture} to hear them all talk at once in the room, then each alone:")
    voice_of = {score.estimate: score.reference for score in room.scores.sources}
    for path in room.sources:
        say(f"  {path}  ({voice_of.get(path.name, 'what is left over')})")
    say(f"Open {room.report} in a browser to see them and switch between them as they play.")
    pca, fa = (blend.comparison.mean["sdr"] for blend in blends.values())
    say(f"On the matrix mix, PCA has an SDR of {pca:.1f} dB and factor analysis {fa:.1f} dB.")
    say(f"Open {matrix.report} to hear them beside FastICA, and see why.")
