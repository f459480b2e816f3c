"""A smooth curve through samples that may be noisy, rounded or unevenly spaced, in time linear in their number."""

import math

import numpy as np
from scipy import sparse
from scipy.interpolate import BSpline, make_interp_spline
from scipy.linalg import solveh_banded

_DEGREE = 7
_PENALISED = 5
"""The derivative that is kept small. It is the one after snap, so that snap is smooth too."""

_LOWEST_HZ, _HIGHEST_HZ = 0.5, 32.0
_WAYPOINT_STEP = 0.21
"""[s]. Samples this far apart cannot tell noise from motion."""
_FEWEST = 10
_EXCERPT = 20_000
_NOISE = 0.03
"""[m or rad]. Smooth wander up to this size may be noise."""


def smooth(t: np.ndarray, values: np.ndarray) -> BSpline:
    """The curve of `values`, [N, k], at rising times `t` [s] from 0, [N]. N is at least 3."""
    if not np.ptp(values, axis=0).any():
        return BSpline(t[[0, -1]], values[:1], 0)
    if len(t) < _FEWEST or np.median(np.diff(t)) > _WAYPOINT_STEP:
        free = [(order, np.zeros(values.shape[1])) for order in (3, 4)]
        return make_interp_spline(t, values, k=5, bc_type=(free, free))
    part = slice(None)
    if len(t) > _EXCERPT:
        # The stretch with the most fast motion decides for the whole.
        missed = np.square(_low_pass(t, values, max(_LOWEST_HZ, 2 / t[-1]))(t) - values).sum(1).cumsum()
        start = (missed[_EXCERPT:] - missed[:-_EXCERPT]).argmax()
        part = slice(start, start + _EXCERPT)
    return _low_pass(t, values, _cutoff(t[part] - t[part][0], values[part]))


def _cutoff(t: np.ndarray, values: np.ndarray) -> float:
    """The cutoff [Hz] at which the velocity depends least on the cutoff: Tikhonov's quasi-optimality rule.

    Below it a higher cutoff adds motion, and above it noise. Unlike cross-validation, this does not need the errors to
    be independent, which those of rounding and of a state estimator are not.
    """
    lowest, highest = max(_LOWEST_HZ, 2 / t[-1]), min(_HIGHEST_HZ, 0.5 / np.median(np.diff(t)))
    cutoffs = lowest * math.sqrt(2) ** np.arange(max(2, math.ceil(2 * math.log2(highest / lowest)) + 1))
    fits = [_low_pass(t, values, cutoff) for cutoff in cutoffs]
    change = np.square(np.diff([fit(t, 1) for fit in fits], axis=0)).sum((1, 2))
    # Motion well above a cutoff leaves the velocity steady too. It shows in the misses, as large or as a burst, and
    # unlike noise it is gone at the highest cutoff.
    missed = np.linalg.norm([fit(t) - values for fit in fits], axis=2)
    usual, peak = np.median(missed, axis=1), missed.max(1)
    erases = (peak > 10 * peak[-1]) & (peak > np.minimum(_NOISE, 10 * usual))
    change[:-1][erases[:-2]] = np.inf
    return cutoffs[change.argmin()]


def _low_pass(t: np.ndarray, values: np.ndarray, cutoff: float) -> BSpline:
    """The spline f that minimises Σ‖f(tᵢ) − yᵢ‖²·Δt + ∫‖f⁽⁵⁾‖² dt / ω¹⁰, with ω = 2π·`cutoff` [Hz].

    On even samples it is a zero-phase filter of gain 1 / (1 + (frequency / cutoff)¹⁰).
    """
    omega, step = 2 * math.pi * cutoff, np.median(np.diff(t))
    # Knots no closer than the cutoff needs, and none inside gaps, keep the equations well conditioned.
    spacing = t[-1] / math.ceil(t[-1] / max(1 / omega, step) - 1e-6)
    inner, beyond = np.unique((t / spacing).round()), np.arange(1, _DEGREE + 1)
    knots = spacing * np.concatenate([-beyond[::-1], inner, inner[-1] + beyond])
    basis = BSpline.design_matrix(t, knots, _DEGREE, extrapolate=True)

    # From f's coefficients to those of f⁽⁵⁾/ω⁵, each weighted by the time that it covers.
    rough = sparse.csr_array(sparse.eye_array(len(knots) - _DEGREE - 1))
    for order in range(1, _PENALISED + 1):
        degree, own = _DEGREE + 1 - order, knots[order:-order]
        span = (own[degree:] - own[:-degree]) / degree
        weight = np.sqrt(span / step) if order == _PENALISED else 1.0
        rough = sparse.diags_array(weight / (omega * span)) @ (rough[1:] - rough[:-1])

    normal = basis.T @ basis + rough.T @ rough
    bands = np.stack([np.pad(normal.diagonal(k), (k, 0)) for k in range(_DEGREE, -1, -1)])
    return BSpline(knots, solveh_banded(bands, basis.T @ (values - values[0])) + values[0], _DEGREE)
