"""Files that must open in every later release, and files that must never open."""

import io
import pickle
import zipfile
import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from speech_files import FROZEN, decibels

import bss
from bss import BssError
from bss.files import models
from bss.speech.coding.stream import MOST_SAMPLES, parse, unpack

# These files and figures stand for files that people have. Add to them, and never change them.
SYMBOL_CHECKSUMS = {
    "john-200": 0x44A13ED5,
    "cori-2400": 0x380594CF,
    "ljspeech-7-factors": 0x6001AE5B,
    "ljspeech-20-factors": 0x480961DC,
    "loud-quiet-silent-350": 0x29337660,
}
CODED = [(FROZEN / f"{name}.bss").read_bytes() for name in SYMBOL_CHECKSUMS]


def symbols(data):
    container = unpack(data)
    for segment in parse(container, models.shipped_model(container.model))[1]:
        yield from (segment.frames, segment.level.index, *segment.level.boosts)
        for part in vars(segment.content).values() if segment.content else ():
            yield from np.ravel(part)


@pytest.mark.parametrize("name", SYMBOL_CHECKSUMS)
def test_frozen_files_give_the_same_integers_and_the_same_sound(name):
    data = (FROZEN / f"{name}.bss").read_bytes()
    assert zlib.crc32(np.fromiter(symbols(data), "<i4")) == SYMBOL_CHECKSUMS[name]
    expected = np.load(FROZEN / "every-97th-sample.npz")[name].astype(float)
    assert decibels(bss.decode(data)[0][::97, 0] - expected, expected) < -40


def test_every_shipped_model_is_the_one_that_files_name():
    assert "7558c595" in models.SHIPPED
    for identity, name in models.SHIPPED.items():
        assert models.shipped_model(identity).identity == identity
        assert (Path(bss.__file__).parent / "speech" / name).stat().st_size <= 5e6


def test_every_cut_and_every_wrong_bit_is_refused():
    data = CODED[0]
    flips = [int.from_bytes(data) ^ 1 << bit for bit in range(8 * len(data))]
    cuts = [data[:length] for length in range(len(data))]
    for bad in [*cuts, *(flip.to_bytes(len(data)) for flip in flips), data + b"\0", data + data]:
        with pytest.raises(BssError, match=r"damaged|not speech"):
            bss.decode(bad)


def sealed(body):
    return bytes(body) + zlib.crc32(body).to_bytes(4, "little")


def test_mutations_with_a_good_checksum_are_refused_or_decode_within_bounds():
    rng, refused = np.random.default_rng(0), 0
    for turn in range(400):
        body = bytearray(CODED[turn % 3][:-4])
        # Past the layout, since each new one would cost an eigenproblem.
        place = rng.choice([rng.integers(7, 10), rng.integers(13, len(body))])
        body[place : place + rng.integers(3) if place > 9 else place + 1] = rng.bytes(1)
        try:
            list(symbols(sealed(body)))
        except BssError:
            refused += 1
            continue
        audio, _ = bss.decode(sealed(body))
        assert len(audio) == unpack(sealed(body)).samples
        assert np.isfinite(audio).all()
    assert refused > 300


def test_random_payloads_never_crash_the_parser():
    rng, container = np.random.default_rng(1), unpack(CODED[0])
    for _ in range(500):
        samples, payload = int(2 ** rng.uniform(0, 29)), rng.bytes(rng.integers(1, 300))
        with pytest.raises(BssError, match="damaged"):
            list(symbols(replace(container, samples=samples, payload=payload + bytes(9000)).pack()))


def test_headers_that_ask_too_much_are_refused():
    container = unpack(CODED[0])
    for change, cause in [
        ({"samples": MOST_SAMPLES}, "damaged"),
        ({"samples": MOST_SAMPLES + 1}, "damaged"),
        ({"model": "0badf00d"}, "model 0badf00d"),
    ]:
        with pytest.raises(BssError, match=cause):
            bss.decode(replace(container, **change).pack())
    with pytest.raises(BssError, match=r"version 2 .* update"):
        bss.decode(sealed(CODED[0][:2] + b"\2" + CODED[0][3:-4]))
    with pytest.raises(BssError, match="give the model that encoded it"):
        bss.decode(CODED[0], model=models.shipped_model().as_pca())


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_model_file_runs_no_code(tmp_path):
    trap = Trap(tmp_path / "ran")
    np.savez(tmp_path / "a.npz", bss_articulator_model=1, axes=np.array([trap]))
    (tmp_path / "b.npz").write_bytes(pickle.dumps(trap))
    for name in ("a.npz", "b.npz"):
        with pytest.raises(BssError, match="no articulator model"):
            models.load_model(tmp_path / name)
    assert not trap.path.exists()


def test_a_model_file_cannot_ask_for_memory(tmp_path):
    header = io.BytesIO()
    shape = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_1_0(header, shape)
    for member in header.getvalue(), bytes(models.MOST_BYTES + 1):
        with zipfile.ZipFile(tmp_path / "big.npz", "w", zipfile.ZIP_DEFLATED, True, 1) as archive:
            archive.writestr("axes.npy", member)
        with pytest.raises(BssError, match="no articulator model"):
            models.load_model(tmp_path / "big.npz")


@pytest.mark.parametrize(
    ("name", "spoil", "cause"),
    [
        ("axes", lambda a: a[1:], "damaged"),
        ("spread", lambda a: a.astype(float), "damaged"),
        ("score_counts", lambda a: a - 1, "damaged"),
        ("selector1", lambda a: a * np.float16("nan"), "damaged"),
        ("unique", lambda a: -a, "damaged"),
        ("bss_articulator_model", lambda a: a + 1, "version 2"),
    ],
)
def test_wrong_arrays_are_refused(tmp_path, name, spoil, cause):
    arrays = {"bss_articulator_model": np.int32(1), **models.shipped_model().arrays}
    np.savez(tmp_path / "bad.npz", **arrays | {name: spoil(arrays[name])})
    with pytest.raises(BssError, match=cause):
        models.load_model(tmp_path / "bad.npz")


def test_a_mutated_model_file_is_refused_or_unchanged(tmp_path):
    rng, arrays = np.random.default_rng(0), {"a": np.arange(6.0).reshape(2, 3)}
    good, opened = models.model_bytes("word", arrays), 0
    for _ in range(600):
        data = bytearray(good)
        data[rng.integers(len(data))] = rng.integers(256)
        (tmp_path / "m.npz").write_bytes(data)
        with suppress(BssError):
            read = models.read_arrays(tmp_path / "m.npz", "word")
            assert all(np.array_equal(array, arrays[name]) for name, array in read.items())
            opened += 1
    assert 0 < opened < 300
