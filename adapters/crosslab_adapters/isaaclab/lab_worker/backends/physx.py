"""Isaac Lab's two PhysX backends. Neither has ever been run: both need an NVIDIA processor."""

from abc import abstractmethod
from collections import defaultdict
from importlib import import_module
from typing import Any

import numpy as np
import warp as wp
from numpy.typing import NDArray

from .base import Backend


class _Physx(Backend):
    # Both are forces, so together they are MuJoCo's `frictionloss`.
    joint_friction_arguments = ("joint_friction_coeff", "joint_dynamic_friction_coeff")

    def prepare(self, sim: Any) -> None:
        from pxr import Sdf

        self._manager = sim.physics_manager
        scene = sim.stage.GetPrimAtPath(sim.cfg.physics_prim_path)
        solver = scene.CreateAttribute("physxScene:solverType", Sdf.ValueTypeNames.Token)
        solver.Set(self.plan["solver"]["type"])

    def start(self, scene: Any) -> None:
        """A link's shapes come in the order of the file."""
        shapes_of_link = defaultdict(list)
        for number, path in enumerate(self.plan["shapes"]):
            shapes_of_link[path.rpartition("/")[0]].append(number)
        self._links = []
        for link, shapes in shapes_of_link.items():
            world_of = {world + link: row for row, world in enumerate(scene.env_prim_paths)}
            view, paths = self._open(list(world_of))
            if sorted(paths) != sorted(world_of):
                raise ValueError(f"PhysX lacks {link} in some worlds")
            self._links.append((view, np.ix_([world_of[each] for each in paths], shapes)))

    def set_contacts(self, friction: NDArray[Any], time_constant: NDArray[Any]) -> None:
        every = wp.array(np.arange(len(friction)), dtype=wp.int32, device="cpu")
        for view, cells in self._links:
            # Static friction, dynamic friction and restitution.
            materials = friction[cells][..., None] * [1, 1, 0]
            self._write(view, wp.array(materials, dtype=float, device="cpu"), every)

    @abstractmethod
    def _open(self, links: list[str]) -> tuple[Any, list[str]]:
        """Return a view of rigid bodies, and their paths in its order."""

    @abstractmethod
    def _write(self, view: Any, materials: wp.array, rows: wp.array) -> None: ...


class OvPhysx(_Physx):
    def _configure(self) -> Any:
        from isaaclab_ov.physics import OvPhysxCfg

        tgs = self.plan["solver"]["type"] == "TGS"
        return OvPhysxCfg(enable_external_forces_every_iteration=tgs)

    def _open(self, links: list[str]) -> tuple[Any, list[str]]:
        from isaaclab_ov.sim.views.ovphysx_view import OvPhysxView
        from isaaclab_ov.tensor_types import RIGID_BODY_SHAPE_FRICTION_AND_RESTITUTION

        self._materials = RIGID_BODY_SHAPE_FRICTION_AND_RESTITUTION
        physx = self._manager.get_physx_instance()
        view = OvPhysxView(physx, prim_paths=links, device=self.plan["device"])
        return view, view.binding_for(self._materials).prim_paths

    def _write(self, view: Any, materials: wp.array, rows: wp.array) -> None:
        view.set_attribute(self._materials, materials, indices=rows)


class _EnvIdReplicator:
    """PhysX's replicator, with the environment ids that Isaac Lab turns off.

    They make the GPU's broad phase skip pairs across worlds, which all lie at the origin.
    """

    def __init__(self, replicator: Any) -> None:
        self._replicator = replicator

    def __getattr__(self, name: str) -> Any:
        return getattr(self._replicator, name)

    def replicate(self, *arguments: Any, **options: Any) -> Any:
        return self._replicator.replicate(*arguments, **options | {"useEnvIds": True})


class IsaacSim(_Physx):
    def configure_cloning(self) -> None:
        if self.plan["device"] != "cpu":
            cloner: Any = import_module("isaaclab_physx.cloner.replicate")
            get_replicator = cloner.get_physx_replicator_interface
            cloner.get_physx_replicator_interface = lambda: _EnvIdReplicator(get_replicator())

    def _configure(self) -> Any:
        from isaaclab_physx.physics import PhysxCfg

        tgs = self.plan["solver"]["type"] == "TGS"
        return PhysxCfg(solver_type=int(tgs), enable_external_forces_every_iteration=tgs)

    def _open(self, links: list[str]) -> tuple[Any, list[str]]:
        view = self._manager.get_physics_sim_view().create_rigid_body_view(links)
        return view, view.prim_paths

    def _write(self, view: Any, materials: wp.array, rows: wp.array) -> None:
        view.set_material_properties(materials, rows)
