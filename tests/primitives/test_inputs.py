"""What every public primitive accepts and refuses, shown mostly through ``kernel_matrix``."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from tests.requirements import require_module
from ufea_gpu.backends import HOST, backend_of, load_backend, to_host
from ufea_gpu.data.inputs import rows_on
from ufea_gpu.primitives import double_center, eigenpairs, kernel_matrix, knn_graph

TABLE = np.array([[2, 1, 0], [1, 3, 1], [0, 1, 5]])
ARRAY_RESULTS = {
    "kernel_matrix": kernel_matrix,
    "double_center": double_center,
    "values": lambda X, **on: eigenpairs(X, 2, **on).values,
    "vectors": lambda X, **on: eigenpairs(X, 2, **on).vectors,
}


def read_only(table):
    table = table.astype(float)
    table.flags.writeable = False
    return table


def split_entries(table):
    """CSR with each value stored as two halves."""
    whole = sparse.csr_array(table / 2)
    return sparse.csr_array((whole.data.repeat(2), whole.indices.repeat(2), 2 * whole.indptr))


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        read_only,
        split_entries,
        sparse.coo_matrix,
        sparse.csc_array,
        sparse.lil_array,
        lambda table: np.asfortranarray(table, float),
        lambda table: np.repeat(table[::-1] * 1.0, 2, axis=1)[::-1, ::2],
        lambda table: table.astype(">f8"),
        lambda table: table.astype("float16"),
        lambda table: table.astype(object),
        lambda table: require_module("pandas").DataFrame(table),
    ],
)
def test_any_layout_is_read_as_the_plain_array(on, convert):
    assert_array_equal(kernel_matrix(convert(TABLE), **on), 1.0 * TABLE @ TABLE.T, strict=True)
    assert knn_graph(convert(TABLE), 1, **on).indices.tolist() == [1, 0, 1]


@pytest.mark.parametrize("name", ARRAY_RESULTS)
@pytest.mark.parametrize("computed_by", ["auto", "numpy", "torch"])
@pytest.mark.parametrize(
    ("given", "returned"), [("float32", "float32"), ("float64", "float64"), ("int32", "float64")]
)
def test_type_in_is_type_out(backend, name, computed_by, given, returned):
    require_module("torch")
    sent = backend.asarray(TABLE.astype(given))
    device = "cpu" if computed_by == "torch" else None
    found = ARRAY_RESULTS[name](sent, backend=computed_by, device=device)
    assert (type(found), backend_of(found).label) == (type(sent), backend.label)
    expected = ARRAY_RESULTS[name](TABLE).astype(returned)
    assert_allclose(to_host(found), expected, atol=1e-6, strict=True)
    assert_array_equal(to_host(sent), TABLE)


@pytest.mark.parametrize("name", ARRAY_RESULTS)
@pytest.mark.parametrize("where", [{}, {"backend": "numpy"}, {"device": "cuda:0"}])
def test_a_result_returns_to_the_second_gpu(stand_in, name, where):
    found = ARRAY_RESULTS[name](load_backend("cupy", "cuda:1").asarray(TABLE), **where)
    assert found.device.id == 1
    assert_allclose(found.get(), ARRAY_RESULTS[name](TABLE), atol=1e-14)


def test_tensors_that_are_sparse_or_need_a_gradient():
    tensor = require_module("torch").tensor(TABLE * 1.0, requires_grad=True)
    for given in (tensor, tensor.to_sparse()):
        assert_array_equal(kernel_matrix(given).numpy(), TABLE @ TABLE.T)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_bad_value_is_located(on, plan_small_tiles, layout, value, word):
    X = np.ones((300, 5))
    X[257, 3] = value
    with pytest.raises(ValueError, match=f"Y contains {word} at row 257, column 3"):
        kernel_matrix(X[:2], layout(X), **on)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (np.ones(3), "2D array"),
        (np.ones((0, 3)), "0 sample|at least one row"),
        (np.ones((3, 0)), "0 feature|one column"),
        (np.ones((2, 2, 2)), "dim 3|2D array"),
        (1j * np.ones((2, 2)), "Complex data not supported"),
    ],
)
def test_what_is_no_table_is_refused(backend, table, message):
    with pytest.raises(ValueError, match=message):
        kernel_matrix(backend.asarray(table))


def test_text_and_masked_values_are_located():
    with pytest.raises(ValueError, match=r"row 1, column 0 \(counted from 0\) is 'cat'"):
        kernel_matrix([[1, 2], ["cat", 3]])
    with pytest.raises(ValueError, match="NaN at row 2, column 2"):
        kernel_matrix(np.ma.masked_equal(TABLE, 5))


@pytest.mark.parametrize(("offset", "expected"), [(0, 0), (1.7e9, 1.7e9 + 1)])
def test_the_origin_keeps_zeros_but_not_at_the_cost_of_an_offset(offset, expected):
    X = np.c_[np.arange(9.0), offset + np.ones(9)]
    X[:3, 1] = 0
    assert rows_on(HOST, X).origin.tolist() == [4, expected]
