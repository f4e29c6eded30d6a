"""The processes of one training under `torchrun`. Without it there is one, and nothing is sent."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed

from crosslab.errors import UserError
from crosslab.sim.tensors import resolve_device

_PATIENCE = timedelta(hours=2)
"""The others wait while the first rank compiles kernels or validates."""


def select_local_gpu(local_rank: int) -> str:
    """Hide the other GPUs from this process, because Genesis runs only on the first visible one.

    Return the device. Once CUDA is initialized nothing can be hidden, and its index stays.
    """
    device = resolve_device(f"cuda:{local_rank}")
    if torch.cuda.is_initialized():
        return str(device)
    visible_gpus = os.environ.get("CUDA_VISIBLE_DEVICES")
    local_gpu = visible_gpus.split(",")[local_rank].strip() if visible_gpus else str(local_rank)
    os.environ["CUDA_VISIBLE_DEVICES"] = local_gpu
    return "cuda:0"


@dataclass(frozen=True)
class Ranks:
    own: int = 0
    count: int = 1

    @classmethod
    def of_this_process(cls) -> Ranks:
        return cls(int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)))

    @property
    def leads(self) -> bool:
        """Only the first rank validates, and writes to the run folder."""
        return self.own == 0

    @contextmanager
    def joined(self, device: str) -> Iterator[str]:
        """Connect to the other ranks, and yield this one's device."""
        if self.count == 1:
            yield device
            return
        on_gpu = resolve_device(device).type == "cuda"
        if on_gpu:
            device = select_local_gpu(int(os.environ["LOCAL_RANK"]))
            torch.cuda.set_device(device)
        distributed.init_process_group("nccl" if on_gpu else "gloo", timeout=_PATIENCE)
        try:
            yield device
        finally:
            distributed.destroy_process_group()

    def share_of(self, num_envs: int) -> int:
        if num_envs % self.count:
            raise UserError(f"{num_envs} envs cannot be split evenly over {self.count} processes")
        return num_envs // self.count

    def seed_for(self, seed: int) -> int:
        """Unrelated to every other rank's, in this run and in the run with the next seed."""
        mixed = np.random.SeedSequence(seed, spawn_key=[self.own]).generate_state(1)
        return seed if self.leads else int(mixed[0])

    def gather[Value](self, value: Value) -> list[Value]:
        """Return each rank's value, on every rank."""
        values: list[Any] = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value)
        return values

    def from_leader[Value](self, make: Callable[[], Value]) -> Value:
        """Return what the first rank makes, or raise its `UserError`, on every rank."""
        outcome: Any = None
        try:
            outcome = make() if self.leads else None
        except UserError as error:
            outcome = error
        outcome = self.gather(outcome)[0]
        if isinstance(outcome, UserError):
            raise outcome
        return outcome

    def mean(self, value: Tensor) -> Tensor:
        total = value.clone()
        if self.count > 1:
            distributed.all_reduce(total)
        return total / self.count
