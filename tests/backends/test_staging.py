"""Large copies go through a few small pinned buffers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.promises.catalogue import assert_close, gauss, make
from ufea_gpu.backends import load_backend, to_host
from ufea_gpu.backends.cuda.staging import N_LANES

PIECE = 1000
LAYOUTS = {
    "rows": lambda X: X,
    "columns": np.asfortranarray,
    "strided": lambda X: X[::-2, 1:],
    "big-endian": lambda X: X.astype(">f4"),
    "indices": lambda X: (100 * X).astype("int32").ravel(),
}


@pytest.fixture
def small_pieces(set_costs):
    set_costs(GPU_COPY_BYTES=PIECE)


def assert_round_trip(backend, host, dtype):
    expected = host.astype(dtype or host.dtype.name)
    with backend.activate():
        sent = backend.asarray(host, dtype)
        assert_array_equal(to_host(sent), expected, strict=True)
        assert_array_equal(backend.download(sent), expected, strict=True)


@pytest.mark.parametrize("dtype", [None, "float32"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_array_arrives_and_returns(gpu, small_pieces, layout, dtype):
    assert_round_trip(gpu, LAYOUTS[layout](gauss(301, 7)), dtype)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_so_it_does_for_tensors(tensor_backend, stand_in, torch, small_pieces, layout):
    with torch.inference_mode():
        assert_round_trip(tensor_backend, LAYOUTS[layout](gauss(301, 7)), None)
    assert len(stand_in.log) > 8


def test_on_several_threads(gpu):
    assert_round_trip(gpu, np.arange(3e6), None)


def test_no_more_is_pinned_for_more_rows(stand_in, small_pieces):
    for n_rows in (200, 2000):
        X = gauss(n_rows)
        model = make("pca", load_backend("cupy"))
        assert_close(model.fit_transform(X), make("pca").fit_transform(X), 1e-12)
        assert stand_in.pinned_bytes == N_LANES * PIECE
    assert max(map(np.prod, stand_in.shapes_up)) == PIECE // 8


def test_a_streamed_tile_does_not_wait_for_the_work_on_the_last(stand_in, small_pieces):
    upload, X = load_backend("cupy").uploader(), gauss(250)
    tiles = []
    for start in (0, 100, 200):
        tiles.append(upload(X[start : start + 100]))
        stand_in.log.append(("work", start))
    assert_array_equal(np.concatenate([tile.get() for tile in tiles]), X)
    log = stand_in.log
    second = log[log.index(("work", 0)) : log.index(("work", 100))]
    awaited = {event for kind, event in second if kind == "wait"}
    assert awaited
    assert all(log.index(("event", event)) < log.index(("work", 0)) for event in awaited)


@pytest.mark.parametrize(("stream", "is_shared"), [(77, True), (0, False)])
def test_cupys_array_is_copied_for_torch_on_another_stream(
    tensor_backend, torch, stream, is_shared
):
    import cupy

    array = cupy.ones(3)
    with cupy.cuda.Stream(stream), torch.cuda.stream(torch.cuda.Stream(ptr=77)):
        tensor = tensor_backend.asarray(array)
    array[...] = 2.0  # as if CuPy had reused the memory
    assert tensor.tolist() == [2.0 if is_shared else 1.0] * 3
