"""Each vector kernel against a plain numpy statement of its formula."""

import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from bss.kernels import linalg
from bss.kernels.threads import limit_threads, spread
from bss.kernels.tiles import by_bin, by_tile
from bss.separation.levels import cell_powers
from bss.separation.network import features
from bss.separation.room import cacgmm, iss, variances
from bss.separation.room.nmf import LowRank
from bss.separation.room.permutation import reordering
from bss.separation.room.wiener import wiener
from bss.separation.talkers import place
from bss.signal.grid import Grid
from bss.signal.stft import istft, stft

quick = settings(max_examples=25, derandomize=True, deadline=None)
BINS, FRAMES = 64, 41


def noise(*shape, seed=0):
    random = np.random.default_rng(seed)
    return (random.normal(size=shape) + 1j * random.normal(size=shape)).astype(np.complex64)


def positive(*shape, seed=1):
    return np.random.default_rng(seed).uniform(0.1, 2, shape).astype(np.float32)


def stacked(x, lags):
    wide = np.pad(x, ((0, 0), (0, 0), (9, 9)))
    return np.concatenate([wide[..., 9 - lag :][..., : x.shape[2]] for lag in lags], 1)


def assert_near(tiled, expected, tolerance=1e-4):
    assert np.abs(by_bin(tiled) - expected).max() < tolerance * np.abs(expected).max()


@quick
@given(st.integers(1, 3000), st.sampled_from([16, 40, 256]), st.integers(1, 3))
def test_transforms_round_trip(length, size, channels):
    audio = noise(length, channels).real
    grid = Grid(length, size)
    assert np.allclose(grid.synthesise(grid.analyse(audio)), audio, atol=1e-5)
    assert np.allclose(
        istft(stft(audio, size, size // 2), size, length, size // 2), audio, atol=1e-5
    )


def test_a_frame_is_centred_on_its_hop():
    audio = noise(1000, 2).real
    expected = np.fft.rfft(audio[160 - 32 : 160 + 32].T * np.hanning(65)[:-1]).T
    assert np.allclose(stft(audio, 64)[..., 10], expected, atol=1e-4)
    assert np.allclose(
        by_bin(Grid(1000, 64, lowest=9).analyse(audio))[:24, :, 10], expected[9:], atol=1e-4
    )


@quick
@given(st.integers(1, 4), st.lists(st.integers(-3, 5), min_size=1, max_size=3, unique=True))
def test_weighted_regression_on_delayed_copies(channels, lags):
    x, y = noise(BINS, channels, FRAMES), noise(BINS, 2, FRAMES, seed=5)
    weights, stack = positive(BINS, 2, FRAMES), stacked(x, lags).astype(complex)
    gram = np.einsum("fkt,fit,fjt->fkij", weights, stack, stack.conj())
    cross = np.einsum("fkt,fkt,fjt->fkj", weights, y, stack.conj())
    expected = np.einsum("fki,fkij->fkj", cross, np.linalg.inv(gram))
    filters = linalg.regress(by_tile(y), by_tile(x), lags, by_tile(weights))
    assert_near(filters, expected)
    assert_near(linalg.apply(filters, by_tile(x), lags), expected @ stack)


def test_whitening_ignores_gains_and_survives_silence():
    x = noise(BINS, 3, 3, seed=2) @ noise(BINS, 3, FRAMES)
    x[7] = 0
    white = by_bin(linalg.whiten(by_tile(x)))
    assert np.allclose(np.delete(white @ white.conj().mT, 7, 0) / FRAMES, np.eye(3), atol=0.02)
    assert not white[7].any()
    scaled = by_bin(linalg.whiten(by_tile(x * np.float32([[1], [1e-3], [50]]))))
    assert np.allclose(abs(scaled), abs(white), atol=0.02)


@pytest.mark.parametrize("sources", [1, 2, 5])
def test_steering(sources):
    y, weights = noise(BINS, sources, FRAMES), positive(BINS, sources, FRAMES)
    tiled, power = by_tile(y), by_tile(0 * weights)
    iss.steer(tiled, by_tile(weights), power)
    for k in range(sources):
        pivot = y[:, k, None]
        step = np.sum(weights * y * pivot.conj(), -1) / np.sum(weights * abs(pivot) ** 2, -1)
        step[:, k] = 0
        y = y - step[..., None] * pivot
    y /= np.sqrt(np.mean(weights * abs(y) ** 2, -1, keepdims=True))
    assert_near(tiled, y)
    assert_near(power, abs(y) ** 2)


def test_steering_never_raises_the_cost():
    x = noise(BINS, 3, 3, seed=2) @ (noise(BINS, 3, 200) * positive(1, 3, 200) ** 3)
    y, costs = by_tile(x), []
    power = variances.normalise(y)
    for _ in range(10):
        iss.steer(y, iss.spherical_weights(power), power)
        volume = np.linalg.slogdet(by_bin(y) @ np.linalg.pinv(x))[1].mean()
        costs.append(np.log(by_bin(power).mean(0)).mean(1).sum() - 2 * volume)
    assert np.all(np.diff(costs) < 1e-3) and costs[-1] < costs[0] - 0.1


def test_weights():
    power = positive(BINS, 2, FRAMES)
    spherical = iss.spherical_weights(by_tile(power))[0, ..., 0]
    assert np.allclose(spherical, power.mean((0, 2))[:, None] / power.mean(0), rtol=1e-3)
    local = by_bin(variances.local_weights(by_tile(power), 3, 0.5))
    assert np.allclose(local[11], 1 / (power[10:13].mean(0) + 0.5), rtol=1e-5)


def test_low_rank_model_fits_low_rank_power():
    power = (positive(2, BINS, 2) @ positive(2, 2, FRAMES, seed=3) ** 2).swapaxes(0, 1)
    model, tiled = LowRank(by_tile(power)), by_tile(power)
    ratios = [by_bin(model(tiled)) * power for _ in range(150)]
    divergence = [np.mean(ratio - np.log(ratio) - 1) for ratio in ratios]
    assert np.all(np.diff(divergence) < 1e-6) and divergence[-1] < 0.02 * divergence[0]


def test_sharing_out():
    y, whole = noise(BINS, 3, FRAMES), noise(BINS, 1, FRAMES, seed=4)
    share = abs(y) ** 2 / np.sum(abs(y) ** 2, 1, keepdims=True)
    expected = y + share * (whole - y.sum(1, keepdims=True))
    assert_near(variances.share_out(by_tile(y), by_tile(whole)), expected)


def test_reordering_undoes_a_shuffle():
    power = positive(512, 4, 99) * positive(1, 4, 99, seed=2) ** 2
    shuffle = np.random.default_rng(0).permuted(np.tile(np.arange(4), (512, 1)), axis=1)
    shuffled = np.take_along_axis(power, shuffle[..., None], 1)
    order = reordering(by_tile(shuffled), by_tile(np.ones((512, 4), np.float32)), (2,) * 8)
    sources = np.einsum("fnk,fk->fn", by_bin(order), shuffle)
    assert np.all(sources == sources[0])


def test_reordering_joins_halves_that_each_agree_with_themselves():
    low, high = positive(2, 1, 2, 99, seed=2) ** 2
    power = np.concatenate([low.repeat(320, 0), (high + 0.3 * low).repeat(192, 0)[:, ::-1]])
    order = reordering(by_tile(power), by_tile(np.ones((512, 2), np.float32)), (1 / 16,) * 2)
    assert by_bin(order)[:, 0, 0].tolist() == [1] * 320 + [0] * 192


PERIOD = np.repeat([0, 1], [FRAMES // 2, FRAMES - FRAMES // 2])  # of each frame


def covariances():
    """(bins, classes, periods, channels, channels)"""
    roots = noise(BINS, 3, 2, 2, 6, seed=7)
    return roots @ roots.conj().mT


def test_m_step():
    x, weights, smoothing = noise(BINS, 2, FRAMES), positive(BINS, 3, FRAMES), positive(2, 2)
    sums = np.einsum("pt,fkt,fit,fjt->fkpij", smoothing[:, PERIOD], weights, x, x.conj())
    expected = sums / np.einsum("fkpii->fkp", sums)[..., None, None]
    assert_near(cacgmm.m_step(by_tile(x), by_tile(weights), smoothing), expected, 1e-3)


def test_e_step():
    x, prior, each = noise(BINS, 2, FRAMES), positive(BINS, 3, FRAMES), covariances()[:, :, PERIOD]
    form = np.einsum("fit,fktij,fjt->fkt", x.conj(), np.linalg.inv(each), x).real
    odds = prior / np.linalg.det(each).real / form**2
    posterior, weights = cacgmm.e_step(by_tile(x), by_tile(covariances()), by_tile(prior))
    assert_near(posterior, odds / odds.sum(1, keepdims=True), 1e-3)
    assert_near(weights, 2 * by_bin(posterior) / form, 1e-3)


def test_wiener_filter():
    x, views = noise(BINS, 2, FRAMES), noise(BINS, 3, 2, seed=3)
    power, each = positive(1, 3, FRAMES).repeat(BINS, 0), covariances()[:, :, PERIOD]
    rows = np.einsum("fki,fktij->fktj", views, each)
    variance = (power / np.einsum("fktj,fkj->fkt", rows, views.conj()).real) ** 0.75
    inverse = np.linalg.inv(np.einsum("fkt,fktij->ftij", variance, each))
    expected = np.einsum("fkt,fkti,ftij,fjt->fkt", variance, rows, inverse, x)
    assert_near(wiener(*map(by_tile, (x, covariances(), views, power))), expected, 1e-3)


def test_the_networks_features_and_weights():
    signals, edges = noise(len(features.SIGNALS), 5, features.SIZE // 2 + 1), features.EDGES
    power = abs(np.einsum("bs,stf->tfb", features.BLENDS, signals[..., :-1])) ** 2
    assert np.allclose(features.band_powers(signals), np.add.reduceat(power, edges[:-1], 1), 1e-3)
    weights = positive(5, len(edges) - 1, features.WEIGHED + 1)
    wide, weighed = weights.repeat(np.diff(edges), 1), signals[: features.WEIGHED, :, :-1]
    expected = np.einsum("tfs,stf->tf", wide[..., :-1], weighed), wide[..., -1] * weighed[0]
    assert np.allclose(features.weigh(signals, weights, edges)[..., :-1], expected, atol=1e-5)


def test_cell_powers_leave_out_an_offset():
    audio = noise(3 * 4096, 2).real
    expected = audio.reshape(3, 64, 64, 2).var(2).mean(1)
    assert np.allclose(cell_powers(audio + 5), expected, 1e-4)


def test_onsets_outweigh_their_echoes():
    power = positive(BINS, 1, FRAMES) ** 6
    keep = np.exp(-place.ONSETS.size / 2 / 16000 / 0.05)
    echo = lfilter([0, 1 - keep], [1, -keep], power)
    floor = 8 * (np.quantile(power, 0.25, 2, keepdims=True) + 1e-4 * power.mean(2, keepdims=True))
    expected = (power / (power + floor + 3 * echo)) ** 2
    assert_near(place.onset_weights(by_tile(power), place.ONSETS), expected)


def test_signatures_have_the_cosines_of_traceless_covariances():
    view = place.View(2048, BINS, (slice(0, 8),))
    x, weights = noise(BINS, 2, 12), positive(BINS, 1, 12)
    z = (x * np.sqrt(weights) / np.linalg.norm(x, axis=1, keepdims=True)).reshape(BINS, 2, 3, 4)
    each = np.einsum("fict,fjct->cfij", z, z.conj())
    each = (each - np.einsum("cfii->cf", each)[..., None, None] * np.eye(2) / 2).reshape(3, -1)
    each /= np.linalg.norm(each, axis=1, keepdims=True)
    (vectors,) = place.signatures(by_tile(x), by_tile(weights), view, 2)
    assert np.allclose(vectors @ vectors.T, (each @ each.conj().T).real, atol=1e-4)


@quick
@given(st.integers(1, 50), st.integers(1, 6))
def test_spreading_covers_the_range_once(count, threads):
    seen = []
    with limit_threads(threads):
        spread(lambda start, stop: seen.extend(range(start, stop)), count)
    assert sorted(seen) == list(range(count))


def _energy(_=None):
    return float(np.sum(Grid(9000, 256).analyse(noise(9000, 2).real) ** 2))


def test_kernels_run_from_several_threads():
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(_energy, range(12))) == {_energy()}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_kernels_run_after_a_fork():
    before = _energy()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(_energy).get(60) == before
