"""PhysX 5, through SAPIEN."""

from crosslab.sim.engine import Adapter
from crosslab_adapters.physx.blueprint import translate
from crosslab_adapters.physx.capacity import WORLDS_PER_PROCESS
from crosslab_adapters.physx.gpu_library import find_missing_gpu_library

ADAPTER = Adapter(
    summary="PhysX 5, with rigid contact",
    package="sapien",
    requirement="sapien~=3.0.3",
    backend="sapien",
    devices=("cpu", "cuda"),
    bytes_per_world=500_000,
    translate=translate,
    engine="crosslab_adapters.physx.choose:build",
    worlds_per_process=WORLDS_PER_PROCESS,
    worlds_per_batch=4,
    soft_contact=False,
    find_cuda_problem=find_missing_gpu_library,
)
