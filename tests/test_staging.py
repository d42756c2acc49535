import json
import os
import shutil
from pathlib import Path

import pytest
from audio_files import contents

from bss.errors import BssError
from bss.files.manifest import BATCH_MANIFEST, MANIFEST, stamp
from bss.files.staging import numbered_files, staged


def run(folder, *names, recording=None, **options):
    """Fill a folder as a command does, and return the names that are then in it."""
    with staged(**options) as stage:
        stage.hold(folder, recording=recording and folder / recording)
        for name in filter(None, [*names, recording]):
            stage.write_bytes(folder / name, name.encode())
    return set(contents(folder))


def test_outputs_appear_together_with_ordinary_permissions(tmp_path):
    first, second = tmp_path / "new/deep/a.csv", tmp_path / f"{'long' * 62}.png"
    with staged([first]) as stage:
        stage.write_bytes(first, b"1")
        stage.path(second).write_bytes(b"2")
        assert not first.exists() and not second.exists()
    assert contents(tmp_path) == {"new/deep/a.csv": b"1", second.name: b"2"}
    (tmp_path / "plain").touch()
    assert first.stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_failure_keeps_the_old_and_leaves_nothing_new(tmp_path):
    (tmp_path / "source-2.wav").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), staged(force=True) as stage:
        stage.supersede(numbered_files(tmp_path))
        stage.write_bytes(tmp_path / "new/source-1.wav", b"new")
        stage.write_bytes(tmp_path / "source-2.wav", b"new")
        raise KeyboardInterrupt
    assert contents(tmp_path) == {"source-2.wav": b"old"}
    assert not (tmp_path / "new").exists()


def test_ctrl_c_between_renames_does_not_mix_old_and_new(tmp_path, monkeypatch):
    def interrupt(temporary, final):
        monkeypatch.undo()
        temporary.replace(final)
        raise KeyboardInterrupt

    (tmp_path / "b").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), staged(force=True) as stage:
        stage.write_bytes(tmp_path / "a", b"new")
        stage.write_bytes(tmp_path / "b", b"new")
        monkeypatch.setattr(Path, "replace", interrupt)
    assert contents(tmp_path) == {"a": b"new", "b": b"new"}


@pytest.mark.parametrize(
    ("name", "force", "cause"),
    [
        ("old", False, "add --force"),
        ("input", True, "is an input"),
        ("folder/../input", True, "is an input"),
        ("new/../input", True, "is an input"),
        ("link", True, "is an input"),
        ("folder", True, "it is a folder"),
        ("old/a", True, "it is a file"),
        ("x" * 300, True, "Cannot write"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusal_comes_before_the_work(tmp_path, name, force, cause):
    (tmp_path / "old").write_bytes(b"old")
    (tmp_path / "input").write_bytes(b"input")
    (tmp_path / "folder").mkdir()
    os.link(tmp_path / "input", tmp_path / "link")
    before = contents(tmp_path)
    with (
        pytest.raises(BssError, match=cause),
        staged([tmp_path / name], force=force, inputs=[tmp_path / "input"]),
    ):
        pytest.fail("The work began.")
    assert contents(tmp_path) == before


def test_file_that_appears_during_the_work_is_kept(tmp_path):
    with pytest.raises(BssError, match="exists"), staged() as stage:
        stage.write_bytes(tmp_path / "a", b"ours")
        (tmp_path / "a").write_bytes(b"theirs")
    assert contents(tmp_path) == {"a": b"theirs"}


def test_two_outputs_may_not_share_a_name(tmp_path):
    with pytest.raises(BssError, match="both named"), staged() as stage:
        stage.write_bytes(tmp_path / "a", b"1")
        stage.write_bytes(tmp_path / "b/../a", b"2")
    assert not list(tmp_path.iterdir())


def test_earlier_results_go_unless_they_are_edited_or_inputs(tmp_path):
    run(tmp_path / "a", "stale", "edited", "input", "again")
    folder = shutil.copytree(tmp_path / "a", tmp_path / "copy", copy_function=shutil.copy)
    (folder / "edited").write_bytes(b"EDITED")
    (folder / "own").touch()
    with pytest.raises(BssError, match="add --force"):
        run(folder, "other")
    left = run(folder, "again", force=True, inputs=[folder / "input"])
    assert left == {"again", "edited", "input", "own"}


def test_result_that_is_edited_during_the_work_is_kept(tmp_path):
    run(tmp_path, "a")
    with staged(force=True) as stage:
        stage.hold(tmp_path)
        stage.write_bytes(tmp_path / "b", b"")
        (tmp_path / "a").write_bytes(b"edited")
    assert set(contents(tmp_path)) == {"a", "b"}


def test_recording_gives_way_only_to_another_recording_of_its_name(tmp_path):
    run(tmp_path, "a", recording="mix.wav")
    assert run(tmp_path, "b", force=True) == {"mix.wav", "b"}
    assert run(tmp_path, recording="other.wav", force=True) == {"mix.wav", "other.wav"}
    assert run(tmp_path, recording="mix.flac", force=True) == {"mix.flac", "other.wav"}


def test_manifest_of_a_batch_by_version_0_1_is_read(tmp_path):
    (tmp_path / "a").touch()
    old = {"bytes": 0, "modified": (tmp_path / "a").stat().st_mtime_ns, "sha256": "e3b0"}
    (tmp_path / BATCH_MANIFEST).write_text(json.dumps({"written": {"a": old}}))
    assert run(tmp_path, "b", force=True) == {"b"}


def test_damaged_manifest_removes_nothing_and_no_name_leads_outside(tmp_path):
    (outside := tmp_path / "outside").touch()
    run(tmp_path / "out", "a")
    stamps = dict.fromkeys(["../outside", str(outside)], stamp(outside))
    for text in (
        "",
        "[1]",
        '{"written": 3}',
        '{"written": {"a": 1}}',
        json.dumps({"written": stamps}),
    ):
        (tmp_path / "out" / MANIFEST).write_text(text)
        assert run(tmp_path / "out", "b", force=True) == {"a", "b"}
    assert outside.exists()


def test_runs_exclude_each_other_by_folder_and_by_file(tmp_path):
    with staged([tmp_path / "a"]) as first:
        first.write_bytes(tmp_path / "a", b"first")
        with pytest.raises(BssError, match="Another run"):
            run(tmp_path, "a", force=True)
        run(tmp_path, "b")
        first.hold(tmp_path / "held")
        with pytest.raises(BssError, match="Another run"):
            run(tmp_path / "held", "c", force=True)
    assert contents(tmp_path) == {"a": b"first", "b": b"b"}


def test_outputs_that_differ_only_in_case_are_refused(tmp_path):
    with pytest.raises(BssError, match="both named"), staged() as stage:
        stage.write_bytes(tmp_path / "a.png", b"1")
        stage.write_bytes(tmp_path / "A.png", b"2")
    assert not contents(tmp_path)
