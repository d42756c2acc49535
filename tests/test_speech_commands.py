import csv
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile as sf
import soxr
from speech_files import FROZEN, RATE, WORDS, decibels, speech, word

import bss
from bss.files.models import read_arrays, shipped_model
from bss.speech.training import fit
from bss.speech.training.examples import cut_runs
from bss.speech.vocoder.analysis import analyse
from bss.speech.vocoder.quality import intelligibility
from bss.speech.words.classifier import WordModel
from bss.speech.words.segments import examples_in, take_frames
from bss.speech.words.training import train_words


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sf.write("talk.wav", np.c_[speech(), speech()], RATE)
    return tmp_path


def test_encode_and_decode(cli, folder):
    report = cli("encode", "talk.wav", "-o", "a.bss", "--bitrate", 350, "--json").json
    assert report["bytes"] == (folder / "a.bss").stat().st_size <= 350 * 3 / 8 + 16
    assert cli("decode", "a.bss", "-o", "a.flac", "--json").json["model"] == report["model"]
    audio, rate = sf.read("a.flac")
    assert (rate, audio.shape) == (RATE, (3 * RATE,))
    assert intelligibility(speech(), audio) > 0.83
    assert decibels(audio, speech()) == pytest.approx(0, abs=1)
    assert "--force" in cli("encode", "talk.wav", "-o", "a.bss").refusal
    assert cli("encode", "talk.wav", "-o", "a.bss", "--factors", 20, "--force").code == 0


def test_refusals_name_the_cause_and_write_nothing(cli, folder):
    (folder / "cut.bss").write_bytes((FROZEN / "john-200.bss").read_bytes()[:-1])
    before = set(folder.iterdir())
    assert "talk.wav: This is not speech coded" in cli("decode", "talk.wav", "-o", "o.wav").refusal
    assert "cut short" in cli("decode", "cut.bss", "-o", "o.wav").refusal
    assert "does not exist" in cli("decode", "none.bss", "-o", "o.wav").refusal
    assert "end its name in .bss" in cli("encode", "talk.wav", "-o", "o.wav").refusal
    assert "150 to 2400" in cli("encode", "talk.wav", "-o", "o.bss", "--bitrate", 9).refusal
    wrong = cli("encode", "talk.wav", "-o", "o.bss", "--model", FROZEN / "words-lda.npz")
    assert "no articulator model" in wrong.refusal
    assert "needs 20 s" in cli("train", ".", "-o", "m.npz").refusal
    assert "such as fa,pca" in cli("sweep", "talk.wav", "-o", "s", "--methods", "ica").refusal
    assert "subfolder" in cli("words", "train", ".", "-o", "w.npz").refusal
    assert set(folder.iterdir()) == before


def test_decoding_loads_no_slow_library():
    script = "import sys, bss; bss.decode(open(sys.argv[1], 'rb').read()); print(*sys.modules)"
    ran = subprocess.run(
        [sys.executable, "-c", script, FROZEN / "john-200.bss"], capture_output=True, text=True
    )
    assert "bss.codec" in ran.stdout.split()
    assert not {"scipy.signal", "scipy.optimize", "sklearn", "librosa"} & set(ran.stdout.split())


@pytest.fixture
def twenty_seconds(folder):
    (folder / "speech/deep").mkdir(parents=True)
    sf.write("speech/silence.wav", np.zeros(RATE), RATE)
    for take, rate in enumerate([7800, 8000, 8200]):
        sf.write(f"speech/deep/{take}.flac", speech(7, 1, 4) / 10**take, rate, "PCM_24")


def test_a_little_speech_adapts_the_shipped_model_and_beats_it(cli, twenty_seconds):
    report = cli("train", "speech", "-o", "m.npz", "--passes", 1, "--json").json
    assert (report["adapted"], report["classes"]) == (True, 144)
    low, usual = report["held_out"]
    assert (low["bitrate"], usual["bitrate"], low["seconds"]) == (200, 600, pytest.approx(21, 0.01))
    assert low["shipped_stoi"] < low["stoi"] < usual["stoi"]

    sf.write("new.wav", speech(4, 1), RATE)
    models = "--model", "shipped", "--model", "m.npz", "--no-codec2", "--no-opus"
    shipped, own = cli("sweep", "new.wav", "-o", "s", "--bitrates", 200, *models, "--json").json
    assert (shipped["model"], own["model"], own["audio"]) == ("shipped", "m", "mixture-200-m.wav")
    assert own["distortion"] < shipped["distortion"]
    assert own["stoi"] > shipped["stoi"] - 0.005

    assert cli("encode", "talk.wav", "-o", "a.bss", "--model", "m.npz").code == 0
    assert f"model {report['model']}" in cli("decode", "a.bss", "-o", "a.wav").refusal
    assert cli("decode", "a.bss", "-o", "a.wav", "--model", "m.npz").code == 0


def test_a_model_fitted_from_nothing_codes_speech():
    runs = cut_runs([analyse(speech(7, voice, 4)) for voice in range(3)])
    model = fit.train(runs, passes=2)
    decoded = bss.decode(bss.encode(speech(), RATE, model=model), model=model)[0]
    assert intelligibility(speech(), decoded[:, 0]) > 0.8


@pytest.mark.parametrize(("options", "late"), [({"bitrate": 2400}, 0), ({"factors": 20}, 900)])
def test_compare_gives_coded_speech_its_stoi_and_no_sdr(cli, folder, options, late):
    decoded = bss.decode(bss.encode(speech(8), RATE, **options))[0][:, 0]
    sf.write("said.wav", soxr.resample(speech(8), RATE, 16000), 16000)
    sf.write("heard.wav", np.pad(decoded, (late, 0)), RATE)
    report = cli("compare", "said.wav", "heard.wav", "--json").json
    assert report["mean"]["stoi"] == pytest.approx(intelligibility(speech(8), decoded), abs=0.01)
    assert report["sources"][0]["sdr"] is None
    assert report["sources"][0]["delay"] == pytest.approx(late, abs=40)
    shown = cli("compare", "said.wav", "heard.wav", "--html", "page.html").out
    assert shown.split()[:3] == ["Reference", "Estimate", "STOI"]
    assert "Mean STOI" in (folder / "page.html").read_text("utf-8")


def test_a_failed_separation_keeps_its_sdr():
    first, second = speech(8), speech(8, 1)
    buried = bss.compare([first], [first + 3 * second], RATE).sources[0]
    assert buried.sdr < -5 and 0.3 < buried.stoi < 0.7
    coded = bss.decode(bss.encode(first, RATE))[0]
    half = bss.compare([first, second], [coded, first + second], RATE)
    assert all(score.sdr is not None and score.stoi is None for score in half.sources)


def test_a_sweep_measures_the_audio_that_it_keeps(cli, folder):
    grid = "--bitrates", "300", "--factors", "6", "--blocks", "0.05", "--no-codec2"
    rows = cli("sweep", "talk.wav", "-o", "s", *grid, "--json").json
    assert [(row["method"], row["domain"]) for row in rows] == [
        ("mixture", "envelope"),
        *((method, domain) for domain in ("envelope", "raw") for method in ("fa", "pca")),
        *[("opus", None)] * 2,
    ]
    original = sf.read("s/original.wav")[0]
    for row in rows:
        kept = sf.read(folder / "s" / row["audio"])[0]
        assert row["stoi"] == pytest.approx(intelligibility(original, kept), abs=1e-3)
        assert row["ratio"] * row["bitrate"] == pytest.approx(128000)
    assert rows[1]["stoi"] > rows[3]["stoi"] + 0.2
    assert rows[1]["distortion"] < rows[3]["distortion"]
    assert rows[-1]["stoi"] > 0.96 and 9000 < rows[-1]["bitrate"] < 13000
    table = csv.DictReader((folder / "s/sweep.csv").read_text("utf-8-sig").splitlines())
    assert [float(row["stoi"]) for row in table] == [row["stoi"] for row in rows]
    assert (folder / "s/sweep.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.skipif(not shutil.which("c2enc"), reason="Codec 2 is not installed")
def test_a_sweep_adds_codec_2_in_time_with_the_input(cli):
    last = cli("sweep", "talk.wav", "-o", "s", "--bitrates", 150, "--no-opus", "--json").json[-1]
    assert (last["method"], last["bitrate"]) == ("codec2", 3200)
    assert last["stoi"] > 0.83


def test_a_sweep_says_when_codec_2_is_missing(cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    ran = cli("sweep", "talk.wav", "-o", "s", "--bitrates", 150)
    assert "not installed" in ran.err
    assert "Mixture" in ran.out


def new_words(count=3):
    rng, labels = np.random.default_rng(5), list(WORDS) * count
    for index, label in enumerate(labels):
        sf.write(f"{index}.wav", word(label, rng), RATE, "FLOAT")
    return labels, [f"{index}.wav" for index in range(len(labels))]


def take(labels, pause=0.5):
    """Words of 0.45 s, with half a pause on either side of each."""
    said = (speech(0.45, *WORDS[label]) * np.hanning(3600) ** 0.3 for label in labels)
    return np.concatenate([np.pad(each, round(pause * RATE / 2)) for each in said])


@pytest.mark.parametrize("classifier", ["network", "lda"])
def test_words_are_learnt_amid_noise_at_any_level(cli, folder, classifier):
    rng = np.random.default_rng(0)
    for label in WORDS:
        (folder / "words" / label).mkdir(parents=True)
        sf.write(f"words/{label}/once.wav", word(label, rng), RATE, "FLOAT")
        sf.write(f"words/{label}/twice.wav", take([label] * 2), RATE, "FLOAT")
    report = cli(
        "words", "train", "words", "-o", "w.npz", "--classifier", classifier, "--json"
    ).json
    assert (report["examples"], report["accuracy"], report["rejected"]) == (9, 1, [0, 0, 0])
    assert report["confusion"] == (3 * np.eye(3)).tolist()
    assert np.load("w.npz")["bss_word_model"] == 2
    labels, files = new_words()
    answers = cli("words", "classify", "w.npz", *files, "--json").json
    assert [answer["label"] for answer in answers] == labels
    assert all(0.5 < each["confidence"] <= 1 and len(each["scores"]) == 20 for each in answers)

    (folder / "words/zwölf/once.wav").rename("words/=first/misfiled.wav")
    (folder / "words/other").mkdir()
    sf.write("words/other/hiss.wav", rng.normal(0, 0.1, RATE), RATE)
    shown = cli("words", "classify", "w.npz", "words").out
    assert "Accuracy: 88.9% of 9 words; 1 got a wrong label and 0 none." in shown
    assert "100.0% got no label" in shown
    ran = cli("words", "classify", "w.npz", "words/zwölf", "--json")
    assert (ran.json[0]["expected"], "100.0% of 2 words" in ran.err) == ("zwölf", True)


def test_cross_validation_holds_out_every_variant_of_an_example():
    rng = np.random.default_rng(0)
    scraps = [speech(0.4, i % 3, 0.4 + 0.3 * i)[:, None] for i in rng.permutation(12)]
    heard = [examples_in(take_frames(scrap, RATE))[0] for scrap in scraps]
    _, validation = train_words({"a": heard[:6], "b": heard[6:]}, shipped_model().mixture, folds=2)
    assert validation.accuracy < 0.8  # the labels mean nothing


@pytest.mark.parametrize("name", ["words-network.npz", "words-lda.npz"])
def test_word_models_of_version_1_keep_their_answers(cli, name):
    labels, files = new_words(1)
    shown = cli("words", "classify", FROZEN / name, *files).out.splitlines()[2:]
    assert [line.split()[1] for line in shown] == labels
    scores = cli("words", "classify", FROZEN / name, files[0], "--json").json[0]["scores"]
    assert scores[:3] == pytest.approx([23.36, -4.36, -0.46], abs=0.3)
    sf.write("two.wav", np.r_[take([labels[0]]), 0.1 * take([labels[1]])], RATE, "FLOAT")
    ran = cli("words", "classify", FROZEN / name, "two.wav", "talk.wav", "--json")
    assert [len(answer["words"]) for answer in ran.json] == [1, 1]
    assert ran.json[0]["label"] == labels[0] and ran.json[1]["label"] in labels
    assert "version 1" in ran.err


def classified(cli, *sounds):
    """Return the answers of the stored model of version 2."""
    for index, sound in enumerate(sounds):
        sf.write(f"{index}.wav", sound, RATE, "FLOAT")
    files = (f"{index}.wav" for index in range(len(sounds)))
    return cli("words", "classify", FROZEN / "words-2.npz", *files, "--json").json


def test_a_sound_that_is_none_of_the_words_gets_no_label(cli):
    rng, time = np.random.default_rng(0), np.arange(RATE) / RATE
    hiss, knock = rng.normal(0, 0.1, RATE), rng.normal(0, 0.1, RATE) * np.exp(-30 * time)
    chord = sum(np.sin(2 * np.pi * hertz * time) for hertz in (262, 330, 392)) * np.exp(-4 * time)
    scraps = [speech(0.45, voice, start) for voice in range(3) for start in (4, 5.5)]
    answers = classified(cli, hiss, knock, chord, speech(3, 2), *scraps)
    assert [word["label"] for each in answers for word in each["words"] if word["label"]] == []
    assert [each["label"] for each in answers] == [None] * 10
    assert all(each["guess"] in WORDS and each["confidence"] < 0.7 for each in answers)


@pytest.mark.parametrize("pause", [0, 0.2, 0.6])
def test_a_take_of_several_words_gives_each_with_its_times(cli, pause):
    labels = [*WORDS, "zwölf"]
    several, repeated = classified(cli, take(labels, pause), take(["zwölf"] * 3, pause))
    assert (several["label"], repeated["label"]) == (None, "zwölf")
    assert [word["label"] for word in several["words"]] == labels
    middles = [(word["start"] + word["end"]) / 2 for word in several["words"]]
    assert middles == pytest.approx((np.arange(4) + 0.5) * (0.45 + pause), abs=0.12)


@pytest.mark.parametrize("noise", [0, 1e-2, 0.2])
def test_a_word_said_twenty_times_is_twenty_examples_and_a_click_is_none(noise):
    rng = np.random.default_rng(0)
    for label in WORDS:
        sound = np.concatenate([take([label], 1) * rng.uniform(0.5, 1) for _ in range(20)])
        sound[:: round(1.45 * RATE)] = np.abs(sound).max()
        sound += rng.normal(0, noise * sound.std(), len(sound))
        assert len(examples_in(take_frames(sound[:, None], RATE))) == 20


@pytest.mark.parametrize("outside", [0, 1e-3, 0.1])
def test_silence_around_the_noise_around_a_word_changes_nothing(outside):
    rng = np.random.default_rng(0)
    model = WordModel.of(read_arrays(FROZEN / "words-network.npz", "word"))
    for label in WORDS:
        noisy = np.pad(speech(0.45, *WORDS[label]), 4000)
        noisy += rng.normal(0, deviation := noisy.std() / 3, len(noisy))
        padded = np.pad(noisy, 6000) + rng.normal(0, outside * deviation, len(noisy) + 12000)
        near, far = (model.classify(take_frames(x[:, None], RATE)) for x in (noisy, padded))
        assert far.label == label
        assert decibels(far.scores - near.scores, near.scores) < -15


def test_what_is_no_word_or_no_word_model_is_refused(cli):
    model = FROZEN / "words-lda.npz"
    sf.write("silent.wav", np.zeros(RATE), RATE)
    sf.write("long.wav", np.zeros(601_000), 1000)
    assert (
        "silent.wav: The audio is silent" in cli("words", "classify", model, "silent.wav").refusal
    )
    assert "longer than 600 s" in cli("words", "classify", model, "long.wav").refusal
    assert "no word model" in cli("words", "classify", "talk.wav", "talk.wav").refusal
    arrays = read_arrays(model, "word")
    np.savez("bad.npz", bss_word_model=1, **arrays | {"labels": arrays["labels"][:3]})
    assert "not those of a word model" in cli("words", "classify", "bad.npz", "talk.wav").refusal
    np.savez("new.npz", bss_word_model=3, **arrays)
    assert "update bss" in cli("words", "classify", "new.npz", "talk.wav").refusal
