"""Fitting the lag between two recorders, as a function of time, to its changes between windows.

    lag(t) = c + drift t + sum_k size_k [t > time_k] + sum_k change_k max(t - time_k, 0)

A step is a drop of samples, and a bend a change of the drift. Steps and bends are added one at a
time and pruned again, as in multivariate adaptive regression splines (Friedman, 1991), for the
least absolute error over the pairs of windows that hold one talker. Only a leap that no change of
talker explains needs no such pair.
"""

from dataclasses import dataclass, field, replace
from typing import Literal, get_args

import numpy as np

from bss.prepare.survey import evenly
from bss.prepare.sync.offset import MAX_DRIFT
from bss.prepare.sync.windows import LEAP, Pairs

_TOLERANCE = 60e-6  # seconds: half a sample at the windows' rate, or 2 cm of a talker's path
_LEAST_STEP = 0.4e-3  # seconds; a smaller one cannot be told from a turn of the head
_STEP_COST = 2.5  # a step must gain so many times what a bend would
_SHARPER = 6  # for pairs that may hold two talkers, whose paths differ by a centimetre or more
_DAMPING = 1e-6  # keeps a term that no pair bears on where it is
_SWAY_SECONDS = 10  # a head stays to one side for about this long
_STILLEST = 2.5e-6  # seconds of scatter that noise gives even a loudspeaker
_SIGMAS = 3
_WITNESSES = 3  # pairs of windows that a step or a bend must bring into agreement
_SLOPES = 200  # that are tried for the first line
_MOST_TERMS = 40  # a quarter of the windows
_PASSES = 8

Kind = Literal["steps", "bends"]


@dataclass(frozen=True)
class Curve:
    """A lag in seconds, up to a constant. `steps` and `bends` have (time, amount) rows."""

    drift: float = 0.0
    steps: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))
    bends: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))

    def __call__(self, times: np.ndarray) -> np.ndarray:
        amounts = np.concatenate([[self.drift], self.steps[:, 1], self.bends[:, 1]])
        return self.basis(times)[:, : len(amounts)] @ amounts

    def basis(self, times: np.ndarray) -> np.ndarray:
        """Return the lag's derivatives by the drift, each step, each bend, and each bend's time."""
        since = times[:, None] - self.bends[:, 0]
        stepped = times[:, None] > self.steps[:, 0]
        return np.hstack(
            [times[:, None], stepped, since.clip(min=0), -self.bends[:, 1] * (since > 0)]
        )

    def smooth(self) -> "Curve":
        """Return the curve without its steps."""
        return Curve(self.drift, bends=self.bends)

    def having(self, kind: Kind, terms: np.ndarray) -> "Curve":
        """Return the curve with other steps or other bends."""
        return replace(self, steps=terms) if kind == "steps" else replace(self, bends=terms)

    def moved(self, by: np.ndarray) -> "Curve":
        """Return the curve with a change to each of the parameters that `basis` has."""
        steps, bends = self.steps.copy(), self.bends.copy()
        steps[:, 1] += by[1 : 1 + len(steps)]
        bends[:, ::-1] += by[1 + len(steps) :].reshape(2, -1).T
        return Curve(self.drift + by[0], steps, bends)


def fit_curve(pairs: Pairs, drift: float) -> Curve:
    """Return the simplest curve that the pairs agree with. `drift` is a first guess."""
    if len(pairs.times) < 2:
        return Curve(drift)
    slope, times = _best_slope(pairs, drift), pairs.times
    changes = np.diag(pairs.change, 1) - slope * np.diff(times)
    leaps = np.column_stack([(times[1:] + times[:-1]) / 2, changes])[np.abs(changes) > LEAP]
    curve = _refined(Curve(slope, leaps), pairs)
    for _ in range(_MOST_TERMS):
        grown = [_pruned(_with_term(curve, pairs, kind), pairs) for kind in get_args(Kind)]
        gains = [np.sum(_losses(curve, pairs) - _losses(each, pairs)) for each in grown]
        # A staircase follows a curve too, but it would report drops where there were none.
        best = grown[int(gains[0] < _STEP_COST * gains[1])]
        if not (needed := [each for each in (best, *grown) if _is_needed(each, curve, pairs)]):
            break
        curve = needed[0]
    return _refined(replace(curve, steps=_placed(curve, pairs)), pairs, power=1)


def doubt(curve: Curve, pairs: Pairs, seconds: float) -> float:
    """Return the change of lag over so long that talkers who sway could feign.

    A line through n independent points of a scatter s rises by s sqrt(12 / n) by chance.
    """
    return _SIGMAS * _scatter(curve, pairs) * float(np.sqrt(12 * _SWAY_SECONDS / seconds))


def _scatter(curve: Curve, pairs: Pairs, within: float = np.inf) -> float:
    """Return the usual error of two windows that hold one talker, `within` so many seconds."""
    errors = np.abs(_errors(curve, pairs))
    near = pairs.weight * (np.abs(pairs.times - pairs.times[:, None]) < within)
    # Without echoes to tell talkers apart by, the pairs that agree best stand for those of one.
    weight, share = near * pairs.same_talker, 0.6
    if np.count_nonzero(weight) < len(weight):
        weight, share = near, 0.25
    if np.count_nonzero(weight) < 2 * _WITNESSES:
        return _TOLERANCE
    return max(float(np.quantile(errors, share, weights=weight, method="inverted_cdf")), _STILLEST)


def _errors(curve: Curve, pairs: Pairs) -> np.ndarray:
    lags = curve(pairs.times)
    return pairs.change - (lags - lags[:, None])


def _agreement(errors: np.ndarray) -> np.ndarray:
    return 1 / (1 + (errors / _TOLERANCE) ** 2)


def _losses(curve: Curve, pairs: Pairs) -> np.ndarray:
    return pairs.weight * pairs.same_talker * np.abs(_errors(curve, pairs))


def _best_slope(pairs: Pairs, guess: float) -> float:
    """Return the steady drift that most pairs agree with, from those that single pairs suggest."""
    early, late = np.triu_indices(len(pairs.times), 1)
    apart, change = pairs.times[late] - pairs.times[early], pairs.change[early, late]
    weight = pairs.weight[early, late]
    slopes = (change / apart)[np.argsort(-weight)]
    slopes = np.append(guess, evenly(slopes[np.abs(slopes) < MAX_DRIFT][: 10 * _SLOPES], _SLOPES))
    sharpness = np.where(pairs.same_talker[early, late], 1, _SHARPER)
    support = [_agreement((change - slope * apart) * sharpness) @ weight for slope in slopes]
    return float(slopes[np.argmax(support)])


def _normal_equations(curve: Curve, pairs: Pairs, power: float) -> tuple[np.ndarray, np.ndarray]:
    """Return L and g for which L d = g gives the best change d to the windows' lags.

    Pairs of one talker are weighted by their agreement to a power: 1/2 fits the absolute errors,
    and 1 a Cauchy loss. The others count only where they agree already.
    """
    errors, same = _errors(curve, pairs), pairs.weight * pairs.same_talker
    # While the errors are large, so is the tolerance, or a few exact pairs would block a move.
    spread = max(1, np.sum(same * np.abs(errors)) / (same.sum() + 1e-30) / _TOLERANCE)
    weight = same * _agreement(errors / spread) ** power
    weight += (pairs.weight - same) * _agreement(errors * _SHARPER) ** 2
    damped = weight + _DAMPING * weight.mean()
    return np.diag(damped.sum(axis=0)) - damped, np.sum(weight * errors, axis=0)


def _solve(basis: np.ndarray, laplacian: np.ndarray, pull: np.ndarray) -> np.ndarray:
    """Return the weights of the basis that solve L d = g best, for each column of g."""
    gram = basis.T @ laplacian @ basis
    scale = 1 / np.sqrt(np.abs(np.diag(gram)) + 1e-30)
    return (
        np.linalg.pinv(gram * scale * scale[:, None], 1e-9)
        * scale
        * scale[:, None]
        @ basis.T
        @ pull
    )


def _refined(curve: Curve, pairs: Pairs, power: float = 0.5) -> Curve:
    """Fit a curve's amounts and the times of its bends, by reweighted least squares."""
    for _ in range(_PASSES):
        equations = _normal_equations(curve, pairs, power)
        curve = curve.moved(_solve(curve.basis(pairs.times), *equations))
        curve.bends[:, 0] = curve.bends[:, 0].clip(*pairs.times[[0, -1]])
    return curve


def _with_term(curve: Curve, pairs: Pairs, kind: Kind) -> Curve:
    """Return the curve with the further step or bend that helps most once all are fitted again."""
    times = pairs.times
    places = (times[1:-2] + times[2:-1]) / 2  # one window alone may be wrong
    if not len(places):
        return curve
    since = times[:, None] - places
    columns = since.clip(min=0) if kind == "bends" else 1.0 * (since > 0)
    laplacian, pull = _normal_equations(curve, pairs, 0.5)
    basis = curve.basis(times)
    columns -= basis @ _solve(basis, laplacian, laplacian @ columns)
    stiffness = np.sum(columns * (laplacian @ columns), axis=0)
    gains = (pull @ columns) ** 2 / (stiffness + 1e-9 * stiffness.max() + 1e-30)
    terms = np.vstack([getattr(curve, kind), (places[gains.argmax()], 0)])
    return _refined(curve.having(kind, terms), pairs)


def _pruned(curve: Curve, pairs: Pairs) -> Curve:
    """Return the curve without the steps and bends that the others have made needless."""
    for kind in get_args(Kind):
        for index in reversed(range(len(getattr(curve, kind)))):
            terms = getattr(curve, kind)
            if kind == "steps" and abs(terms[index, 1]) > LEAP / 2:
                continue
            simpler = _refined(curve.having(kind, np.delete(terms, index, axis=0)), pairs)
            slight = kind == "steps" and abs(terms[index, 1]) < _LEAST_STEP
            if slight or not _is_needed(curve, simpler, pairs):
                curve = simpler
    return curve


def _is_needed(curve: Curve, simpler: Curve, pairs: Pairs) -> bool:
    """Say whether a curve fits better than another, and departs from it by more than sway does."""
    gains = _losses(simpler, pairs) - _losses(curve, pairs)
    if gains.sum() <= 0 or np.count_nonzero(gains > pairs.weight * _TOLERANCE / 2) < 2 * _WITNESSES:
        return False
    # Windows that are far apart would show the terms that are still missing as scatter.
    spacing = np.median(np.diff(pairs.times))
    least = _SIGMAS * _scatter(curve, pairs, 2 * max(_SWAY_SECONDS, spacing))
    if len(curve.bends) > len(simpler.bends):
        shortest = np.diff(np.sort([*curve.bends[:, 0], *pairs.times[[0, -1]]])).min()
        drifts = curve.drift + np.cumsum([0, *curve.bends[np.argsort(curve.bends[:, 0]), 1]])
        if shortest < _WITNESSES * spacing or np.abs(drifts).max() > MAX_DRIFT:
            return False
        least *= max(1, np.sqrt(_SWAY_SECONDS * _WITNESSES / shortest))
    return bool(np.ptp(curve(pairs.times) - simpler(pairs.times)) > max(_TOLERANCE, least))


def _placed(curve: Curve, pairs: Pairs) -> np.ndarray:
    """Return the steps, each at the place where the most pairs are nearer with it than without.

    Here every pair counts, as a drop may fall in the turn of someone who speaks only then.
    """
    steps, times = curve.steps.copy(), pairs.times
    for step in steps:
        size, step[1] = step[1], 0
        errors = _errors(replace(curve, steps=steps), pairs)
        votes = np.triu(pairs.weight * np.sign(np.abs(errors) - np.abs(errors - size)))
        place = np.cumsum(votes.sum(axis=1) - votes.sum(axis=0))[:-1].argmax()
        step[:] = times[place : place + 2].mean(), size
    return steps
