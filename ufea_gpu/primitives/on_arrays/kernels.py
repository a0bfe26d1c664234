"""``kernel_matrix``."""

from functools import partial
from typing import Any

from ...backends import Array, backend_of
from ...data.inputs import Request, read_rows
from ...data.parameters import check_option
from ...data.results import allocate_like, write_like
from ...plan import Plan
from ..pairwise import KERNELS, Kernel, KernelMatrix

BOUNDED_KERNELS = ("rbf", "cosine")  # their values cannot overflow


def kernel_matrix(
    X: Array,
    Y: Array | None = None,
    *,
    kernel: str = "linear",
    gamma: float | str | None = None,
    degree: float = 3,
    coef0: float = 1,
    backend: str = "auto",
    device: Any = None,
    plan: Plan | None = None,
) -> Array:
    """Evaluate a kernel between the rows of ``X`` and those of ``Y``.

    The kernels are ``x.y``, ``(gamma x.y + coef0)^degree``, ``exp(-gamma |x - y|^2)``,
    ``tanh(gamma x.y + coef0)`` and ``x.y / (|x| |y|)``.

    Parameters
    ----------
    X : array of shape (n, d)
    Y : array of shape (m, d), optional
        ``X`` by default.
    kernel : {"linear", "poly", "rbf", "sigmoid", "cosine"}
    gamma : float, "scale" or None
        None is ``1 / d``, and "scale" is that over the variance of all the values of ``Y``.
    degree, coef0 : float
    backend, device, plan
        Where and how to compute, as for the reducers.

    Returns
    -------
    array of shape (n, m), of the same library, device and precision as ``X``

    Examples
    --------
    >>> kernel_matrix([[0.0], [1.0]], kernel="rbf").round(3)
    array([[1.   , 0.368],
           [0.368, 1.   ]])
    """
    check_option("kernel", kernel, KERNELS)
    with Request(backend, device, plan).open(X) as queries:
        rows = queries if Y is None else read_rows(Y, queries.backend, "Y")
        if rows.shape[1] != queries.shape[1]:
            raise ValueError(f"Y has {rows.shape[1]} columns, but X has {queries.shape[1]}.")

        matrix = KernelMatrix(queries, rows, Kernel.checked(kernel, gamma, degree, coef0, rows))
        result = allocate_like(X, matrix.shape, queries.dtype, "A kernel matrix of {}", plan)
        matrix.write(partial(write_like, result, dtype=queries.dtype))

    if kernel not in BOUNDED_KERNELS:
        with backend_of(result).activate():
            matrix.check_finite(result)
    return result
