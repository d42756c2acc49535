"""The models as scikit-learn estimators, with scikit-learn's parameter and attribute names.

Parameters that only steer scikit-learn's solvers are accepted and have no effect.
"""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import KW_ONLY, dataclass
from functools import partial
from numbers import Integral
from typing import Any, Self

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
from bss.models.moments import project, require_finite
from bss.models.pca import Principal, count_by_evidence, count_by_share, pca

__all__ = ["PCA", "PPCA", "FactorAnalysis", "FastICA"]

_FLOATS = [np.float64, np.float32]


def _threads_for(table: np.ndarray) -> AbstractContextManager[None]:
    """On a middling table, waking BLAS's threads takes longer than the work."""
    return serial_blas if 1e6 < table.size < 1e7 and table.shape[1] <= 256 else nullcontext()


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
        solvers = "auto", "full", "covariance_eigh", "arpack", "randomized"
        svd, rows = self._option("svd_solver", *solvers) == "full", len(X)
        if self.n_components == "mle":
            if rows < X.shape[1]:
                raise BssError("n_components='mle' needs at least as many samples as features.")
            found = pca(X, svd=svd)
            found = found.leading(count_by_evidence(found.variances, rows))
        elif isinstance(self.n_components, float | np.floating) and 0 < self.n_components < 1:
            found = pca(X, svd=svd)
            found = found.leading(count_by_share(found.variances, float(self.n_components)))
        else:
            found = pca(X, self._whole("n_components", 0, min(X.shape)), svd=svd)
        self.n_samples_, self.n_components_ = rows, len(found.axes)
        self.mean_, self.components_ = found.mean.astype(X.dtype), found.axes.astype(X.dtype)
        self.explained_variance_ = (found.variances * rows / (rows - 1)).astype(X.dtype)
        self.explained_variance_ratio_ = found.shares.astype(X.dtype)
        self.singular_values_ = np.sqrt(found.variances * rows).astype(X.dtype)
        others = min(X.shape) - self.n_components_
        left = max(found.total - found.variances.sum(), 0) * rows / (rows - 1)
        self.noise_variance_ = left / others if others else 0.0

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
        total = variances.sum() + self.noise_variance_ * (len(self.mean_) - len(variances))
        return ppca(Principal(self.mean_.astype(float), self.components_, variances, total))


@dataclass(eq=False, repr=False)
class PPCA(_Gaussian):
    """Probabilistic PCA: factor analysis with one noise variance for all features.

    `components_` holds the loadings, and `transform` gives the factors' posterior mean.
    By default there is one component fewer than the data's dimension.
    """

    n_components: int | None = None

    def _fit(self, X: np.ndarray) -> None:
        found = pca(X, self._whole("n_components", 0, max(min(len(X) - 2, X.shape[1] - 1), 1)))
        model = ppca(found)
        self.mean_, self.components_ = model.mean, model.loadings.T
        self.noise_variance_, self.n_components_ = float(model.unique[0]), len(found.axes)
        self.explained_variance_, self.explained_variance_ratio_ = found.variances, found.shares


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
        found = maximum_likelihood(
            X,
            min(self._whole("n_components", 0, X.shape[1]), *X.shape),
            start=None if start is None else np.asarray(start),
            iterations=self._whole("max_iter", 1),
            tolerance=self.tol / len(X),
            floor=1e-8,
        )
        self._warn_unless(found.converged)
        loadings = found.loadings
        if turn:
            loadings = getattr(rotation, turn)(loadings, normalise=False).loadings
        self.mean_, self.components_, self.noise_variance_ = found.mean, loadings.T, found.unique
        self.loglike_ = [len(X) * value for value in found.history]
        self.n_iter_ = len(found.history)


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
            found = pca(X, count, svd=self._option("whiten_solver", "eigh", "svd") == "svd")
            found = found.leading(found.rank)
            whitening, white, self.mean_ = found.whitening, found.whiten(X).T, found.mean
            self.whitening_ = whitening / np.sqrt(len(X))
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
