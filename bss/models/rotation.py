"""Turning factors so that each variable loads on few of them. The fit does not change."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Rotated:
    """Factors in order of falling sum of squared loadings, each with a positive sum."""

    loadings: np.ndarray  # (variables, factors): the unrotated loadings @ matrix
    matrix: np.ndarray  # (factors, factors)

    @property
    def correlations(self) -> np.ndarray:
        """The correlations between the factors: the identity unless the rotation is oblique."""
        return np.linalg.inv(self.matrix.T @ self.matrix)

    def turn(self, scores: np.ndarray) -> np.ndarray:
        """Return the rotated factors' scores, given the unrotated (rows, factors)."""
        return np.linalg.solve(self.matrix, scores.T).T


def unrotated(loadings: np.ndarray) -> Rotated:
    """Only order the factors and choose their signs."""
    return _arranged(loadings, np.eye(loadings.shape[1]))


def varimax(loadings: np.ndarray, *, normalise: bool = True) -> Rotated:
    """Maximise the variance of each factor's squared loadings (Kaiser, Psychometrika 1958).

    normalise: give every variable the same say, whatever its communality.
    """
    return _arranged(loadings, _orthomax(loadings, 1, normalise))


def quartimax(loadings: np.ndarray, *, normalise: bool = True) -> Rotated:
    """Maximise the sum of the loadings' fourth powers, which tends to keep a general factor."""
    return _arranged(loadings, _orthomax(loadings, 0, normalise))


def promax(loadings: np.ndarray, *, power: float = 4) -> Rotated:
    """Let the factors correlate, to get nearer to varimax's loadings raised to a power.

    Hendrickson and White (British Journal of Statistical Psychology, 1964).
    """
    square = varimax(loadings)
    used = np.flatnonzero(np.any(np.abs(square.loadings) > 1e-8, axis=0))
    simple = square.loadings[:, used]
    lean = np.linalg.lstsq(simple, simple * np.abs(simple) ** (power - 1))[0]
    oblique = np.eye(loadings.shape[1])
    oblique[np.ix_(used, used)] = lean * np.linalg.norm(np.linalg.inv(lean), axis=1)
    return _arranged(loadings, square.matrix @ oblique)


def _orthomax(loadings: np.ndarray, weight: float, normalise: bool) -> np.ndarray:
    """Return the customary iteration's answer, unless that stopped well short of the maximum.

    It stops up to 0.01 short as a rule, and published loadings have that error. Where factors are
    equally strong it can stall at the worst rotation.
    """
    lengths = np.linalg.norm(loadings, axis=1, keepdims=True)
    rows = loadings / np.where(lengths > 0, lengths, 1) if normalise else loadings
    customary = _turn_together(rows, weight)
    rest = _turn_in_pairs(rows @ customary, weight)
    return customary if np.allclose(rest, np.eye(len(rest)), atol=0.02) else customary @ rest


def _turn_together(rows: np.ndarray, weight: float) -> np.ndarray:
    """Keep taking the rotation nearest to the criterion's gradient (Sherin, Psychometrika 1966)."""
    matrix, size = np.eye(rows.shape[1]), 0.0
    for _ in range(1000):
        turned = rows @ matrix
        squares = turned * turned
        u, singular, v = np.linalg.svd(
            rows.T @ (turned * (squares - weight * squares.mean(axis=0)))
        )
        matrix, before, size = u @ v, size, singular.sum()
        if size <= before * (1 + 1e-5):
            break
    return matrix


def _turn_in_pairs(rows: np.ndarray, weight: float) -> np.ndarray:
    """Turn each pair of factors by its best angle, which has a closed form, until none moves."""
    variables, factors = rows.shape
    both = np.hstack([rows.T, np.eye(factors)])
    negligible = 1e-14 * np.sum(rows**4)
    rounds = _pairings(factors)
    for _ in range(500):
        largest = 0.0
        for one, other in rounds:
            plane = both[one] + 1j * both[other]
            squares = plane[:, :variables] ** 2
            pull = (squares * squares).sum(axis=1) - weight * squares.sum(axis=1) ** 2 / variables
            angles = np.angle(pull + negligible) / 4
            plane *= np.exp(-1j * angles)[:, None]
            both[one], both[other] = plane.real, plane.imag
            largest = max(largest, np.abs(angles).max())
        if largest < 1e-5:
            break
    return both[:, variables:].T


def _pairings(count: int) -> list[np.ndarray]:
    """Split all pairs into rounds, as (2, pairs) indices, in which no factor appears twice."""
    pairs = np.array(np.triu_indices(count, 1))
    turns = pairs.sum(axis=0) % max(count, 1)
    return [pairs[:, turns == turn] for turn in np.unique(turns)]


def _arranged(loadings: np.ndarray, matrix: np.ndarray) -> Rotated:
    turned = loadings @ matrix
    matrix = matrix * np.where(turned.sum(axis=0) < 0, -1, 1)
    matrix = matrix[:, np.argsort(-np.square(turned).sum(axis=0), kind="stable")]
    return Rotated(loadings @ matrix, matrix)
