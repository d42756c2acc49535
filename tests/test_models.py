from functools import partial

import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from bss.errors import BssError
from bss.models import gaussianity, ica, selection
from bss.models.cca import cca
from bss.models.infomax import infomax
from bss.models.lda import lda
from bss.models.moments import moments
from bss.models.pca import count_by_elbow, count_by_share, pca


def table(rows, width, hidden=4):
    rng = np.random.default_rng(rows)
    signal = rng.normal(size=(rows, hidden)) @ rng.normal(size=(hidden, width))
    return signal + 0.3 * rng.normal(size=(rows, width)) + 5


@pytest.mark.parametrize("width", [2, 40])
def test_moments_keep_their_digits_under_a_large_mean(width):
    data = table(40000, width)
    stats = moments(data + 1e8)
    np.testing.assert_allclose(stats.covariance, np.cov(data.T, bias=True), atol=1e-7)
    np.testing.assert_allclose(stats.mean - 1e8, data.mean(axis=0), atol=1e-7)


@pytest.mark.parametrize("svd", [False, True])
@pytest.mark.parametrize("shape", [(500, 6), (20, 8), (12, 90), (300, 320)])
def test_every_route_to_pca_gives_the_singular_vectors(shape, svd):
    data = table(*shape)
    _, singular, axes = np.linalg.svd(data - data.mean(axis=0), full_matrices=False)
    principal = pca(data, 3, svd=svd)
    np.testing.assert_allclose(principal.variances, singular[:3] ** 2 / len(data))
    np.testing.assert_allclose(np.abs(principal.axes @ axes[:3].T), np.eye(3), atol=1e-6)
    np.testing.assert_allclose(np.cov(principal.whiten(data).T, bias=True), np.eye(3), atol=1e-6)
    assert principal.total == pytest.approx(data.var(axis=0).sum())


@pytest.mark.parametrize(("shape", "count"), [((12, 90), 12), ((300, 320), 5)])
def test_pca_of_low_rank_has_orthonormal_axes_and_reconstructs(shape, count):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(shape[0], 2)) @ rng.normal(size=(2, shape[1]))
    principal = pca(data, count)
    assert principal.rank == 2
    np.testing.assert_allclose(principal.axes @ principal.axes.T, np.eye(count), atol=1e-9)
    np.testing.assert_allclose(principal.reconstruct(principal.scores(data)), data, atol=1e-9)


def test_rules_for_how_many_components():
    variances = np.array([50, 30, 10, 3, 3, 2, 2.0])
    assert [count_by_share(variances, share) for share in (0.5, 0.9, 0.91, 1)] == [1, 3, 4, 7]
    assert count_by_elbow(np.array([9, 8, 7, 1, 0.9, 0.8, 0.7])) == 3


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_compiled_contrast_is_tanh(dtype):
    y = np.linspace(-30, 30, 6000, dtype=dtype).reshape(2, -1)
    g, slope = ica.log_cosh(y.copy(), 1.5)
    np.testing.assert_allclose(g, np.tanh(1.5 * y), atol=1e-6)
    np.testing.assert_allclose(
        slope, np.mean(1.5 / np.cosh(1.5 * y.astype(float)) ** 2, 1), atol=1e-5
    )


SOLVERS = {
    f"{contrast.__name__}-{deflation}": partial(ica.fastica, contrast=contrast, deflation=deflation)
    for contrast in (ica.log_cosh, ica.gaussian, ica.cubic)
    for deflation in (False, True)
} | {"infomax": infomax}


@pytest.mark.parametrize("name", SOLVERS)
def test_ica_recovers_peaked_and_flat_sources_beside_a_gaussian(name):
    rng = np.random.default_rng(0)
    draws = rng.laplace, rng.uniform, rng.exponential, rng.normal
    sources = np.column_stack([draw(size=20000) for draw in draws])
    data = sources @ rng.normal(size=(4, 4))
    white = pca(data).whiten(data).T
    fit = SOLVERS[name](white, rng.normal(size=(4, 4)))
    outputs = fit.matrix @ white
    assert fit.converged
    assert np.abs(np.corrcoef(sources.T, outputs)[:4, 4:]).max(axis=1).min() > 0.995
    assert gaussianity.looks_gaussian(outputs.T).sum() == 1


def test_measures_of_gaussianity():
    rng = np.random.default_rng(0)
    signals = np.column_stack(
        [draw(size=200000) for draw in (rng.normal, rng.laplace, rng.uniform)]
    )
    assert gaussianity.kurtosis(7 * signals + 1) == pytest.approx([0, 3, -1.2], abs=0.15)
    # The exact values are 0, 0.072 and 0.176; the approximation is best near a Gaussian.
    assert gaussianity.negentropy(signals) == pytest.approx([0, 0.08, 0.12], abs=0.06)
    assert gaussianity.negentropy(signals)[0] < 1e-4


def test_cca_finds_what_two_tables_share():
    noise = np.random.default_rng(0).normal(size=(20000, 5))
    first = noise[:, :2] @ [[1, 200], [3, -100]]
    second = np.c_[noise[:, 0] + 0.75 * noise[:, 2], noise[:, 3:]] @ np.triu(np.ones((3, 3)))
    canonical = cca(first, second)
    assert canonical.correlations == pytest.approx([0.8, 0], abs=0.02)
    covariance = np.cov(canonical.first @ first.T, canonical.second @ second.T, bias=True)
    np.testing.assert_allclose(covariance[:2, 2:], np.diag(canonical.correlations), atol=1e-9)
    np.testing.assert_allclose(covariance[:2, :2], np.eye(2), atol=1e-9)


def test_lda_agrees_with_scikit_learn():
    data, classes = load_wine(return_X_y=True)
    labels = np.array(["red", "white", "pink"])[classes]
    ours, theirs = lda(data, labels), LinearDiscriminantAnalysis().fit(data, labels)
    np.testing.assert_allclose(ours.probabilities(data), theirs.predict_proba(data), atol=0.01)
    np.testing.assert_allclose(np.abs(ours.scores(data)), np.abs(theirs.transform(data)), rtol=0.01)
    np.testing.assert_array_equal(ours.predict(data), labels)


def test_shrinkage_lets_lda_learn_from_fewer_rows_than_variables():
    rng = np.random.default_rng(0)
    labels = np.arange(330) % 3
    data = np.c_[0.5 * rng.normal(size=(3, 60))[labels] + rng.normal(size=(330, 60)), np.ones(330)]
    right = [
        np.mean(lda(data[:30], labels[:30], shrinkage=s).predict(data[30:]) == labels[30:])
        for s in (0, 0.8)
    ]
    assert right[1] > 0.95 > right[0]


def test_bad_tables_are_refused():
    with pytest.raises(BssError, match="two classes"):
        lda(table(10, 2), np.zeros(10))
    with pytest.raises(BssError, match="NaN"):
        pca(table(10, 4) * [1, np.nan, 1, 1])
    with pytest.raises(BssError, match="not 5"):
        pca(table(10, 4), 5)


@pytest.mark.parametrize("search", [selection.forward, selection.backward])
def test_selection_takes_one_of_each_kind(search):
    noise = np.random.default_rng(0).normal(size=(2000, 8))
    copies = noise[:, [0, 0, 0, 1, 1]] + noise[:, 2:7] * [0.5, 0.05, 0.5, 0.3, 0]
    subset = search(moments(copies), 2)
    assert subset.variables[0] < 3 <= subset.variables[1] and subset.explained > 0.8
    predictors = search(moments(np.c_[noise, noise[:, 2] - noise[:, 5]]), 2, targets=[8])
    assert (predictors.variables, predictors.explained) == ((2, 5), pytest.approx(1))
