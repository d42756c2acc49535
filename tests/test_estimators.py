import numpy as np
import pytest
from sklearn import decomposition
from sklearn.datasets import load_digits, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.utils.estimator_checks import check_estimator

from bss import estimators

WINE, LABELS = load_wine(return_X_y=True)
DATA = scale(WINE) + 3
MIX = np.random.default_rng(0).laplace(size=(3000, 3)) @ [[1, 2, 3], [3, 1, 0], [1, 0, 2]] + 1


def both(name, data, **options):
    return [getattr(m, name)(**options).fit(data) for m in (estimators, decomposition)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", estimators.__all__)
def test_passes_scikit_learns_checks(name):
    assert "failed" not in {r["status"] for r in check_estimator(getattr(estimators, name)())}


@pytest.mark.parametrize("name", ["PCA", "FactorAnalysis", "FastICA"])
def test_has_scikit_learns_parameters_and_attributes(name):
    ours, theirs = both(name, MIX, n_components=1)
    assert ours.get_params().keys() == theirs.get_params().keys()
    assert {key for key in dir(theirs) if not key.startswith("_")} <= set(dir(ours))


@pytest.mark.parametrize("name", estimators.__all__)
def test_can_be_tuned_in_a_pipeline(name):
    model = getattr(estimators, name)()
    if name == "FastICA":
        model.set_params(random_state=0)
    steps = make_pipeline(StandardScaler(), model, LogisticRegression())
    search = GridSearchCV(steps, {f"{name.lower()}__n_components": [1, 3]}, cv=2).fit(WINE, LABELS)
    assert search.best_score_ > 0.9


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("count", [None, 3, 0.8, "mle"])
def test_pca_gives_scikit_learns_numbers(count, whiten):
    ours, theirs = both("PCA", DATA, n_components=count, whiten=whiten)
    for key in (key for key in vars(theirs) if key.endswith("_")):
        np.testing.assert_allclose(getattr(ours, key), getattr(theirs, key), atol=1e-9)
    scores = theirs.transform(DATA)
    np.testing.assert_allclose(ours.transform(DATA), scores, atol=1e-9)
    np.testing.assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores))
    assert whiten or ours.score(DATA) == pytest.approx(theirs.score(DATA))


@pytest.mark.parametrize("solver", ["auto", "covariance_eigh", "arpack", "randomized"])
@pytest.mark.parametrize(("shape", "count"), [((400, 280), 5), ((280, 400), 20)])
def test_pca_is_exact_where_no_component_stands_out(shape, count, solver):
    noise = np.random.default_rng(0).normal(size=shape)
    exact = decomposition.PCA(count, svd_solver="full").fit(noise)
    ours = estimators.PCA(count, svd_solver=solver).fit(noise)
    np.testing.assert_allclose(ours.components_, exact.components_, atol=1e-8)


@pytest.mark.filterwarnings("ignore:An ill-conditioned")  # from scikit-learn's own score
def test_pca_resolves_columns_in_any_units():
    data = DATA[:60] * np.logspace(-5, 4, 13)
    ours, theirs = both("PCA", data)
    np.testing.assert_allclose(ours.explained_variance_, theirs.explained_variance_, rtol=1e-5)
    assert ours.score(data) == pytest.approx(theirs.score(data))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_mle_keeps_no_component_beyond_the_rank(dtype):
    sums = np.c_[MIX, MIX @ np.random.default_rng(0).normal(size=(3, 9))]
    for data, rank in ((load_digits().data, 61), (sums, 3)):
        assert estimators.PCA("mle").fit(data.astype(dtype)).n_components_ == rank


@pytest.mark.parametrize("rotation", [None, "varimax", "quartimax"])
def test_factor_analysis_gives_scikit_learns_model(rotation):
    ours, theirs = both("FactorAnalysis", DATA, n_components=2, rotation=rotation, tol=1e-7)
    assert ours.score(DATA) >= theirs.score(DATA) - 1e-9
    assert ours.loglike_[-1] == pytest.approx(theirs.loglike_[-1])
    np.testing.assert_allclose(ours.get_covariance(), theirs.get_covariance(), atol=1e-3)
    scores = [np.sort(np.abs(model.transform(DATA))) for model in (ours, theirs)]
    np.testing.assert_allclose(*scores, atol=0.05)


@pytest.mark.parametrize("whiten", ["unit-variance", "arbitrary-variance"])
@pytest.mark.parametrize("fun", ["logcosh", "exp", "cube", lambda y: (y**3, 3 * (y * y).mean(-1))])
def test_fastica_gives_scikit_learns_sources(fun, whiten):
    ours, theirs = both("FastICA", MIX, fun=fun, whiten=whiten, tol=1e-10, random_state=0)
    sources = [model.transform(MIX) for model in (ours, theirs)]
    np.testing.assert_allclose(*sources, atol=1e-3 * sources[1].max())
    np.testing.assert_allclose(ours.inverse_transform(ours.transform(MIX)), MIX, atol=1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("units", [[1, 1, 1e-6], [1e5, 1, 1e-5]])
def test_fastica_finds_the_same_sources_in_any_units(units, dtype):
    ica = estimators.FastICA(tol=1e-8, random_state=0)
    sources = [ica.fit_transform(data) for data in (MIX, (MIX * units).astype(dtype))]
    np.testing.assert_allclose(*(np.sort(np.abs(each)) for each in sources), atol=0.01)


def test_fastica_says_when_it_stops_early_or_lacks_rank():
    with pytest.warns(ConvergenceWarning):
        estimators.FastICA(max_iter=1, random_state=0).fit(MIX)
    with pytest.warns(UserWarning, match="rank 3"):
        sources = estimators.FastICA(random_state=0).fit_transform(np.c_[MIX, MIX[:, 0]])
    np.testing.assert_allclose(sources.std(axis=0), [1, 1, 1, 0])


def test_ppca_samples_from_what_it_fitted():
    model = estimators.PPCA(3).fit(DATA)
    again = estimators.PPCA(3).fit(model.sample(50000, random_state=0))
    np.testing.assert_allclose(again.get_covariance(), model.get_covariance(), atol=0.03)
