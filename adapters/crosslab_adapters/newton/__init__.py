"""Newton's SolverMuJoCo, which runs on MuJoCo Warp."""

from crosslab.sim.engine import Adapter
from crosslab_adapters.newton.blueprint import translate

ADAPTER = Adapter(
    summary="Newton on MuJoCo Warp, with soft contact",
    package="newton",
    requirement="newton[sim]~=1.9.0",
    backend="SolverMuJoCo",
    devices=("cpu", "cuda"),
    bytes_per_world=50_000,
    translate=translate,
    engine="crosslab_adapters.newton.engine:NewtonEngine",
    shares_solver_with=("mujoco",),
)
