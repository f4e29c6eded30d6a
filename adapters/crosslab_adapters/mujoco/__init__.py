"""MuJoCo on the CPU."""

from crosslab.sim.engine import Adapter
from crosslab_adapters.mujoco.blueprint import translate

ADAPTER = Adapter(
    summary="MuJoCo, with soft contact",
    package="mujoco",
    requirement="mujoco~=4.1.0",
    backend="mujoco.batch",
    devices=("cpu",),
    bytes_per_world=4_000,
    translate=translate,
    engine="crosslab_adapters.mujoco.engine:MujocoEngine",
    relative_cost=1.0,
)
