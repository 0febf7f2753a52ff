"""Spherical k-means: the same iteration on unit rows, with the centres kept at unit length.

Between unit vectors the squared distance is twice the cosine distance, so the nearest centre has
the largest inner product. A *blank* row is all zeros: it is at 1 from every centre, takes label 0,
and weighs nothing in a fit.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpu_unsup._algorithms.kmeans.objective import inertia_under, label_rows
from gpu_unsup._core.device import CPU, Array, Device
from gpu_unsup.kernels.distances import distances_to_all
from gpu_unsup.kernels.parts import Data, added, fold, total_weight
from gpu_unsup.kernels.placing import measured, refuse_non_finite
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.unit import unit_rows

_ROUNDING = 1e-6  # What float32 may leave of a length that should be 0, or add to one of 1.
_MAGNITUDE = 1 + _ROUNDING
# The squares of a shorter row vanish. The factor brings it, or one that overflows, into range.
_SHORTEST, _RESCALING = 1e-150, 2.0**600


class _Directions(NamedTuple):
    rows: Rows  # Blank ones have weight 0.
    blank: Array | None = None
    n_blank: int = 0
    blank_weight: float = 0.0


def _directions(rows: Rows) -> _Directions:
    """Unit copies of unchecked rows. NaN and infinity are refused."""
    device, xp = rows.device, rows.device.xp
    unit, lengths = unit_rows(rows, rows.dtype)
    is_usual = device.read(xp.all((lengths >= _SHORTEST) & (lengths < math.inf)))
    if not is_usual:
        measured(rows)
        if rows.dtype == xp.float64:
            del unit
            unit, lengths = unit_rows(_rescaled(rows, lengths), rows.dtype)
    unit = replace(rows, values=unit.values, magnitude=_MAGNITUDE)
    n_blank = 0 if is_usual else int(np.count_nonzero(device.read(lengths == 0)))
    if not n_blank:
        return _Directions(unit)
    weights = xp.ones_like(lengths) if rows.weights is None else rows.weights
    blank = lengths == 0
    blank_weight = float(device.read(xp.sum(xp.where(blank, weights, 0.0))))
    unit = replace(unit, weights=xp.where(blank, 0.0, weights))
    return _Directions(unit, blank, n_blank, blank_weight)


def _rescaled(rows: Rows, lengths: Array) -> Rows:
    xp, values = rows.device.xp, rows.values
    factors = xp.where(lengths < _SHORTEST, _RESCALING, xp.ones_like(lengths))
    factors = xp.where(lengths < math.inf, factors, 1 / _RESCALING)
    if not rows.is_sparse:
        return replace(rows, values=values * factors[:, None])
    factors = xp.repeat(factors, values.indptr[1:] - values.indptr[:-1])
    return replace(rows, values=values._replace(data=values.data * factors))


class Prepared(NamedTuple):
    """Checked rows for a fit, and what reporting on it takes."""

    rows: Data
    source: Data  # What they were made from.
    n_blank: int = 0
    blank_weight: float = 0.0
    has_weight: bool = True


def on_the_sphere(data: Data) -> Prepared:
    """Unchecked rows at unit length. A part is scaled anew whenever it is visited."""
    if isinstance(data, Rows):
        found = _directions(data)
        return Prepared(found.rows, data, *_census(found))
    n_blank, blank_weight, n_weighted_parts = fold(data, _census_of, added)
    unit = replace(data, magnitude=_MAGNITUDE, lens=_unit)
    return Prepared(unit, data, n_blank, blank_weight, bool(n_weighted_parts))


def _unit(rows: Rows) -> Rows:
    return _directions(rows).rows


def _census(found: _Directions) -> tuple[int, float, bool]:
    return found.n_blank, found.blank_weight, total_weight(found.rows) > 0


def _census_of(rows: Rows) -> tuple[int, float, bool]:
    return _census(_directions(rows))


def unit_centers(centers: np.ndarray, name: str) -> np.ndarray:
    """A user's host centres at unit length. Rounded unit centres stay, and so do their labels."""
    if (abs(np.sqrt(np.einsum("ij,ij->i", centers, centers)) - 1) <= _ROUNDING).all():
        return centers
    rows = Rows(centers, CPU, math.inf)
    refuse_non_finite(rows, name=name)
    found = _directions(rows)
    if found.blank is not None:
        raise ValueError(
            f"Row {found.blank.argmax()} of {name} is all zeros, so under metric='cosine' it has "
            "no direction. Give every centre a non-zero value."
        )
    return found.rows.values


def _lengths(centers: Array, device: Device) -> Array:
    return device.xp.sqrt(device.xp.sum(centers * centers, axis=1, keepdims=True))


def normalized(centers: Array, device: Device) -> Array:
    return centers / _lengths(centers, device)


def directed(means: Array, before: Array, device: Device) -> Array:
    """`means` of unit rows. Where those cancel any direction is as good, and the old one stays."""
    trace = before * (_ROUNDING / _lengths(before, device))
    return device.xp.where(_lengths(means, device) < _ROUNDING, trace, means)


def cosine_labels(centers: np.ndarray, rows: Rows) -> Array:
    """This and the next two take unit host centres and unchecked rows."""
    unit, blank, *_ = _directions(rows)
    labels = label_rows(unit, rows.device.put(centers))
    return labels if blank is None else rows.device.xp.where(blank, 0, labels)


def cosine_inertia(centers: np.ndarray, rows: Rows) -> float:
    found = _directions(rows)
    return inertia_under(found.rows, rows.device.put(centers)) / 2 + found.blank_weight


def cosine_distances(centers: np.ndarray, rows: Rows) -> Array:
    xp, (unit, blank, *_) = rows.device.xp, _directions(rows)
    if rows.is_sparse:
        distances = distances_to_all(unit, rows.device.put(centers))
        distances *= distances
        distances /= 2
        distances = xp.minimum(distances, 2.0)
    else:
        distances = distances_to_all(unit, rows.device.put(centers), "cosine")
    return distances if blank is None else xp.where(blank[:, None], 1.0, distances)
