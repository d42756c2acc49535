"""The codec's kernels, each against a plain statement of what it does."""

from itertools import product

import numpy as np
import pytest
from scipy.ndimage import convolve1d
from speech_files import RATE, decibels, speech

from bss.files.models import shipped_model
from bss.kernels.int8 import panel_product, to_panels
from bss.speech.coding import entropy
from bss.speech.coding import search as beam
from bss.speech.coding.contour import _trellis
from bss.speech.coding.factors import basis_of, block_covariance
from bss.speech.coding.mixture import SIZE, TOP, rebuild, score_rows, step_size
from bss.speech.coding.network import Trainer
from bss.speech.coding.search import search, selector_inputs
from bss.speech.vocoder.analysis import _TRANSITION, _smooth_power, _viterbi, analyse
from bss.speech.vocoder.frames import NOMINAL, PITCH_LEVELS, WIDTH, from_values, hertz, to_values
from bss.speech.vocoder.synthesis import _harmonics, synthesise


def nominal_frames(seconds=2):
    frames = analyse(speech(seconds))
    return frames.scaled(NOMINAL / frames.energy.mean())


@pytest.mark.parametrize("pitch", [70, 123, 260, 440])
def test_analysis_finds_the_pitch_and_power_of_a_buzz(pitch):
    time = np.arange(RATE) / RATE
    buzz = sum(np.cos(2 * np.pi * h * pitch * time) / h for h in range(1, 3800 // pitch))
    frames = analyse(buzz)[10:-10]
    assert hertz(frames.pitch) == pytest.approx(pitch, rel=0.015)
    assert frames.voicing.min() > 0.85
    assert frames.energy.mean() == pytest.approx(buzz.var(), rel=0.15)


def test_white_noise_has_its_variance_in_every_band_and_little_voicing():
    frames = analyse(np.random.default_rng(0).normal(0, 3, 10 * RATE))
    assert frames.power.mean(axis=0) == pytest.approx(9, rel=0.15)
    assert frames.voicing.mean() < 0.25


def test_power_is_averaged_over_a_fractional_width_and_mirrored_at_the_ends():
    spectra = np.random.default_rng(0).standard_normal((4, 402), np.float32)
    widths = np.array([1.8, 3.0, 6.4, 16.2])
    power = np.abs(spectra.view(np.complex64)) ** 2
    boxes = (widths[:, None] / 2 + 0.5 - np.abs(np.arange(-12, 13))).clip(0, 1) / widths[:, None]
    expected = [convolve1d(*each, mode="mirror") for each in zip(power, boxes, strict=True)]
    assert _smooth_power(spectra, widths) == pytest.approx(np.array(expected), rel=1e-5)


def test_the_pitch_tracker_is_viterbi_with_a_linear_transition_cost():
    rng, levels = np.random.default_rng(0), np.arange(PITCH_LEVELS)
    matches, weights = rng.standard_normal((30, 2 * PITCH_LEVELS), np.float32), rng.random(30, "f")
    own, octave = np.hsplit(matches, 2)
    total, sources = np.zeros(PITCH_LEVELS), []
    for local in weights[:, None] * (0.4 * octave.clip(0) - own):
        arriving = total + _TRANSITION * np.abs(levels[:, None] - levels)
        total = arriving.min(axis=1) + local
        sources.append(arriving.argmin(axis=1))
    path = [total.argmin()]
    for source in sources[:0:-1]:
        path.append(source[path[-1]])
    assert _viterbi(matches, weights).tolist() == path[::-1]


def test_harmonics_are_a_sum_of_sinusoids_whose_gains_move_linearly():
    rng, f0, order = np.random.default_rng(0), np.array([100.0, 140, 310, 95]), np.arange(1, 42)
    size = rng.random((4, 41), np.float32) * (order * f0[:, None] <= 3950)
    shifts, angles, voicing = 6 * rng.random((4, 41), "f"), 6 * rng.random((4, 80), "f"), f0 / 320
    voiced = ((voicing[:, None] - order * f0[:, None] / RATE) / 0.6).clip(0, 1)
    gains = size * np.sqrt(4 * f0[:, None] / RATE * voiced) * np.exp(1j * shifts)
    slopes = np.diff(gains, axis=0, append=gains[-1:])
    moving = gains[:, None] + slopes[:, None] * np.arange(80)[:, None] / 80
    expected = np.sum(moving * np.exp(1j * angles[..., None] * order), axis=-1).real
    rotations = (wave(angle) for angle in (shifts, angles) for wave in (np.cos, np.sin))
    assert _harmonics(size, *rotations, f0, voicing.astype("f")) == pytest.approx(
        expected, abs=1e-4
    )


def test_variables_turn_back_into_powers():
    frames = nominal_frames()
    back, loud = from_values(to_values(frames), frames.pitch), frames.power > 1e-4
    assert back.power[loud] == pytest.approx(frames.power[loud], rel=0.01)


def test_synthesis_has_the_envelope_it_is_given_however_the_frames_are_divided():
    frames = nominal_frames(6)
    whole = np.concatenate(list(synthesise([frames], 6 * RATE - 7)))
    parts = [frames[:1], frames[1:9], frames[9:333], frames[333:]]
    assert decibels(np.concatenate(list(synthesise(parts, 6 * RATE - 7))) - whole, whole) < -60
    loud = frames.power > 1e-4
    assert np.median(np.abs(10 * np.log10(analyse(whole).power[loud] / frames.power[loud]))) < 1


@pytest.mark.parametrize("seed", range(30))
def test_the_range_coder_returns_its_symbols_in_the_fewest_bytes(seed):
    rng = np.random.default_rng(seed)
    table = entropy.cumulative(entropy.frequencies(rng.random((5, 9)) ** 30 + 1e-12))
    rows, symbols = rng.integers(5, size=40 * seed), rng.integers(9, size=40 * seed)
    symbols[: 20 * seed] = 8  # the top of the interval, which makes carries run far
    writer = entropy.Writer()
    writer.put(table, rows, symbols)
    writer.number(seed, 31)
    data = writer.finish()
    assert len(data) <= (entropy.lengths(table)[rows, symbols].sum() + 5.01) // 8 + 1
    reader = entropy.Reader(data)
    assert (reader.get(table, rows).tolist(), reader.number(31)) == (symbols.tolist(), seed)
    reader.finish()


def test_the_pitch_trellis_finds_the_cheapest_path():
    rng = np.random.default_rng(0)
    moves, target, weight = (4 * rng.random(s, np.float32) for s in [(4, 9), (4, 2), (4, 2)])

    def cost(path):
        line = np.interp(np.arange(1, 9) / 2, range(5), path).reshape(4, 2)
        error = weight * np.minimum(np.abs(line - target), 1.5) ** 2
        return moves[range(4), np.diff(path) + 4].sum() + error.sum()

    path = _trellis(moves, target, weight, np.float32(1.5))
    assert cost(path) == pytest.approx(min(map(cost, product(range(5), repeat=5))))


def searched(step, **options):
    model, blocks = shipped_model(), to_values(nominal_frames(10)).reshape(-1, SIZE)
    odds = model.selector(selector_inputs(blocks, step))
    return blocks, search(model.mixture, blocks, step, odds, 20, **options)


@pytest.mark.parametrize("level", [0, 1e-6, 1e6])
def test_the_fixed_point_product_is_the_plain_one(level):
    rng, out = np.random.default_rng(0), np.zeros(48, np.float32)
    vector, matrix = level * rng.standard_normal(100, "f"), rng.integers(-128, 128, (100, 37), "i1")
    panel_product(vector, to_panels(matrix), np.zeros(100, np.int16), out)
    assert out == pytest.approx(np.pad(vector @ matrix, (0, 11)), abs=0.3 * level)


START = np.eye(3 * WIDTH + 1)[-1]


def prediction_and_axes(k, context):
    arrays = shipped_model().arrays
    axes = arrays["axes"][k] / np.linalg.norm(arrays["axes"][k], axis=1, keepdims=True)
    return context * arrays["predictor_scale"][k] @ arrays["predictor"][k], axes


def next_context(context, block):
    frames = block.reshape(4, WIDTH)
    return np.r_[frames[2], frames[3], 0.9 * context[2 * WIDTH : -1] + 0.1 * frames.mean(axis=0), 1]


def test_rebuilding_follows_the_formula_and_rounding_errors_do_not_grow():
    context, expected, (_, coded) = START, [], searched(60)
    for k, scores in zip(coded.classes, coded.scores, strict=True):
        prediction, axes = prediction_and_axes(k, context)
        expected.append((prediction + step_size(60) * scores @ axes).clip(-20, 60))
        context = next_context(context, expected[-1])
    decoded, _ = rebuild(shipped_model().mixture, coded.classes, coded.scores, 60)
    assert decoded == pytest.approx(np.array(expected), abs=1e-3)


@pytest.mark.parametrize("step", [36, 70])
def test_the_search_is_the_m_algorithm_on_error_plus_the_price_of_bits(step):
    model, blocks = shipped_model(), to_values(nominal_frames(1)).reshape(-1, SIZE)
    mixture, odds, size = (
        model.mixture,
        model.selector(selector_inputs(blocks, step)),
        step_size(step),
    )

    def extended(path, k, block):
        cost, context, classes, scores = path
        prediction, axes = prediction_and_axes(k, context)
        residual = (block - prediction) / size
        exact, bits = axes @ residual, mixture.score_bits[score_rows(mixture.spread[k], step)]
        sizes = np.argmin((np.abs(exact)[:, None] - range(TOP + 1)) ** 2 + beam.LAMBDA * bits, 1)
        whole = np.sign(exact) * sizes
        spent = bits[range(80), sizes].sum() + mixture.class_bits[classes[-1], k]
        cost += np.sum((residual - whole @ axes) ** 2) + beam.LAMBDA * spent
        context = next_context(context, prediction + size * whole @ axes)
        return cost, context, [*classes, k], [*scores, whole]

    paths = [(0, START, [0], [])]
    for block, own in zip(blocks, odds, strict=True):
        ranks = np.array(
            [
                beam.PATH_PENALTY * p[0] + np.log(2) * mixture.class_bits[p[2][-1]] - own
                for p in paths
            ]
        ).ravel()
        moves = [m for m in ranks.argsort()[:8] if ranks[m] < ranks.min() + beam.MOVE_BEAM]
        paths = [extended(paths[move // len(own)], move % len(own), block) for move in moves]
        paths = sorted(paths, key=lambda path: path[0])[:3]
        paths = [path for path in paths if path[0] < paths[0][0] + beam.PATH_BEAM]
    coded = search(mixture, blocks, step, odds, 8, paths=3)
    assert coded.classes.tolist() == paths[0][2][1:]
    assert np.array_equal(coded.scores, paths[0][3])


def test_more_paths_find_a_cheaper_coding():
    def cost(paths):
        blocks, coded = searched(60, paths=paths)
        decoded, _ = rebuild(shipped_model().mixture, coded.classes, coded.scores, 60)
        return np.sum((blocks - decoded) ** 2) / step_size(60) ** 2 + beam.LAMBDA * coded.bits.sum()

    assert cost(4) < cost(1)


def test_the_block_covariance_is_that_of_real_blocks():
    noise = np.random.default_rng(0).standard_normal((40001, WIDTH))
    values = noise[1:] + np.roll(noise[:-1], 1, axis=1)  # not the same backwards in time
    lags = np.array([values[: 40000 - d].T @ values[d:] / 40000 for d in range(3)])
    blocks = np.hstack([values[:-2], values[1:-1], values[2:]])
    assert block_covariance(lags, 3) == pytest.approx(np.cov(blocks.T), abs=0.01)


def test_axes_are_orthonormal_and_survive_another_processors_rounding():
    mean, lags, unique = (shipped_model().arrays[name] for name in ("mean", "lags", "unique"))
    axes = basis_of(mean, lags, unique, 12, 200).axes
    shaken = lags * (1 + 1e-12 * np.random.default_rng(0).standard_normal(lags.shape))
    assert axes @ axes.T == pytest.approx(np.eye(200), abs=1e-4)
    assert basis_of(mean, shaken, unique, 12, 200).axes == pytest.approx(axes, abs=1e-5)


def test_a_network_learns_what_no_line_can():
    rng = np.random.default_rng(0)
    inputs = rng.normal(5, 2, (4000, 2)).astype(np.float32)
    wanted = np.abs(inputs[:, :1] - inputs[:, 1:])
    trainer = Trainer(inputs, [16, 16, 1], rng)
    for _ in range(30):
        trainer.epoch(inputs, lambda out, rows: out - wanted[rows], 0.01)
    assert np.std(trainer.network(inputs) - wanted) < 0.1 * wanted.std()
