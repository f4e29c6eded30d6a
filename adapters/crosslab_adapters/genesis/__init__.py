"""Genesis's rigid-body solver."""

import os

from crosslab.sim.engine import Adapter
from crosslab_adapters.genesis.blueprint import translate

ADAPTER = Adapter(
    summary="Genesis, with soft contact",
    package="genesis-world",
    requirement="genesis-world~=1.7.0",
    backend="RigidSolver",
    devices=("cpu", "cuda"),
    bytes_per_world=50_000,
    translate=translate,
    engine="crosslab_adapters.genesis.engine:GenesisEngine",
    kernel_cache=os.environ.get("QD_OFFLINE_CACHE_FILE_PATH", "~/.cache/quadrants/qdcache"),
)
