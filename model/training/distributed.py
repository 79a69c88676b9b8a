"""Data-parallel training across the processes that `torchrun` starts. A plain run is a group of one."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed
from torch.distributed.rendezvous import rendezvous

from model.training.launch_environment import LaunchEnvironment


@dataclass(frozen=True)
class ProcessGroup:
    """This process's rank. Rank 0 prepares the run, keeps the clock, validates and saves."""

    rank: int = 0
    world_size: int = 1

    @property
    def is_primary(self) -> bool:
        return self.rank == 0

    @property
    def shard(self) -> slice:
        """This process's part of every batch."""
        return slice(self.rank, None, self.world_size)

    def broadcast[T](self, value: T | None) -> T:
        """Return the primary's `value` in every process."""
        values = [value]
        if self.world_size > 1:
            distributed.broadcast_object_list(values, src=0, device=torch.device("cpu"))
        assert values[0] is not None
        return values[0]

    def agree_on_step(self, progress: float, should_stop: bool) -> tuple[float, bool]:
        """Return the primary's `progress`, and whether any process was asked to stop."""
        if self.world_size == 1:
            return progress, should_stop
        values = torch.tensor([progress if self.is_primary else 0, should_stop], dtype=torch.float64)
        distributed.all_reduce(values)
        return float(values[0]), bool(values[1])

    def wrap_network(self, network: torch.nn.Module) -> torch.nn.Module:
        """Return a module whose backward pass averages the gradients, starting from the primary's weights."""
        return network if self.world_size == 1 else torch.nn.parallel.DistributedDataParallel(network)


@contextmanager
def join_process_group(device: torch.device) -> Iterator[ProcessGroup]:
    """Connect to the other processes, if `torchrun` started several."""
    environment = LaunchEnvironment.from_environment()
    if environment.world_size == 1:
        yield ProcessGroup()
        return
    if device.type == "cuda":
        torch.cuda.set_device(environment.local_rank)
    store, rank, world_size = next(rendezvous("env://"))
    # torchrun's store outlives a restart, and would hand out the lost processes' addresses.
    attempt = (store.add("boxwright_join_count", 1) - 1) // world_size
    distributed.init_process_group(
        # Control messages stay on the CPU, so that they never wait for the GPU.
        "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo",
        store=distributed.PrefixStore(f"boxwright_attempt_{attempt}", store),  # type: ignore[attr-defined]
        rank=rank,
        world_size=world_size,
    )
    try:
        yield ProcessGroup(rank, world_size)
    finally:
        distributed.destroy_process_group()
