"""Tensors that hold host memory, but behave as those on CUDA do.

A CPU tensor turns into NumPy in silence, and mixes with any other. These refuse both.
"""

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from .arrays import ndarray
from .machine import machine

CUDA = torch.device("cuda", 0)
READS = {"__bool__", "__float__", "__index__", "__int__", "item", "tolist"}
# The host waits to learn the size of the result, or for cuSOLVER's report of success.
WAITS = {"nonzero", "unique", "linalg_eigh", "linalg_inv", "linalg_solve", "linalg_svd"}
PRODUCTS = {"__matmul__", "__rmatmul__", "addmm", "bmm", "einsum", "matmul", "mm"}
INDEXING = {"__getitem__", "__setitem__"}
LAUNCH_NOTHING = {"__get__", "__len__", "detach", "dim", "is_contiguous", "numel", "size"}


class CudaTensor(torch.Tensor):
    device = CUDA
    is_cuda = True
    is_cpu = False

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        name = getattr(function, "__name__", "")
        kwargs = {**(kwargs or {})}
        if is_cuda(kwargs.get("device")):
            kwargs["device"] = "cpu"
        with torch._C.DisableTorchFunctionSubclass():
            _check_and_count(name, args, kwargs)
            result = function(*args, **kwargs)
            if name == "copy_":  # which returns its target, wherever that is
                return result
            return on_cuda(result) if isinstance(result, torch.Tensor) else _all_on_cuda(result)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first.")

    def numpy(self, *, force=False):
        return self.cpu().numpy(force=True) if force else self.__array__()

    def cpu(self):
        with torch._C.DisableTorchFunctionSubclass():
            copy = self.as_subclass(torch.Tensor).clone()
            machine.count_download(copy.values() if copy.is_sparse else copy)
        return copy

    def to(self, *args, copy=False, **kwargs):
        device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
        if device is not None and not is_cuda(device):
            return self.cpu().to(*args, **kwargs)
        if dtype in (None, self.dtype) and not copy:
            return self
        return torch._C.TensorBase.to(self, dtype or self.dtype, copy=True)

    def data_ptr(self):
        return machine.expose(self, host_memory(self))

    def contiguous(self):
        return self if self.is_contiguous() else self.clone(memory_format=torch.contiguous_format)

    def __dlpack__(self):
        return ndarray(host_memory(self))

    def __reduce_ex__(self, protocol):
        # As on CUDA, the pickle can be loaded only where there is a GPU.
        return torch.Tensor.cuda, (self.cpu(),)


def is_cuda(device):
    return isinstance(device, str | torch.device) and torch.device(device).type == "cuda"


def on_cuda(tensor):
    """Make a new CPU tensor pass as one on CUDA, in place, so that a leaf stays a leaf."""
    tensor.__class__ = CudaTensor
    return tensor


def host_memory(tensor):
    """View a tensor's memory as NumPy. That has no bfloat16, so those are seen as their bits."""
    with torch._C.DisableTorchFunctionSubclass():
        plain = tensor.detach()
        return (plain.view(torch.int16) if plain.dtype == torch.bfloat16 else plain).numpy()


def _all_on_cuda(result):
    if isinstance(result, list | tuple) and not isinstance(result, torch.Size):
        tree_map_only(torch.Tensor, on_cuda, list(result))
    return result


def _check_and_count(name, args, kwargs):
    if name in LAUNCH_NOTHING:
        return
    if name in READS:
        machine.count_reads()
        return
    if name == "copy_":  # which is how tensors cross
        target, source = args[:2]
        if not isinstance(source, CudaTensor):
            machine.count_upload(source)
        elif not isinstance(target, CudaTensor):
            machine.count_download(source)
        return
    operands = tree_leaves([args, kwargs])
    if name in INDEXING:
        operands = _indexing_operands(name, *args)
    for operand in operands:
        _refuse_host(operand)
    if name in PRODUCTS and not all(t.is_floating_point() for t in _tensors(operands)):
        raise RuntimeError('"addmm_cuda" not implemented for integers')
    if name in ("__matmul__", "matmul") and args[0].dtype == torch.float32:
        machine.note_float32_sum(args[0].shape[-1])
    machine.count_reads(name in WAITS)
    machine.array_calls += bool(operands)


def _indexing_operands(name, target, key, *value):
    """Count what an index costs. It may be on the host, unless the target is."""
    indices = [part for part in tree_leaves([key]) if isinstance(part, torch.Tensor | np.ndarray)]
    for index in indices:
        if not isinstance(index, CudaTensor):
            machine.count_upload(index)
        machine.count_reads(index.dtype in (torch.bool, bool))
    is_view = name == "__getitem__" and not indices
    return [] if is_view else [target, *value]


def _tensors(operands):
    return [operand for operand in operands if isinstance(operand, torch.Tensor)]


def _refuse_host(operand):
    if isinstance(operand, np.ndarray | ndarray):
        raise TypeError(f"Unsupported type {type(operand)}: it met a tensor on CUDA.")
    if isinstance(operand, torch.Tensor) and not isinstance(operand, CudaTensor) and operand.ndim:
        raise RuntimeError(
            "Expected all tensors to be on the same device, but found cuda:0 and cpu!"
        )
