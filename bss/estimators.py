"""The models as scikit-learn estimators, with scikit-learn's parameter and attribute names.

Parameters that only steer scikit-learn's solvers are accepted and have no effect.
"""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from bss.errors import BssError
from bss.kernels.threads import serial_blas
from bss.models import ica, rotation
from bss.models.factor import maximum_likelihood
from bss.models.generative import LatentGaussian, ppca
from bss.models.moments import moments, project, require_finite
from bss.models.pca import (
    Principal,
    count_by_evidence,
    count_by_share,
    is_tall,
    pca,
    pca_of_moments,
)

__all__ = ["PCA", "PPCA", "FactorAnalysis", "FastICA"]

_FLOATS = [np.float64, np.float32]


def _threads_for(table: np.ndarray) -> AbstractContextManager[None]:
    """On a middling table, waking BLAS's threads takes longer than the work."""
    return serial_blas if 1e6 < table.size < 1e7 and table.shape[1] <= 256 else nullcontext()


def _quick_pca(table: np.ndarray, count: int) -> Principal:
    """As scikit-learn does, decompose a tall table by its covariance, in its own precision."""
    width = table.shape[1]
    if is_tall(table) and count <= width:
        return pca_of_moments(moments(table, dtype=table.dtype if width > 8 else float), count)
    return pca(table, count)


class _Linear(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A transformer with one output for each row of `components_`."""

    components_: np.ndarray
    mean_: np.ndarray

    def _fit(self, X: np.ndarray) -> None:
        raise NotImplementedError

    def _transform(self, X: np.ndarray) -> np.ndarray:
        return project(X, self.mean_, self.components_)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the model to (samples, features)."""
        X = self._training(X)
        with _threads_for(X):
            self._fit(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit the model and return the scores."""
        X = self._training(X)
        with _threads_for(X):
            self._fit(X)
            return self._transform(X)

    def transform(self, X: Any, copy: bool = True) -> np.ndarray:
        """Return the scores, (samples, components)."""
        return self._transform(self._unseen(X))

    def _training(self, X: Any) -> np.ndarray:
        # The fit finds NaN in sums that it needs anyway, which saves a pass over the data.
        return validate_data(self, X, dtype=_FLOATS, ensure_min_samples=2, ensure_all_finite=False)

    def _unseen(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, dtype=_FLOATS, reset=False)

    def _option(self, name: str, *allowed: object) -> Any:
        value = getattr(self, name)
        if value not in allowed:
            raise BssError(f"{name} must be one of {allowed}, not {value!r}.")
        return value

    def _whole(self, name: str, least: int, default: int | None = None) -> int:
        value = default if getattr(self, name) is None else getattr(self, name)
        if not isinstance(value, Integral) or value < least:
            raise BssError(f"{name} must be a whole number from {least} up, not {value!r}.")
        return int(value)

    def _warn_unless(self, converged: bool) -> None:
        if not converged:
            text = f"{type(self).__name__} did not converge; raise max_iter or tol."
            warnings.warn(text, ConvergenceWarning, stacklevel=3)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class _Gaussian(_Linear):
    """A transformer that is also a density."""

    noise_variance_: Any

    def _model(self) -> LatentGaussian:
        check_is_fitted(self)
        unique = np.broadcast_to(self.noise_variance_, self.mean_.shape)
        return LatentGaussian(self.mean_, self.components_.T, unique)

    def _transform(self, X: np.ndarray) -> np.ndarray:
        return self._model().scores(X)

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Return the samples that the model expects for these scores."""
        model = self._model()
        return check_array(X) @ model.loadings.T + model.mean

    def get_covariance(self) -> np.ndarray:
        return self._model().covariance

    def get_precision(self) -> np.ndarray:
        return self._model().precision

    def score_samples(self, X: Any) -> np.ndarray:
        """Return each sample's log-likelihood."""
        return self._model().log_likelihood(self._unseen(X))

    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean log-likelihood."""
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """Draw (samples, features) from the model."""
        return self._model().sample(n_samples, check_random_state(random_state))


@dataclass(eq=False, repr=False)
class PCA(_Gaussian):
    """Principal components. `n_components` is a count, a share of the variance, or "mle"."""

    n_components: float | str | None = None
    _: KW_ONLY
    copy: bool = True
    whiten: bool = False
    svd_solver: str = "auto"
    tol: float = 0.0
    iterated_power: int | str = "auto"
    n_oversamples: int = 10
    power_iteration_normalizer: str = "auto"
    random_state: Any = None

    def _fit(self, X: np.ndarray) -> None:
        principal, rows = self._principal(X), len(X)
        variances = principal.variances
        self.n_samples_, self.n_components_ = rows, len(variances)
        self.mean_ = principal.mean.astype(X.dtype)
        self.components_ = principal.axes.astype(X.dtype)
        self.explained_variance_ = (variances * rows / (rows - 1)).astype(X.dtype)
        self.explained_variance_ratio_ = principal.shares.astype(X.dtype)
        self.singular_values_ = np.sqrt(variances * rows).astype(X.dtype)
        others = min(X.shape) - self.n_components_
        left = max(principal.total - variances.sum(), 0) * rows / (rows - 1)
        self.noise_variance_ = left / others if others else 0.0

    def _principal(self, X: np.ndarray) -> Principal:
        solvers = "auto", "full", "covariance_eigh", "arpack", "randomized"
        solver, wanted = self._option("svd_solver", *solvers), self.n_components
        if wanted == "mle":
            if len(X) < X.shape[1]:
                raise BssError("n_components='mle' needs at least as many samples as features.")
            principal = pca(X, svd=solver == "full")
            real = np.arange(X.shape[1]) < principal.rank
            return principal.leading(count_by_evidence(principal.variances * real, len(X)))
        is_share = isinstance(wanted, float | np.floating) and 0 < wanted < 1
        count = min(X.shape) if is_share else self._whole("n_components", 0, min(X.shape))
        if solver in ("auto", "covariance_eigh"):
            principal = _quick_pca(X, count)
        else:
            principal = pca(X, count, svd=solver == "full")
        if is_share:
            return principal.leading(count_by_share(principal.variances, cast(float, wanted)))
        return principal

    def _spread(self) -> np.ndarray:
        spread = np.sqrt(self.explained_variance_)[:, None]
        return np.maximum(spread, np.finfo(spread.dtype).eps) if self.whiten else spread**0

    def _transform(self, X: np.ndarray) -> np.ndarray:
        return project(X, self.mean_, self.components_ / self._spread())

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Return the samples that have these scores and nothing outside the components."""
        check_is_fitted(self)
        return check_array(X, dtype=_FLOATS) @ (self.components_ * self._spread()) + self.mean_

    def _model(self) -> LatentGaussian:
        check_is_fitted(self)
        variances = self.explained_variance_.astype(float)
        # With every component kept, the last one's variance serves as the noise.
        noise = max(self.noise_variance_ or variances[-1], 1e-26 * variances.sum(), 1e-300)
        loadings = self.components_.T * np.sqrt(np.maximum(variances - noise, 0))
        return LatentGaussian(self.mean_.astype(float), loadings, np.full(len(loadings), noise))


@dataclass(eq=False, repr=False)
class PPCA(_Gaussian):
    """Probabilistic PCA: factor analysis with one noise variance for all features.

    `components_` holds the loadings, and `transform` gives the factors' posterior mean.
    By default there is one component fewer than the data's dimension.
    """

    n_components: int | None = None

    def _fit(self, X: np.ndarray) -> None:
        default = max(min(len(X) - 2, X.shape[1] - 1), 1)
        principal = _quick_pca(X, self._whole("n_components", 0, default))
        model = ppca(principal)
        self.mean_, self.components_ = model.mean, model.loadings.T
        self.noise_variance_, self.n_components_ = float(model.unique[0]), len(principal.axes)
        self.explained_variance_ = principal.variances
        self.explained_variance_ratio_ = principal.shares


@dataclass(eq=False, repr=False)
class FactorAnalysis(_Gaussian):
    """Maximum-likelihood factor analysis. `rotation` is None, "varimax" or "quartimax"."""

    n_components: int | None = None
    _: KW_ONLY
    tol: float = 0.01
    copy: bool = True
    max_iter: int = 1000
    noise_variance_init: Any = None
    svd_method: str = "randomized"
    iterated_power: int = 3
    rotation: str | None = None
    random_state: Any = 0

    def _fit(self, X: np.ndarray) -> None:
        turn = self._option("rotation", None, "varimax", "quartimax")
        start = self.noise_variance_init
        if start is not None and np.shape(start) != X.shape[1:]:
            raise BssError(f"noise_variance_init needs {X.shape[1]} values, one for each feature.")
        model = maximum_likelihood(
            X,
            min(self._whole("n_components", 0, X.shape[1]), *X.shape),
            start=None if start is None else np.asarray(start),
            iterations=self._whole("max_iter", 1),
            tolerance=self.tol / len(X),
            floor=1e-8,
        )
        self._warn_unless(model.converged)
        loadings = model.loadings
        if turn:
            loadings = getattr(rotation, turn)(loadings, normalise=False).loadings
        self.mean_, self.components_, self.noise_variance_ = model.mean, loadings.T, model.unique
        self.loglike_ = [len(X) * value for value in model.history]
        self.n_iter_ = len(model.history)


@dataclass(eq=False, repr=False)
class FastICA(_Linear):
    """Independent components. `fun` is "logcosh", "exp", "cube" or a function."""

    n_components: int | None = None
    _: KW_ONLY
    algorithm: str = "parallel"
    whiten: str | bool = "unit-variance"
    fun: str | Callable[..., Any] = "logcosh"
    fun_args: dict[str, Any] | None = None
    max_iter: int = 200
    tol: float = 1e-4
    w_init: Any = None
    whiten_solver: str = "eigh"
    random_state: Any = None

    def _contrast(self) -> ica.Contrast:
        arguments = self.fun_args or {}
        if callable(self.fun):
            return partial(self.fun, **arguments)
        log_cosh = partial(ica.log_cosh, alpha=arguments.get("alpha", 1.0))
        named: dict[str, ica.Contrast] = {
            "logcosh": log_cosh,
            "exp": ica.gaussian,
            "cube": ica.cubic,
        }
        return named[self._option("fun", *named)]

    def _fit(self, X: np.ndarray) -> None:
        count = min(self._whole("n_components", 1, X.shape[1]), *X.shape)
        if self._option("whiten", "unit-variance", "arbitrary-variance", False):
            principal = pca(X, count, svd=self._option("whiten_solver", "eigh", "svd") == "svd")
            principal = principal.leading(principal.rank)
            # With scikit-learn's signs, a seed leads to the same sources in the same order.
            signs = np.where(principal.axes[:, :1] < 0, -1, 1)
            principal = replace(principal, axes=signs * principal.axes)
            whitening, white = principal.whitening, principal.whiten(X).T
            self.whitening_, self.mean_ = whitening / np.sqrt(len(X)), principal.mean
        else:
            require_finite(X.sum())
            count = X.shape[1]
            whitening, white, self.mean_ = np.eye(count), X.T, np.zeros(count)
        rank, start = len(white), self.w_init
        if start is None:
            start = check_random_state(self.random_state).normal(size=(count, count))
        if np.shape(start) != (count, count):
            raise BssError(f"w_init must have shape {(count, count)}, not {np.shape(start)}.")
        if not rank:
            raise BssError("Every feature is constant, so there is nothing to unmix.")
        if rank < count:
            text = f"The data have rank {rank}, so the other components are zero."
            warnings.warn(text, stacklevel=3)
        fit = ica.fastica(
            white,
            np.asarray(start, float)[:rank, :rank],
            contrast=self._contrast(),
            deflation=self._option("algorithm", "parallel", "deflation") == "deflation",
            iterations=self._whole("max_iter", 1),
            tolerance=self.tol,
        )
        self._warn_unless(fit.converged)
        unmixing = np.zeros((count, X.shape[1]))
        unmixing[:rank] = fit.matrix @ whitening
        if self.whiten == "arbitrary-variance":
            unmixing /= np.sqrt(len(X))
        self.components_, self.n_iter_ = unmixing.astype(X.dtype), fit.iterations
        self.mixing_ = np.linalg.pinv(unmixing).astype(X.dtype)
        self.mean_ = self.mean_.astype(X.dtype)

    def inverse_transform(self, X: Any, copy: bool = True) -> np.ndarray:
        """Mix sources back into samples."""
        check_is_fitted(self)
        return check_array(X, dtype=_FLOATS) @ self.mixing_.T + self.mean_
