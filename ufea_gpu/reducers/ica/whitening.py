"""PCA whitening, and passes over white rows that are in memory, streamed, or on Dask's workers.

With the principal axes V as rows, and the standard deviations S along them, a row x is whitened as
``S^-1 V (x - mean)``. The white rows have the identity as their covariance.
"""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Self, cast

import numpy as np

from ...backends import HOST, Array, Backend, ops_for, to_host
from ...data import DenseRows, Record, Rows, StreamedRows, evenly_spaced
from ...data.blocks import Blocks
from ...data.centered import CenteredRows, Centering
from ...data.distinct import sort_keys
from ...plan import costs, tuning
from ...primitives.eigen.orientation import axis_signs, largest_entry_rows, signs_by_range
from ...primitives.rank import axes_to_whiten
from ...primitives.tsqr import TsqrFactor

SAMPLE_ROWS = 4096  # on which the sources' entropies are estimated


class Whitening(Record):
    """The linear map from centred rows to k white coordinates, and its inverse.

    Each matrix has the shape (k, n_features).
    """

    centering: Centering
    matrix: Array  # white = centred @ matrix.T
    inverse: Array  # centred = white @ inverse
    sklearn_whitening: Array | None  # scikit-learn's whitening_, which makes columns of unit length

    @classmethod
    def fit(cls, rows: Rows | TsqrFactor, n_components: int | float | None) -> Self:
        """Find the principal axes, and divide each by the rows' standard deviation along it."""
        axes = axes_to_whiten(rows, n_components)
        components = axes.components[: axes.rank]
        singular_values = axes.singular_values[: axes.rank, None]
        deviations = singular_values / math.sqrt(len(rows))
        return cls(
            centering=axes.centering,
            matrix=components / deviations,
            inverse=components * deviations,
            sklearn_whitening=components / singular_values / axes.centering.scale,
        )

    @classmethod
    def identity(cls, backend: Backend, n_columns: int) -> Self:
        """Return the map that changes nothing, for rows that are white already."""
        ones = backend.full(n_columns, 1.0)
        centering = Centering(mean=backend.full(n_columns, 0.0), deviation=ones, scale=ones)
        identity = backend.eye(n_columns)
        return cls(centering=centering, matrix=identity, inverse=identity, sklearn_whitening=None)

    def apply(self, rows: Rows) -> Rows:
        """Whiten ``rows`` on their own backend."""
        local = self.to(rows.backend)
        return DenseRows(rows.backend, CenteredRows(rows, local.centering) @ local.matrix.T)

    def random_directions(self, generator: np.random.Generator) -> np.ndarray:
        """Draw a (k, k) starting matrix, whose rows are directions in the white space.

        Each is a Gaussian mixture of the standardised columns, so it is independent of their units.
        """
        inverse = to_host(self.inverse)
        columns = self.centering.on_host
        varying = self.centering.varying
        standardized = inverse[:, varying] * columns.scale[varying] / columns.deviation[varying]
        return generator.normal(size=standardized.shape) @ standardized.T

    def sorted_by_variance(self, rotation: np.ndarray) -> np.ndarray:
        """Sort the rows of ``rotation`` by the variance that their sources explain, most first."""
        gram = to_host(self.inverse @ self.inverse.T)
        explained = (rotation @ gram * rotation).sum(axis=1)
        return rotation[np.argsort(-explained, stable=True)]


class WhiteRows:
    """The whitened training rows. They are stored if they fit, and else recomputed in each pass.

    ``stored`` holds them if they are all on this process's backend, and is None otherwise.
    """

    def __init__(self, rows: Rows | Blocks, whitening: Whitening) -> None:
        self.n_rows = len(rows)
        self.backend = rows.backend if isinstance(rows, Rows) else HOST
        self.stored: Rows | None = None
        self._rows = rows
        self._whitening = whitening
        self._white_blocks: Blocks | None = None  # stored on Dask's workers

        n_sources = len(whitening.matrix)
        is_small = len(rows) * n_sources <= costs.KEPT_ENTRIES
        if isinstance(rows, Blocks):
            if is_small:
                self._white_blocks = rows.persisted(partial(_white_values, whitening), n_sources)
        elif is_small or not isinstance(rows, StreamedRows):
            self.stored = whitening.apply(rows)

    def map(
        self, function: Callable[[Rows], np.ndarray], allow_float32: bool = False
    ) -> list[np.ndarray]:
        """Apply ``function`` to each part of the white rows, and list its small host results."""
        if self.stored is not None:
            return [function(self._in_float32 if allow_float32 else self.stored)]
        if self._white_blocks is not None:
            return self._white_blocks.map(function)

        rows = self._rows
        whitening = self._whitening  # a closure on self would send all of this to Dask's workers

        def on_whitened(part: Rows) -> np.ndarray:
            return function(whitening.apply(part))

        if isinstance(rows, Blocks):
            return rows.map(on_whitened)
        return [on_whitened(rows.take(span)) for span in rows.chunks()]

    @cached_property
    def _in_float32(self) -> Rows:
        """The stored rows in float32, if the input was float32 and that is faster; else as is."""
        stored = cast(Rows, self.stored)
        if not tuning.unmixes_in_float32(self._rows.dtype, self.n_rows, self.backend.budget):
            return stored
        dtype = self.backend.product_dtype("float32")
        return DenseRows(self.backend, self.backend.asarray(stored.values, dtype))

    @cached_property
    def sample(self) -> np.ndarray:
        """About `SAMPLE_ROWS` evenly spaced white rows, on the host."""
        share = SAMPLE_ROWS / self.n_rows
        return np.concatenate(self.map(partial(_evenly_spaced_share, share)))

    def with_positive_peaks(self, rotation: np.ndarray) -> np.ndarray:
        """Flip rows of ``rotation`` so that each source's largest absolute value is positive."""
        ranges = np.array(self.map(partial(_source_ranges, rotation)))
        lowest = ranges[:, 0].min(axis=0)
        highest = ranges[:, 1].max(axis=0)
        signs = signs_by_range(lowest, highest)

        if signs is None:  # a source's two extremes tie, so the rows that hold them must decide
            extremes = np.concatenate(self.map(partial(_extreme_rows, rotation)))
            rows = DenseRows(HOST, extremes)
            signs = axis_signs(HOST, rows @ rotation.T, partial(sort_keys, rows))
        return rotation * signs[:, None]


def _white_values(whitening: Whitening, rows: Rows) -> Array:
    return whitening.apply(rows).values


def _evenly_spaced_share(share: float, white: Rows) -> np.ndarray:
    """Bring an evenly spaced ``share`` of the ``white`` rows to the host."""
    count = math.ceil(share * len(white))
    return white.host(evenly_spaced(white.backend, len(white), count))


def _sources(rotation: np.ndarray, white: Rows) -> Array:
    """Return ``white @ rotation.T``, which has a column for each source."""
    return white.inner(white.backend.asarray(rotation)).T


def _source_ranges(rotation: np.ndarray, white: Rows) -> np.ndarray:
    """Return the least and the greatest value of each of the k sources, with the shape (2, k)."""
    return np.array(ops_for(white.backend).column_ranges(_sources(rotation, white)))


def _extreme_rows(rotation: np.ndarray, white: Rows) -> np.ndarray:
    """Return on the host, for each source, the white row where its absolute value is largest."""
    index = largest_entry_rows(white.backend, _sources(rotation, white), partial(sort_keys, white))
    return white.host(index)
