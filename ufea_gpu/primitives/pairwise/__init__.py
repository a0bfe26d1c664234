"""Lazy matrices over pairs of rows: distances under any metric, kernels, and given tables."""

from .base import Pairwise
from .distances import Euclidean, Manhattan
from .kernels import KERNELS, Kernel, KernelMatrix
from .metric import Metric, MetricName, ReferenceRows
from .precomputed import StoredDistances, Table, check_not_negative, check_square, check_symmetric
