"""A CUDA graph made of CPU operations, with the same traps.

A capture records each operation with the very tensors and numbers that it was given, and changes
nothing. A replay runs no Python of the product's: it repeats the operations, into the same memory.
"""

from contextlib import contextmanager

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

# Their results depend on values that a card has yet to compute.
UNCAPTURABLE = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class PretendGraph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operations, self.overwritten, self.replays = [], [], 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if operation.namespace == "profiler":
            return operation(*args, **kwargs)
        # Indexing has a dynamic shape only with a mask.
        has_mask = any(tensor.dtype == torch.bool for tensor in tensors_in(args[1:]))
        if UNCAPTURABLE & set(operation.tags) and (has_mask or "index" not in str(operation)):
            raise RuntimeError(f"{operation} is not permitted during a capture")
        parameters = operation._schema.arguments
        given = dict(zip((parameter.name for parameter in parameters), args, strict=False)) | kwargs
        for parameter in parameters:
            if parameter.alias_info and parameter.alias_info.is_write:
                written = tensors_in(given.get(parameter.name))
                self.overwritten += [(tensor.detach(), tensor.clone()) for tensor in written]
        result = operation(*args, **kwargs)
        if not (operation.is_view or torch.Tag.inplace_view in operation.tags):
            # Aliases, as autograd copies a gradient that anything else refers to.
            record = tree_map_only(Tensor, Tensor.detach, (args, kwargs, result))
            self.operations.append((operation, *record))
        return result

    def replay(self):
        self.replays += 1
        with torch.no_grad(), torch._C.DisableTorchFunction():
            for operation, args, kwargs, outputs in self.operations:
                results = operation(*args, **kwargs)
                for output, result in zip(tensors_in(outputs), tensors_in(results), strict=True):
                    output.copy_(result)


def tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


@contextmanager
def capturing(graph):
    try:
        with torch.random.fork_rng(devices=[]), graph:
            yield
    finally:
        with torch._C.DisableTorchFunction():
            for tensor, before in reversed(graph.overwritten):
                tensor.copy_(before)
