from pathlib import Path

import av
import numpy as np
import pytest
import soundfile as sf
from audio_files import RATE, contents, decibels, tones

from bss.errors import BssError
from bss.files import writer
from bss.files.formats import Format, output_format
from bss.files.reader import read_audio
from bss.files.staging import staged
from bss.files.writer import ColumnWriter, write_audio


def write(files, format=None):
    with staged(files) as stage:
        return write_audio(stage, files, RATE, format)


@pytest.mark.parametrize(
    ("format", "subtype"),
    list(zip(Format, ["FLOAT", "PCM_16", "PCM_24", "PCM_24", "PCM_16"], strict=True)),
)
def test_samples_are_within_half_a_step_and_full_scale_does_not_wrap(tmp_path, format, subtype):
    path, audio = tmp_path / f"a{format.suffix}", tones()
    audio[0] = 1, -1
    assert write({path: audio}, format) == 1
    assert sf.info(path).subtype == subtype
    error = np.abs(read_audio(path)[0] - audio)
    assert error[1:].max() <= 2.0**-format.bits
    assert error[0].max() <= 2 * 2.0**-format.bits


@pytest.mark.parametrize("format", Format)
@pytest.mark.parametrize("scale", [40, 1e-6])
def test_one_gain_keeps_loud_from_clipping_and_quiet_from_rounding(tmp_path, format, scale):
    files = {tmp_path / f"{k}{format.suffix}": tones() * scale / k for k in (1, 4)}
    gain = write(files, format)
    assert (gain == 1) == (format is Format.WAV and scale < 1)
    for path, audio in files.items():
        read, _ = read_audio(path)
        assert np.abs(read).max() <= 1
        assert decibels(audio, read) > 75
        assert read.std() == pytest.approx(audio.std() * gain, rel=1e-3)


def test_silence_is_written_and_nan_is_not(tmp_path):
    assert write({tmp_path / "a.flac": np.zeros((10, 1))}) == 1
    with pytest.raises(BssError, match="NaN"):
        write({tmp_path / "b.wav": np.array([[0.5], [np.nan]])})
    assert list(contents(tmp_path)) == ["a.flac"]


def test_rf64_takes_over_where_wav_ends(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "WAV_BYTES", tones().nbytes)
    write({tmp_path / "fits.wav": tones(), tmp_path / "big.wav": tones(1.1)})
    assert [sf.info(tmp_path / name).format for name in ("fits.wav", "big.wav")] == ["WAV", "RF64"]
    np.testing.assert_array_equal(read_audio(tmp_path / "big.wav")[0], tones(1.1))


@pytest.mark.parametrize("format", Format)
def test_any_rate_and_channels_and_the_start_time_are_written(tmp_path, format):
    path, audio = tmp_path / f"a{format.suffix}", tones(channels=7)
    with staged() as stage:
        write_audio(stage, {path: audio}, 96001, format, start=86000.5)
    read, rate = read_audio(path)
    assert rate == 96001 and decibels(audio, read) > 75
    with av.open(str(path)) as file:
        assert int(file.metadata["time_reference"]) == round(86000.5 * 96001)


def test_formats_that_cannot_be_are_refused():
    assert output_format(Path("a.FLAC"), None, 8) is Format.FLAC
    for name, asked, channels, advice in [
        ("a.flac", None, 9, "use WAV"),
        ("a.mp3", None, 1, ".wav or .flac"),
        ("a.wav", Format.FLAC, 1, "in .flac"),
    ]:
        with pytest.raises(BssError, match=advice):
            output_format(Path(name), asked, channels)


@pytest.mark.parametrize(("format", "scale"), [(Format.WAV, 1), (Format.WAV, 9), (Format.FLAC, 1)])
def test_columns_become_files_and_a_dropped_one_leaves_no_trace(tmp_path, format, scale):
    audio = tones(channels=3) * [scale, 1000, scale / 2]
    columns = {tmp_path / f"a{format.suffix}": 2, tmp_path / f"b{format.suffix}": 0}
    with staged() as stage, ColumnWriter(stage, tmp_path / "a.wav", len(audio), RATE) as files:
        for block in np.array_split(audio.astype(np.float32), 7):
            files.write(block)
        gain = files.finish(columns, format)
    assert gain == pytest.approx(1 if scale == 1 else 1 / 2.7, rel=0.02)
    assert set(tmp_path.iterdir()) == set(columns)
    for path, column in columns.items():
        np.testing.assert_allclose(read_audio(path)[0][:, 0], audio[:, column] * gain, atol=1e-6)


@pytest.mark.parametrize("format", Format)
@pytest.mark.parametrize("missing", [1, 10_000])
def test_full_disk_is_noticed_even_in_the_last_byte(tmp_path, format, missing):
    resource = pytest.importorskip("resource")
    path, audio = tmp_path / f"a{format.suffix}", tones(3)
    write({path: audio}, format)
    before, limits = contents(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size - missing, limits[1]))
    try:
        with pytest.raises(BssError, match="disk is full"), staged(force=True) as stage:
            write_audio(stage, {path: audio}, RATE, format)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(tmp_path) == before
