"""A CUDA device made of CPU tensors. It refuses what a card refuses, and counts waits for it."""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from support.pretend_graph import PretendGraph, capturing, tensors_in

CARD = torch.device("cuda", 0)
ON_CARD = {"device": CARD, "is_cuda": True, "is_cpu": False}
# Each needs a result from the card before it can return.
WAITING = {
    *("item", "tolist", "__bool__", "__int__", "__float__", "__index__", "nonzero", "equal"),
    *("unique", "unique_consecutive", "bincount", "masked_select"),
}
INDEXING = {"__getitem__", "__setitem__"}
MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type"}


def is_on_card(tensor):
    # The mark is on the storage, so that views and parameters share it.
    return hasattr(tensor.untyped_storage(), "on_card")


def put_on_card(result):
    for tensor in tensors_in(result):
        tensor.untyped_storage().on_card = True
    return result


def grouped(lists, with_indices=False, group=torch._C._group_tensors_by_device_and_dtype):
    """Clipping and Adam ask C++ where their tensors are, which would say the CPU."""
    groups = group(lists, with_indices).items()
    return {(members[0][0][0].device, dtype): members for (_, dtype), members in groups}


class PretendStream:
    def __init__(self, device):
        self.wait_stream = lambda other: None


class PretendCuda(TorchFunctionMode):
    def __init__(self, monkeypatch, memory=16 * 2**30):
        super().__init__()
        self.waits = 0
        generator = SimpleNamespace(clone_state=lambda: None, graphsafe_set_state=lambda _: None)
        stand_ins = {
            "get_device_properties": lambda _: SimpleNamespace(total_memory=memory, uuid="pretend"),
            "get_device_name": lambda _: "pretend card",
            "is_bf16_supported": lambda including_emulation=True: False,
            "manual_seed": lambda _: None,
            "synchronize": self._wait,
            "memory_reserved": lambda _: 0,
            "default_generators": [generator],
            "Stream": PretendStream,
            "current_stream": PretendStream,
            "stream": nullcontext,
            "graph_pool_handle": lambda: None,
            "CUDAGraph": PretendGraph,
            "graph": self._capturing,
        }
        for name, function in stand_ins.items():
            monkeypatch.setattr(torch.cuda, name, function)
        monkeypatch.setattr(torch._C, "_group_tensors_by_device_and_dtype", grouped)

    def _wait(self, *_):
        self.waits += 1

    @contextmanager
    def _capturing(self, graph, pool, stream):
        self._wait()  # as torch does, before it starts
        waits = self.waits
        with capturing(graph):
            yield
        if self.waits > waits:
            raise RuntimeError("the host waited for the card during a capture")

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        if name == "__get__" and function.__self__.__name__ in ON_CARD and is_on_card(args[0]):
            return ON_CARD[function.__self__.__name__]
        if name == "pin_memory":
            if is_on_card(args[0]):
                raise RuntimeError("only a tensor on the host can be pinned")
            return args[0].clone()
        if name in ("to", "cpu", "cuda"):
            return self._moved(name, *args, **kwargs)

        given = [tensor for tensor in tensors_in(args, kwargs) if not tensor.is_sparse_csr]
        on_card = any(map(is_on_card, given))
        if on_card:
            self._check(name, args, given)
        if kwargs.get("device") is not None:
            on_card = torch.device(kwargs["device"]).type == "cuda"
            kwargs["device"] = "cpu" if on_card else kwargs["device"]
        if on_card and name in ("tensor", "new_tensor"):
            self._wait()  # A copy from memory that is not pinned.
        result = function(*args, **kwargs)
        if name == "copy_":
            on_card = is_on_card(args[0])
        return put_on_card(result) if on_card else result

    def _check(self, name, args, given):
        if name in ("numpy", "__array__"):
            raise TypeError("a tensor on the card cannot become a numpy array")
        on_host = [tensor for tensor in given if tensor.dim() and not is_on_card(tensor)]
        if name in INDEXING:
            if not is_on_card(args[0]):
                raise RuntimeError(f"{name} of a tensor on the host is given one on the card")
            if on_host or any(tensor.dtype == torch.bool for tensor in tensors_in(args[1])):
                self._wait()
        elif on_host and name not in MAY_MIX:
            raise RuntimeError(f"{name} is given tensors on both the card and the host")
        elif name in WAITING:
            self._wait()

    def _moved(self, name, tensor, *args, copy=False, **kwargs):
        if name != "to":
            args, kwargs = (name,), {}
        device, dtype, non_blocking, _ = torch._C._nn._parse_to(*args, **kwargs)
        if device == torch.device("meta"):  # Transformers builds a model there before loading it.
            return tensor.to(device, dtype)
        was_on_card = is_on_card(tensor)
        if args and isinstance(args[0], Tensor):
            device = CARD if is_on_card(args[0]) else device
        on_card = was_on_card if device is None else device.type == "cuda"
        if on_card != was_on_card and not non_blocking:
            self._wait()
        moved = tensor.to(dtype or tensor.dtype, copy=copy or on_card != was_on_card)
        return put_on_card(moved) if on_card else moved
