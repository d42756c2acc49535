import json
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from bss.models import diagnostics, rotation
from bss.models.comparison import compare_models
from bss.models.factor import maximum_likelihood, most_factors, principal_axes
from bss.models.generative import LatentGaussian, full_gaussian, ppca
from bss.models.moments import Moments, moments
from bss.models.pca import pca
from bss.models.procedure import factor_procedure

R = json.loads((Path(__file__).parent / "data" / "factanal.json").read_text())
LOADINGS = np.array([[0.9, 0], [0.8, 0], [0.7, 0], [0.6, 0], [0, 0.8], [0, 0.7], [0, 0.6]])
TRUTH = LatentGaussian(np.arange(7.0), LOADINGS, 1 - np.square(LOADINGS).sum(axis=1))
DATA = TRUTH.sample(3000, np.random.default_rng(0))


def exact(covariance, rows=100):
    return Moments(np.zeros(len(covariance)), np.array(covariance), rows)


def equal_correlations(count, r):
    return np.full((count, count), r) + (1 - r) * np.eye(count)


@pytest.mark.parametrize("fit", R["fits"], ids=lambda fit: f"{fit['data']}-{fit['factors']}")
def test_agrees_with_factanal_to_three_decimals(fit):
    rows = R["data"][fit["data"]]["rows"]
    correlation = exact(R["data"][fit["data"]]["covariance"]).correlation
    model = maximum_likelihood(exact(correlation, rows), fit["factors"])
    np.testing.assert_allclose(model.unique, fit["unique"], atol=2e-4)
    np.testing.assert_array_equal(model.heywood, np.equal(fit["unique"], 0.005))
    turns = {"none": rotation.unrotated, "varimax": rotation.varimax, "promax": rotation.promax}
    for name, turn in turns.items():
        np.testing.assert_allclose(turn(model.loadings).loadings, fit[name], atol=2e-4)
    test = diagnostics.goodness_of_fit(correlation, model, rows).chi_square
    assert test.statistic == pytest.approx(fit["statistic"], abs=2e-4)
    assert (test.degrees_of_freedom, test.p) == (fit["dof"], pytest.approx(fit["p"], rel=1e-3))


@pytest.mark.parametrize("extract", [maximum_likelihood, principal_axes])
def test_an_exact_model_is_recovered_in_any_units(extract):
    units = 10.0 ** np.arange(-3, 4)
    model = extract(exact(TRUTH.covariance * np.outer(units, units)), 2)
    assert model.converged and not model.heywood.any()
    np.testing.assert_allclose(model.unique / units**2, TRUTH.unique, atol=1e-4)
    standard = rotation.varimax(model.loadings / units[:, None]).loadings
    np.testing.assert_allclose(standard, LOADINGS, atol=1e-3)


@pytest.mark.parametrize("extract", [maximum_likelihood, principal_axes])
def test_a_heywood_case_is_held_and_named(extract):
    model = extract(exact([[1, 0.8, 0.8], [0.8, 1, 0.5], [0.8, 0.5, 1]]), 1)
    assert model.heywood.tolist() == [True, False, False]
    assert model.unique[0] == pytest.approx(0.005) and model.communalities.max() < 1


@pytest.mark.parametrize(("rows", "width"), [(400, 9), (400, 130), (30, 60), (260, 300)])
def test_likelihood_rises_to_a_stationary_point_and_a_warm_start_stays(rows, width):
    rng = np.random.default_rng(width)
    data = rng.normal(size=(rows, 3)) @ rng.normal(size=(3, width)) + rng.normal(size=(rows, width))
    model = maximum_likelihood(data, 3)
    assert np.all(np.diff(model.history) >= 0)
    assert model.history[-1] == pytest.approx(model.log_likelihood(data).mean())
    np.testing.assert_allclose(np.diag(model.covariance), data.var(axis=0), rtol=1e-4)
    again = maximum_likelihood(moments(data), 3, start=model.unique, iterations=1)
    assert again.history == pytest.approx([model.history[-1]])


def test_the_density_is_the_gaussian_of_its_covariance():
    expected = multivariate_normal(TRUTH.mean, TRUTH.covariance).logpdf(DATA)
    np.testing.assert_allclose(TRUTH.log_likelihood(DATA), expected)
    assert TRUTH.mean_log_likelihood(moments(DATA)) == pytest.approx(expected.mean())
    np.testing.assert_allclose(TRUTH.precision @ TRUTH.covariance, np.eye(7), atol=1e-12)
    np.testing.assert_allclose(np.cov(DATA.T), TRUTH.covariance, atol=0.08)


def test_ppca_and_the_full_gaussian_keep_what_they_should():
    stats = moments(DATA)
    np.testing.assert_allclose(full_gaussian(stats).covariance, stats.covariance, atol=1e-12)
    values = np.linalg.eigvalsh(stats.covariance)
    modelled = np.linalg.eigvalsh(ppca(pca(DATA, 2)).covariance)
    np.testing.assert_allclose(modelled, [*[values[:5].mean()] * 5, *values[5:]])


def test_comparison_finds_the_model_that_made_the_data():
    models = compare_models(DATA, range(4))
    best = min(models, key=lambda model: model.bic)
    assert (best.model, best.factors, best.parameters) == ("factor analysis", 2, 27)
    assert all(model.held_out < model.log_likelihood for model in models)
    assert best.held_out > models[-1].held_out


def test_bartlett_scores_are_unbiased_and_regression_scores_the_posterior_mean():
    np.testing.assert_allclose(TRUTH.score_weights("bartlett") @ LOADINGS, np.eye(2), atol=1e-12)
    expected = LOADINGS.T @ np.linalg.inv(TRUTH.covariance)
    np.testing.assert_allclose(TRUTH.score_weights(), expected, atol=1e-12)


@pytest.mark.parametrize("degrees", [0, 10, 44.99, 45])
def test_varimax_finds_simple_structure_from_any_angle(degrees):
    simple = np.kron(np.eye(2), np.full((3, 1), 0.8))
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    turned = rotation.varimax(simple @ [[cos, sin], [-sin, cos]]).loadings
    np.testing.assert_allclose(np.sort(turned), np.sort(simple), atol=0.02)


def test_promax_recovers_correlated_factors_without_changing_the_fit():
    loadings = LOADINGS @ np.linalg.cholesky(equal_correlations(2, 0.5))
    turned = rotation.promax(loadings)
    assert turned.correlations[0, 1] == pytest.approx(0.5, abs=0.03)
    shared = turned.loadings @ turned.correlations @ turned.loadings.T
    np.testing.assert_allclose(shared, loadings @ loadings.T, atol=1e-12)


def test_screening_and_reliability_match_closed_forms():
    correlation = equal_correlations(3, 0.5)  # partial correlations 1/3, determinant 1/2
    assert diagnostics.kmo(correlation).overall == pytest.approx(9 / 13)
    test = diagnostics.sphericity(correlation, 50)
    assert (test.statistic, test.degrees_of_freedom) == (pytest.approx(283 / 6 * np.log(2)), 3)
    assert diagnostics.cronbach_alpha(correlation) == pytest.approx(0.75)
    assert [most_factors(count) for count in (2, 3, 5, 6, 10)] == [0, 1, 2, 3, 6]


def test_parallel_analysis_sees_through_chance_where_kaiser_does_not():
    noise = moments(np.random.default_rng(1).normal(size=(60, 12))).correlation
    assert diagnostics.count_by_kaiser(noise) > 3
    assert (
        diagnostics.count_by_parallel_analysis(noise, diagnostics.chance_eigenvalues(12, 60)) == 0
    )
    chance = diagnostics.chance_eigenvalues(7, len(DATA))
    assert diagnostics.count_by_parallel_analysis(moments(DATA).correlation, chance) == 2


def test_the_procedure_validates_true_factors_and_doubts_a_spare_one():
    report = factor_procedure(DATA * [1, -1, 1, 1, 1, 1, 1], 2, rotate="promax")
    assert report.alpha == pytest.approx((0.835, 0.741), abs=0.02)
    assert report.congruence.min() > 0.99 and report.fit.rmsea < 0.02
    np.testing.assert_allclose(
        report.score_weights["bartlett"].T @ report.loadings, np.eye(2), atol=1e-9
    )
    assert factor_procedure(DATA, 1).fit.rmsea > 0.1
    assert factor_procedure(DATA, 3).congruence.min() < 0.9
