"""The environment variables with which `torchrun` starts a process. Imports no heavy library."""

import os
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class LaunchEnvironment:
    """The defaults describe a process that `torchrun` did not start."""

    rank: int = 0
    local_rank: int = 0
    world_size: int = 1
    is_restart: bool = False
    """Whether `torchrun --max-restarts` started the processes again after one was lost."""

    @classmethod
    def from_environment(cls) -> Self:
        # Cluster schedulers set RANK and WORLD_SIZE for their own purposes, so those alone prove nothing.
        if "TORCHELASTIC_RUN_ID" not in os.environ:
            return cls()
        return cls(
            rank=int(os.environ["RANK"]),
            local_rank=int(os.environ["LOCAL_RANK"]),
            world_size=int(os.environ["WORLD_SIZE"]),
            is_restart=int(os.environ["TORCHELASTIC_RESTART_COUNT"]) > 0,
        )
