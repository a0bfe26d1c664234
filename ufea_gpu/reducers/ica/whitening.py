"""Whitening, and white rows that are held whole, streamed, or spread over Dask's workers."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from ...backends import HOST, Array, Backend, ops_for, to_host
from ...data import DenseRows, Record, Rows, StreamedRows, evenly_spaced
from ...data.blocks import Blocks
from ...data.centered import CenteredRows, Centering
from ...data.distinct import sort_keys
from ...plan import costs, tuning
from ...primitives.eigen.orientation import axis_signs, deciding_rows, signs_by_range
from ...primitives.rank import axes_to_whiten
from ...primitives.tsqr import TsqrFactor

SAMPLE_ROWS = 4096


class Whitening(Record):
    """The map from centred rows to white coordinates, and the map back; each as rows."""

    centering: Centering
    matrix: Array
    inverse: Array
    sklearn_whitening: Array | None  # the first, as scikit-learn's whitening_ has it

    @classmethod
    def fit(cls, rows: Rows | TsqrFactor, n_components: Any) -> Self:
        """Divide each principal axis by the rows' standard deviation along it."""
        axes = axes_to_whiten(rows, n_components)
        components = axes.components[: axes.rank]
        sizes = axes.singular_values[: axes.rank, None]
        deviations = sizes / math.sqrt(len(rows))
        reported = components / sizes
        maps = components / deviations, components * deviations
        return cls(axes.centering, *maps, reported / axes.centering.scale)

    @classmethod
    def none(cls, backend: Backend, width: int) -> Self:
        ones = backend.full(width, 1.0)
        identity = backend.eye(width)
        return cls(Centering(0 * ones, ones, ones), identity, identity, None)

    def apply(self, rows: Rows) -> Rows:
        here = self.to(rows.backend)
        return DenseRows(rows.backend, CenteredRows(rows, here.centering) @ here.matrix.T)

    def random_directions(self, generator: Any) -> np.ndarray:
        """Draw mixtures of the standardised columns, which do not depend on the columns' units."""
        inverse = to_host(self.inverse)
        columns = self.centering.on_host
        varying = self.centering.varying
        standardized = inverse[:, varying] * columns.scale[varying] / columns.deviation[varying]
        return generator.normal(size=standardized.shape) @ standardized.T

    def by_variance(self, rotation: np.ndarray) -> np.ndarray:
        """Order the sources by the variance that they explain."""
        covariance = to_host(self.inverse @ self.inverse.T)
        explained = (rotation @ covariance * rotation).sum(axis=1)
        return rotation[np.argsort(-explained, stable=True)]


class WhiteRows:
    """Whitened rows in parts. They are kept if the plan allows, and else made for every pass."""

    def __init__(self, rows: Rows | Blocks, whitening: Whitening) -> None:
        self.n_rows = len(rows)
        self._rows = rows
        self._whiten = whitening.apply
        self.backend = rows.backend if isinstance(rows, Rows) else HOST
        self.cached: Rows | None = None  # all of them, if they are here
        is_small = len(rows) * (width := len(whitening.matrix)) <= costs.KEPT_ENTRIES
        if isinstance(rows, Blocks) and is_small:
            self._rows = rows.persisted(lambda part: whitening.apply(part).values, width)
            self._whiten = lambda rows: rows
        elif isinstance(rows, Rows) and (is_small or not isinstance(rows, StreamedRows)):
            self.cached = whitening.apply(rows)

    @cached_property
    def _narrow(self) -> Rows | None:
        """The cached rows as float32, if the input was and the plan finds that worth it."""
        if self.cached and tuning.unmixes_in_float32(
            self._rows.dtype, self.n_rows, self.backend.budget
        ):
            dtype = self.backend.product_dtype("float32")
            return DenseRows(self.backend, self.backend.asarray(self.cached.values, dtype))
        return self.cached

    def map(self, function: Callable[[Rows], np.ndarray], is_rough: bool = False) -> list:
        """Apply a function with a small result on the host to each part."""
        rows = self._rows
        whiten = self._whiten
        if isinstance(rows, Blocks):
            return rows.map(lambda part: function(whiten(part)))
        held = self._narrow if is_rough else self.cached
        parts = [held] if held else map(whiten, map(rows.take, rows.chunks()))
        return list(map(function, parts))

    @cached_property
    def sample(self) -> np.ndarray:
        """Some of the rows, evenly spaced, on the host."""
        return np.concatenate(self.map(partial(_share_of, SAMPLE_ROWS / self.n_rows)))

    def signed(self, rotation: np.ndarray) -> np.ndarray:
        """Make the largest value of each source positive."""
        ranges = np.array(self.map(partial(_source_ranges, rotation)))
        signs = signs_by_range(ranges[:, 0].min(axis=0), ranges[:, 1].max(axis=0))
        if signs is None:
            rows = DenseRows(HOST, np.concatenate(self.map(partial(_extreme_rows, rotation))))
            signs = axis_signs(HOST, rows @ rotation.T, partial(sort_keys, rows))
        return rotation * signs[:, None]


def _share_of(share: float, white: Rows) -> np.ndarray:
    return white.host(evenly_spaced(white.backend, len(white), math.ceil(share * len(white))))


def _sources(rotation: np.ndarray, white: Rows) -> Array:
    return white.inner(white.backend.asarray(rotation)).T


def _source_ranges(rotation: np.ndarray, white: Rows) -> np.ndarray:
    return np.array(ops_for(white.backend).column_ranges(_sources(rotation, white)))


def _extreme_rows(rotation: np.ndarray, white: Rows) -> np.ndarray:
    sources = _sources(rotation, white)
    return white.host(deciding_rows(white.backend, sources, partial(sort_keys, white)))
