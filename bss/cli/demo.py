"""`bss demo`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from bss.cli.app import Force, Json, OutputFolder, app, example, print_json
from bss.files.staging import Stage, numbered_files, staged
from bss.views.terminal import progress_bar, say

if TYPE_CHECKING:
    from bss.mixing import Mixture
    from bss.scoring.metrics import Comparison
    from bss.separation.result import Verdict

ROOM_MICS = 4
RT60 = 0.3
MATRIX = "Three synthetic voices mixed by a matrix"
ROOM = f"Three synthetic voices in a room ({ROOM_MICS} microphones, RT60 {RT60:g} s)"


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


def _try(stage: Stage, mixed: "Mixture", folder: Path, label: str, title: str) -> Trial:
    """Separate a mixture with the defaults, score it, and write it all into a folder."""
    from bss.api import separate
    from bss.files.writer import write_audio
    from bss.recordings import NAMES
    from bss.scoring.metrics import compare_tracks
    from bss.signal.tracks import Track
    from bss.views.overlay import overlay
    from bss.views.page import page
    from bss.views.sheets import comparison_sheet

    with progress_bar(label) as progress:
        result = separate(mixed.mixture, mixed.rate, progress=progress)
    columns = enumerate(result.sources.T, 1)
    outputs = {folder / f"source-{k}.wav": column[:, None] for k, column in columns}
    tracks = (
        [Track(name, mixed.references, k, mixed.rate) for k, name in enumerate(NAMES)],
        [Track(path.name, audio, 0, mixed.rate) for path, audio in outputs.items()],
        Track("mix.wav", mixed.mixture, 0, mixed.rate),
    )
    scores = compare_tracks(*tracks)
    mixture, references, report = _fixed_files(folder)
    files = {mixture: mixed.mixture, references: mixed.references, **outputs}
    write_audio(stage, files, mixed.rate)
    stage.write_bytes(report, page(comparison_sheet(overlay(scores, *tracks), title)).encode())
    return Trial(mixture, list(outputs), references, report, result.method, result.verdict, scores)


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
    """
    from bss.mixing import mix
    from bss.recordings import voices

    beside = output / "matrix"
    with staged([*_fixed_files(output), *_fixed_files(beside)], force=force) as stage:
        for folder in output, beside:
            stage.hold(folder)
            stage.supersede(numbered_files(folder))
        audio, rate = voices()
        matrix = _try(stage, mix(audio, rate), beside, "Separating the matrix mix", MATRIX)
        in_room = mix(audio, rate, mics=ROOM_MICS, rt60=RT60)
        room = _try(stage, in_room, output, "Separating the room", ROOM)
    if json:
        print_json({"matrix": matrix, "room": room})
        return
    _show(MATRIX, matrix)
    _show(ROOM, room)
    say(f"Play {room.mixture} to hear them all talk at once in the room, then each alone:")
    voice_of = {score.estimate: score.reference for score in room.scores.sources}
    for path in room.sources:
        say(f"  {path}  ({voice_of.get(path.name, 'what is left over')})")
    say(f"The matrix mix and its sources are in {beside}.")
    say(f"Open {room.report} in a browser to see them and switch between them as they play.")
