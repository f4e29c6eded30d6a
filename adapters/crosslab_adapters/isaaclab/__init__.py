"""Isaac Lab, in an environment of its own. Each of its physics backends is an engine."""

import os
from functools import partial

from crosslab.sim.engine import Adapter, Elsewhere
from crosslab_adapters.isaaclab import environment
from crosslab_adapters.isaaclab.blueprint import translate


def _adapter(backend: str, physics: str, kin: tuple[str, ...]) -> Adapter:
    return Adapter(
        summary=f"Isaac Lab on {physics}",
        package="isaaclab",
        requirement=environment.REQUIREMENT,
        backend=backend,
        devices=("cpu", "cuda"),
        bytes_per_world=50_000,
        translate=partial(translate, backend),
        engine="crosslab_adapters.isaaclab.engine:IsaacLabEngine",
        relative_cost=6.0,
        kernel_cache=os.environ.get("WARP_CACHE_PATH", "~/.cache/warp"),
        soft_contact=backend == "newton",
        shares_solver_with=kin,
        elsewhere=Elsewhere(
            partial(environment.installed_version, backend), environment.install_command(backend)
        ),
    )


NEWTON = _adapter("newton", "Newton, with soft contact", ("mujoco", "newton"))
OVPHYSX = _adapter("ovphysx", "NVIDIA's ovphysx, with rigid contact", ("physx",))
ISAAC_SIM = _adapter("isaacsim", "Isaac Sim, with rigid contact", ("physx", "isaaclab-ovphysx"))
