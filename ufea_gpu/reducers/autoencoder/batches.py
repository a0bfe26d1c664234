"""The autoencoder's minibatches as torch tensors, and the replay of a training step on each."""

import math
from collections.abc import Callable, Iterator
from functools import partial

from ...backends import Array, Backend, spans
from ...data import ALL, Index, SparseRows, StreamedRows
from ...data.centered import CenteredRows
from ...plan import costs


class BatchSource:
    """The listed ``columns`` of the centred ``rows``, served in float32 on the training backend.

    They are stored there whole, unless the rows are sparse, or streamed and too many.
    """

    def __init__(self, backend: Backend, rows: CenteredRows, columns: Array) -> None:
        self._backend = backend
        self._rows = rows
        self._columns = columns
        self._stored = None

        is_streamed = isinstance(rows.rows, StreamedRows)
        is_too_large = is_streamed and math.prod(rows.shape) > costs.KEPT_ENTRIES
        if not (is_too_large or isinstance(rows.rows, SparseRows)):
            self._stored = backend.empty((rows.shape[0], len(columns)), "float32")
            for span in rows.backend.row_spans(*rows.shape):
                self._stored[span] = self._block(span)

    def batches(self, index: Array, batch_size: int) -> Iterator[Array]:
        """Yield the rows whose numbers are in the tensor ``index``, ``batch_size`` at a time."""
        if self._stored is not None:
            for batch_index in index.split(batch_size):
                yield self._stored[batch_index]
        else:
            for span in spans(len(index), batch_size):
                yield self._block(self._rows.backend.asarray(index[span]))

    def _block(self, index: Index) -> Array:
        """Centre the rows at ``index``, and send their listed columns to the training backend."""
        block = self._rows.block(index, ALL, "float32")
        if len(self._columns) < self._rows.shape[1]:
            block = block[:, self._columns]
        return self._backend.asarray(block)


class RecordedStep:
    """A function of batches that is recorded once, as a CUDA graph on a GPU, and then replayed.

    A replay reads fixed buffers, into which each batch is copied. A last batch that is shorter than
    ``batch_size`` runs as an ordinary call.
    """

    def __init__(self, backend: Backend, step: Callable[..., None], batch_size: int) -> None:
        self._backend = backend
        self._step = step
        self._batch_size = batch_size
        self._buffers: list[Array] = []
        self._replay: Callable[[], None] | None = None

    def __call__(self, *inputs: Array) -> None:
        if len(inputs[0]) != self._batch_size:
            self._step(*inputs)
        elif self._replay is None:
            self._buffers = [tensor.clone() for tensor in inputs]
            self._replay = self._backend.run_and_record(partial(self._step, *self._buffers))
        else:
            for buffer, tensor in zip(self._buffers, inputs, strict=True):
                buffer.copy_(tensor)
            self._replay()
