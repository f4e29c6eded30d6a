"""Steps every share of a simulation at once: in this process or in workers, on a CPU or a GPU."""

import gc
from collections.abc import Mapping
from contextlib import ExitStack, closing
from itertools import chain

import torch
from torch import Tensor

from crosslab.errors import UserError
from crosslab.sim.buffers import Slot
from crosslab.sim.engine import naming
from crosslab.sim.shares import Share, split_evenly
from crosslab.sim.stepper import Stepper, StepperPlan, build_steppers
from crosslab.sim.streams import use_default_stream
from crosslab.sim.workers import WorkerPool

_CPU = torch.device("cpu")


class Runner:
    """Keeps all worlds' buffers in one block on the caller's device."""

    def __init__(
        self, plans: Mapping[Share, StepperPlan], block_size: int, device: torch.device
    ) -> None:
        """Each plan covers all the worlds."""
        jobs = [
            (share.engine, worlds, plan.share(worlds))
            for share, plan in plans.items()
            if share.workers
            for worlds in split_evenly(share.worlds, share.workers)
        ]
        self._pool = WorkerPool(jobs, block_size) if jobs else None
        with ExitStack() as on_failure:
            if self._pool:
                on_failure.enter_context(closing(self._pool))
                host = torch.frombuffer(self._pool.block, dtype=torch.uint8)
            else:
                host = torch.zeros(block_size, dtype=torch.uint8)
            self._host, self._block = host, host.to(device)
            here = [self._build(share, plan) for share, plan in plans.items() if not share.workers]
            self._steppers: list[Stepper] | None = list(chain(*here))
            on_failure.pop_all()
        # A GPU steps its own rows of the block, so only the other rows may be copied over it.
        self._crossings = [
            (_view(host, slot), self.view(slot))
            for share, plan in plans.items()
            if share.device != device
            for slot in vars(plan.share(share.worlds).slots).values()
        ]

    def view(self, slot: Slot) -> Tensor:
        return _view(self._block, slot)

    def step(self, bare: bool = False) -> None:
        if self._steppers is None:
            raise UserError("this simulation is closed")
        with use_default_stream(self._block.device):
            for on_host, on_device in self._crossings:
                on_host.copy_(on_device)
            if self._pool:
                self._pool.step(bare, meanwhile=lambda: self._step_here(bare))
            else:
                self._step_here(bare)
            for on_host, on_device in self._crossings:
                on_device.copy_(on_host)

    def close(self) -> None:
        if self._pool:
            self._pool.close()
        for stepper in self._steppers or []:
            stepper.close()
        self._steppers = None
        if self._block.is_cuda:
            gc.collect()  # the libraries' own reference cycles hold device memory

    def _build(self, share: Share, plan: StepperPlan) -> list[Stepper]:
        block = self._host if share.device == _CPU else self._block
        with naming(share.engine):
            return build_steppers(plan.share(share.worlds), block.data_ptr(), str(share.device))

    def _step_here(self, bare: bool) -> None:
        for stepper in self._steppers or []:
            stepper.step(bare)


def _view(block: Tensor, slot: Slot) -> Tensor:
    raw = block[slot.offset : slot.offset + slot.nbytes]
    return raw.view(torch.bool if slot.is_mask else torch.float32).view(slot.shape)
