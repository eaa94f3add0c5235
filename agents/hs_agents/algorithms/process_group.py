"""Data-parallel training under torchrun. Each process steps an equal fraction of the worlds."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


@dataclass(frozen=True)
class ProcessGroup:
    """Processes that hold the same weights. Only rank 0 accesses the run's directory."""

    rank: int = 0
    size: int = 1

    def average(self, tensors: Sequence[Tensor]) -> None:
        """Average `tensors` over the processes, in place and with a single all-reduce."""
        if self.size > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors])
            dist.all_reduce(flat)
            means = flat.div_(self.size).split([tensor.numel() for tensor in tensors])  # type: ignore[no-untyped-call]
            for tensor, mean in zip(tensors, means, strict=True):
                tensor.copy_(mean.view(tensor.shape))

    def broadcast(self, value: object) -> Any:
        """Return the `value` that rank 0 passes."""
        objects = [value]
        if self.size > 1:
            dist.broadcast_object_list(objects)
        return objects[0]


SINGLE_PROCESS = ProcessGroup()


@contextmanager
def join_process_group(device: str) -> Iterator[ProcessGroup]:
    """Yield the group that the caller has initialised, or else the one that torchrun describes."""
    if uses_gpu := device == "cuda" and torch.cuda.is_available():
        import cupy
        from numba import cuda

        local_rank = int(os.environ.get("LOCAL_RANK", 0))
        torch.cuda.set_device(local_rank)
        cupy.cuda.Device(local_rank).use()
        cuda.select_device(local_rank)
    if owns_group := not dist.is_initialized():
        dist.init_process_group("nccl" if uses_gpu else "gloo")
    try:
        yield ProcessGroup(dist.get_rank(), dist.get_world_size())
    finally:
        if owns_group:
            dist.destroy_process_group()
