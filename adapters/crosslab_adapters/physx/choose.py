"""PhysX has one interface for the CPU and another for a GPU."""

import warp as wp

from crosslab.sim.buffers import Buffers
from crosslab.sim.engine import Engine, Worlds
from crosslab_adapters.physx.blueprint import Blueprint
from crosslab_adapters.physx.cpu_engine import CpuEngine
from crosslab_adapters.physx.gpu_engine import GpuEngine


def build(blueprint: Blueprint, worlds: Worlds, buffers: Buffers[wp.array]) -> Engine:
    return (GpuEngine if blueprint.on_gpu else CpuEngine)(blueprint, worlds, buffers)
